"""One module per kind of step. Each has `run(tasks)`, and its imports determine the hash of its code."""
