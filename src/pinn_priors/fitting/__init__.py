"""Global least squares for unknown constants, over any model that predicts the data."""
