"""Faster attention and linear layers for a model on a CPU."""
