"""Verify recovered fields and fields with missing conditions, by a classical solve and by held-out data."""
