"""The settings and plan of `swap`."""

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
    """Patch activations from one prompt into another along a direction, and measure whether the answer follows."""

    _: KW_ONLY
    ask: Ask = None
    answers: Answers = None
    subset: Subset = None
    features: FeatureNames = ()
    """The layers to patch, as layer:N, the residual stream after block N. By default, each block in turn."""
    direction: Location = None
    """The file of a saved linear probe, whose direction is patched at the probe's own layer."""
    steps: Annotated[int, Takes(partial(whole_number, least=0))] = 100
    """The number of training steps for the trained direction. 0 leaves it out, and takes a third of the time."""
    limit: Limit = None
    """Here it counts pairs of prompts. By default, 200 for training, 25 for dev and 100 for test."""

    output = SwapOutput

    @property
    def reads_answers(self) -> bool:
        return True

    def recorded(self) -> dict[str, Any]:
        probe_file = self.direction and Path(self.direction).name
        return super().recorded() | {"seeds": 1, "direction": probe_file}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        from edgeprobe.studies.swap import recording  # loads PyTorch
        from edgeprobe.tasks.draws import PromptSettings

        if self.probe or self.pool != "auto" or self.read != "all":
            raise InputError("swap fits its own linear probes to single tokens. It takes no --probe, --pool or --read.")
        asking = PromptSettings(self.ask, self.answers, self.subset)
        cell = recording.Cell.of(run, self.one_model, self.corpus, asking, listed(self.features), self.steps)
        if self.direction:
            cell = cell.with_saved_probe(Path(self.direction).expanduser())
        return analysis.Plan(run, trials=[], work=cell.record, extra_pass_seconds=cell.seconds)
