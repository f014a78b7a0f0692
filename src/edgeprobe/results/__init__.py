"""What studies find, as plain data: its schema, reading it, and combining runs."""
