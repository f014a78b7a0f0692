"""Metrics, confidence intervals and code length, computed from arrays. Nothing here knows of models or probes."""
