"""What is done with finished evaluations: comparing, ranking and regrading."""
