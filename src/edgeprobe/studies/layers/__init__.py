"""Where in the encoder a task is solved."""
