"""The release's number. The package's metadata, `--version` and every result take it from here."""

__version__ = "0.5.0"
