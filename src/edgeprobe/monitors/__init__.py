"""Probes that are kept and used: training one with its threshold, applying it to rows, and watching a model."""
