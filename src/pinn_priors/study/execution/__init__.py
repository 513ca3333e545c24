"""Run planned steps as jobs, and publish their results."""
