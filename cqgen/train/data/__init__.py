"""From stories to training rows."""
