"""Rubric judging."""
