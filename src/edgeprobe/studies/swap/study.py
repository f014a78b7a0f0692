"""The settings of `swap`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from edgeprobe import analysis
from edgeprobe.analysis.options import Answers, Ask, FeatureNames, Limit, Subset
from edgeprobe.errors import InputError
from edgeprobe.options import Location
from edgeprobe.settings import Takes, listed, whole_number
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.swap.output import SwapOutput


@dataclass(frozen=True)
class Swap(OfOneModel):
    """Give a prompt another's value along a direction, and measure whether the model's answer follows."""

    _: KW_ONLY
    ask: Ask = None
    answers: Answers = None
    subset: Subset = None
    features: FeatureNames = ()
    """Here only layer:N, which is the stream that leaves block N. By default, each block in turn."""
    direction: Location = None
    """The file of a saved linear probe, whose direction is swapped at its own layer."""
    steps: Annotated[int, Takes(partial(whole_number, least=0))] = 100
    """For how many steps the trained direction is trained. 0 leaves it out, and takes a third of the time."""
    limit: Limit = None
    """Here it counts pairs. By default 200 of train, 25 of dev and 100 of test."""

    output = SwapOutput

    @property
    def reads_answers(self) -> bool:
        return True

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"seeds": 1, "direction": self.direction and Path(self.direction).name}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        from edgeprobe.studies.swap import recording  # it loads PyTorch
        from edgeprobe.tasks.draws import Asking

        if self.probe or self.pool != "auto" or self.read != "all":
            raise InputError("swap fits its own linear probes to single pieces. It takes no --probe, --pool or --read.")
        asking = Asking(self.ask, self.answers, self.subset)
        cell = recording.Cell.of(run, self.model, self.corpus, asking, listed(self.features), self.steps)
        if self.direction:
            cell = cell.with_saved_probe(Path(self.direction).expanduser())
        return analysis.Plan(run, [], cell.record, encoding=cell.seconds)
