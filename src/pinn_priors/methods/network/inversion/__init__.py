"""Recover unknown fields from data, by a Gaussian prior and the equations as constraints."""
