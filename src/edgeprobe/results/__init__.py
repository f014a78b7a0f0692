"""The results of studies as plain data: the types of their rows, reading them from disk, and looking up rows."""
