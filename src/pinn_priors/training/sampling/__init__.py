"""Samplers, which choose the collocation points and their quadrature weights."""
