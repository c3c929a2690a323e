"""Run folders, their rows, and hashes."""
