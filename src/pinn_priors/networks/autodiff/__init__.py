"""Derivatives of networks by their inputs: Taylor-mode jets, and reverse mode as a fallback."""
