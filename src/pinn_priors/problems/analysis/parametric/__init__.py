"""The scales of a problem with parameters, each choice of which is a design."""
