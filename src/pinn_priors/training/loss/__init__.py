"""The loss as a function of the networks' weights, and its derivatives."""
