"""Intervals, paired tests, agreement, and the audit of a set."""
