"""Adapters, which update the collocation points or their weights between intervals of training."""
