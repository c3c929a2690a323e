"""The records, scales and text measures that every stage shares."""
