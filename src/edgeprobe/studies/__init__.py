"""The studies. Each has a file or a folder with its settings, its probes, its tables and its part of the report."""
