"""A pseudospectral reference for smooth semilinear evolutions on a box."""
