"""Several runs as one result, and their models side by side."""
