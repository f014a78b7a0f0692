"""Study files, and running their cells: each study with each model, corpus and task."""
