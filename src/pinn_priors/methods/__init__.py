"""The methods that `solve` runs."""
