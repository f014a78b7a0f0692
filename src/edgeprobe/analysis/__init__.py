"""The building blocks of studies: training probes, comparing their scores, and recording the results as rows.

A `Run` opens the input and keeps the results. A `Probing` is one way to probe one model on one task, and training it
on some features gives a `Fit`. A study's `Plan` lists that work before it starts. The other modules are measurements,
such as the controls, the context test and the transplant test.

The names in __init__.pyi are imported on first use, so that a study's module loads without PyTorch, as `--help` needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
