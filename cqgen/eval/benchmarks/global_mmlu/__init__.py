"""Global-MMLU."""
