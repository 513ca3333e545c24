"""The store that caches finished steps, and the hashes that identify them."""
