"""`--dry-run`: what a command would ask, cost and need, with no weights loaded and no server asked."""
