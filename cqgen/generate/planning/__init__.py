"""The parts of a plan: attitudes, places, names, and what veils a story."""
