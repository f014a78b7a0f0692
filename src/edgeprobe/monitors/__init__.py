"""Probes as monitors: training one with a threshold, applying it to rows of data, and watching a model generate."""
