"""Estimate the error of trained networks without a reference."""
