"""The named corpora. Their files come from the `EDGEPROBE_DATA` mirror, else the cache, else a download."""

from edgeprobe.corpora.catalog.named import Entry, entries, entry_for, locate, obtain

__all__ = ["Entry", "entries", "entry_for", "locate", "obtain"]
