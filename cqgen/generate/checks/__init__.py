"""The ways to check that a story shows its values."""
