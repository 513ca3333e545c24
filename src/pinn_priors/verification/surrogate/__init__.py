"""Compare one solution for ranges of parameters with classical solutions at single designs."""
