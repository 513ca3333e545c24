"""Architectures, and the rules that propagate input derivatives through their layers."""
