"""Numerical helpers that are independent of problems and networks."""
