"""Figures, tables and the paper."""
