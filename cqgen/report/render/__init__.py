"""A report in the terminal, as a page and as exported files."""
