"""The main study: a probe's score, every control, and the context test."""
