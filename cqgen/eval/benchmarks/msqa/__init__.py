"""MSQA."""
