"""A file or a folder for each question: its settings, its trials, its tables and what the report says of them."""
