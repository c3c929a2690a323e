"""What `cqgen eval` can ask: the tasks on stories, and the companion benchmarks."""
