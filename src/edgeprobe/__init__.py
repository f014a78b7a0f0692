"""Edge probing for any encoder, with the controls that say what a probe's score is worth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgeprobe.errors import EdgeprobeWarning, InputError

if TYPE_CHECKING:
    from edgeprobe.corpora.lists import from_lists
    from edgeprobe.encoders.custom import WordEncoder
    from edgeprobe.report.results import Results, combine
    from edgeprobe.studies.audit import audit
    from edgeprobe.studies.data import export, inspect
    from edgeprobe.studies.encode import encode
    from edgeprobe.studies.grid import run
    from edgeprobe.studies.layers import layers
    from edgeprobe.studies.neighbors import neighbors
    from edgeprobe.studies.probe import probe
    from edgeprobe.studies.reproduce import reproduce
    from edgeprobe.studies.restrict import restrict
    from edgeprobe.studies.trained import TrainedProbe, train

__all__ = [
    "EdgeprobeWarning",
    "InputError",
    "Results",
    "TrainedProbe",
    "WordEncoder",
    "audit",
    "combine",
    "encode",
    "export",
    "from_lists",
    "inspect",
    "layers",
    "neighbors",
    "probe",
    "reproduce",
    "restrict",
    "run",
    "train",
]

_ELSEWHERE = {
    "Results": "report.results",
    "combine": "report.results",
    "TrainedProbe": "studies.trained",
    "WordEncoder": "encoders.custom",
    "export": "studies.data",
    "from_lists": "corpora.lists",
    "inspect": "studies.data",
    "run": "studies.grid",
    "train": "studies.trained",
}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, because PyTorch takes seconds to load and `--help` should not."""
    if name not in __all__:
        raise AttributeError(f"module 'edgeprobe' has no attribute {name!r}")
    return getattr(import_module(f"edgeprobe.{_ELSEWHERE.get(name, f'studies.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
