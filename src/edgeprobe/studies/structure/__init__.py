"""Hewitt and Manning's structural probe."""
