"""`cqgen run`: every stage, from one config."""
