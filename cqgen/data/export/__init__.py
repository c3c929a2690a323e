"""`cqgen export`: stories in forms that other tools read."""
