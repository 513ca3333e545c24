"""Read the files that `data` and `signals` name."""
