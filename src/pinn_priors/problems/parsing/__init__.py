"""From the text of a problem to its model."""
