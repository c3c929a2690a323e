"""Read an answer from a model's reply."""
