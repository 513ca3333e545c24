"""Recover fields and constants from data that replace missing initial or boundary conditions."""
