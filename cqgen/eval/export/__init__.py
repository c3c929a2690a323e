"""Evaluation's prompts and graders, written out for other tools."""
