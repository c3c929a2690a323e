"""Attitudes in conversations that have no labels."""
