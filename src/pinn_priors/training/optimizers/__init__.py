"""One optimizer per file. Each returns all its state, so the loop can checkpoint or repeat any interval."""
