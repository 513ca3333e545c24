"""The mark of a condition that was added to a problem, and that no user stated."""

COMPLETION_KEY = ("the completed conditions",)
"""The key of a condition whose value comes from the solution that is being verified."""
