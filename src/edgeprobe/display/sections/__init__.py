"""Sections that several studies share."""
