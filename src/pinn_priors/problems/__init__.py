"""Equations as data: parse, validate, scale, and compile to NumPy, torch or CasADi."""
