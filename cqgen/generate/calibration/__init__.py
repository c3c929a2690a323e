"""Measure a checker's error rates on planted defects."""
