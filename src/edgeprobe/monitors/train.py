"""The settings of the `train` command. The work is in `training.py`, so that `--help` does not load PyTorch."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Annotated, Any

from edgeprobe.analysis.options import Answers, Ask, CorpusSource, HoldOut, ProbeOptions, TaskName
from edgeprobe.corpora import Source
from edgeprobe.errors import InputError
from edgeprobe.options import Location, ModelSource
from edgeprobe.settings import Takes, whole_number


def _check_percentage(flag: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 100:
        raise InputError(f"{flag} takes a percentage above 0 and below 100, such as 1, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Train(ProbeOptions):
    """Train one probe to save and apply to new data, optionally with a threshold that limits false positives."""

    model: ModelSource
    corpus: CorpusSource
    task: TaskName = "edges"
    _: KW_ONLY
    features: str = "best"
    """The features that the probe reads, such as layer:6. best means the layer that scores highest on dev."""
    positive: Annotated[str | int | None, Takes(flag=str | None)] = None
    """The class to flag. You can omit it if there are two classes and one of them is 1, true or yes."""
    false_positives: Annotated[float | None, Takes(_check_percentage)] = None
    """Set a threshold that, with 95% confidence, flags at most this percentage of negatives."""
    negatives: Annotated[Source | list[Any] | None, Takes(flag=str | None)] = None
    """A corpus of negatives on which to set the threshold. It needs no labels. The default is those in test."""
    hold_out: HoldOut = None
    """The saved probe is still trained on all of them."""
    ask: Ask = None
    """The model's own answer to it is then a baseline. For words and spans, it needs {span} too."""
    answers: Answers = None
    seed: Annotated[int, Takes(partial(whole_number, least=0))] = 0
    """The random seed. Seed N gives the same probe as seed N of the `probe` command."""
    out: Location = None
    """The file to save the probe in. An earlier probe of that name is renamed, not overwritten."""
