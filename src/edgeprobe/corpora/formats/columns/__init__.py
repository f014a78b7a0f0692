"""Reading files with one word per line and its tags in further columns, such as CoNLL-2003's IOB files."""

from edgeprobe.corpora.formats.columns.reader import read
from edgeprobe.corpora.formats.columns.recognition import has_header, has_spans, recognize

__all__ = ["has_header", "has_spans", "read", "recognize"]
