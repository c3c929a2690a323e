"""The tables of each kind of run."""
