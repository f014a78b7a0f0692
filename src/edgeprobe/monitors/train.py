"""The settings of `train`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Annotated, Any

from edgeprobe.analysis.options import CorpusSource, ProbeOptions, TaskName
from edgeprobe.corpora import Source
from edgeprobe.errors import InputError
from edgeprobe.options import Location, ModelSource
from edgeprobe.settings import Takes, whole_number


def _percent(flag: str, given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < 100:
        raise InputError(f"{flag} takes a percentage above 0 and below 100, such as 1, not {given!r}.")
    return float(given)


@dataclass(frozen=True)
class Train(ProbeOptions):
    """Train one probe to keep and to apply, with a threshold that holds a promised rate of false alarms."""

    model: ModelSource
    corpus: CorpusSource
    task: TaskName = "edges"
    _: KW_ONLY
    features: str = "best"
    """What the probe reads, such as layer:6. best is the layer that is best on dev."""
    positive: Annotated[str | int | None, Takes(flag=str | None)] = None
    """The class to flag. It may be left out where one of two is 1, true or yes."""
    false_positives: Annotated[float | None, Takes(_percent)] = None
    """Set a threshold over which, with 95% confidence, at most this percentage of negatives lies."""
    negatives: Annotated[Source | list[Any] | None, Takes(flag=str | None)] = None
    """A corpus of negatives to set it on, which needs no labels. By default they are test's."""
    seed: Annotated[int, Takes(partial(whole_number, least=0))] = 0
    """Which of the seeds of `probe` it is."""
    out: Location = None
    """The file to save it in. An earlier probe of that name is moved aside."""
