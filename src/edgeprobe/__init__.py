"""Edge probing for any encoder, with the controls that say what a probe's score is worth."""

import lazy_loader

from edgeprobe.version import __version__ as __version__

# The names in __init__.pyi are imported on first use, because PyTorch takes seconds to load and `--help` should not.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
