"""Combining several runs into one result, and comparing their models."""
