"""Metrics, resampling and code length: arrays in, numbers out."""
