"""Choose the figures and tables of a report from the shape of each experiment."""
