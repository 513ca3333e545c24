"""The public functions `solve`, `train`, `predict` and `open_study`, and what they return."""
