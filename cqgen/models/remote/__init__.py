"""Models behind a server or batch files."""
