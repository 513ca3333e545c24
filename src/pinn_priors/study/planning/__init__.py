"""Expand a study into steps."""
