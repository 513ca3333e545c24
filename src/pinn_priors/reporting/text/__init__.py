"""Generated text and formulas."""
