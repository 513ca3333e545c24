"""What follows from a problem's statement: its structure, scales and non-smooth features."""
