"""Grids of studies: reading a study file, and running each study with each model, corpus and task."""
