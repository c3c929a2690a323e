"""Models whose weights are in this process."""
