"""Checks that a problem is well posed, and that its exact solution solves it."""
