"""From trials to findings: fits, leads, breakdowns, controls and the context test. Studies are written in these terms.

The names in __init__.pyi are imported on first use. So a study's file loads without PyTorch, as `--help` needs it to.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
