"""AD, VS and VE as benchmarks."""
