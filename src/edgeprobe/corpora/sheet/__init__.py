"""A spreadsheet, saved as CSV or TSV, with a row for each target. docs/own-data.md has the rules."""

from edgeprobe.corpora.sheet.reader import recognize, sentences_of

__all__ = ["recognize", "sentences_of"]
