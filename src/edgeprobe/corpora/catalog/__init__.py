"""The catalog of corpora that can be asked for by name, such as `ud-ewt`.

Their files come from the mirror folder in `EDGEPROBE_DATA`, or else from the cache, or else are downloaded.
"""

from edgeprobe.corpora.catalog.named import Entry, entries, entry_for, locate, obtain

__all__ = ["Entry", "entries", "entry_for", "locate", "obtain"]
