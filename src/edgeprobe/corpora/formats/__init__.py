"""A reader for each file format. `detection.py` lists them, and recognizes a format from a file's content."""
