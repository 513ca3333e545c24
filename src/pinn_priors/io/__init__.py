"""Files: atomic writes, archives, YAML, locks and output directories."""
