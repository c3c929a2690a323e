"""The ways to write a story from its plan."""
