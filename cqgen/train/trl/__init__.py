"""TRL's trainers, on rows that share a story."""
