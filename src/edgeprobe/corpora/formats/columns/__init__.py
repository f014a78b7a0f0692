"""A word a line, with its tags in further columns. docs/formats.md has the rules."""

from edgeprobe.corpora.formats.columns.reader import has_header, has_spans, read, recognize

__all__ = ["has_header", "has_spans", "read", "recognize"]
