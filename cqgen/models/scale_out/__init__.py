"""In-process models on the workers of a Ray cluster. The run folder and the cache stay with the caller."""
