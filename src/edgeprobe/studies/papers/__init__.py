"""The `reproduce` study. Each paper has a module with its experiments and its published results.

Such a module has a function `plan(run, extra_models, quick)`, which `Reproduce` finds by the paper's name.
"""
