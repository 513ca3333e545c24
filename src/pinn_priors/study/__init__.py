"""From `params.yaml` to planned steps, the store that caches them, and the published results."""
