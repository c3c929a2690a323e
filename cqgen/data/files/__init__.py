"""Read rows from files and the hub, and write new files safely."""
