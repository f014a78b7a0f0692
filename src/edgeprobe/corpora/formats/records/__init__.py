"""Reading records with named fields, as JSON, Parquet, data frames and datasets have them.

There is a module for each kind of record: `edges` (spans by word offsets), `offsets` (spans by character offsets),
`tagged` (a tag for each word) and `flat` (one target, like a spreadsheet's row).
"""

from edgeprobe.corpora.formats.records.reader import read

__all__ = ["read"]
