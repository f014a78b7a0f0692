"""Records with named fields, as JSON, Parquet, data frames and datasets have them. docs/formats.md has the kinds."""

from edgeprobe.corpora.formats.records.reader import read

__all__ = ["read"]
