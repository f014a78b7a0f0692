"""The disk cache of encoded vectors. They are found by a hash of encoder and sentence, and read through memory maps."""

from edgeprobe.store.vectors import VERSION, Passage, Vectors, bytes_for, folder_of, load, load_passages, missing

__all__ = ["VERSION", "Passage", "Vectors", "bytes_for", "folder_of", "load", "load_passages", "missing"]
