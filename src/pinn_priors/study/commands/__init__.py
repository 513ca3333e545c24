"""The commands that inspect or create a study."""
