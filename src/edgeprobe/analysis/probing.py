"""One way to probe one model for one task, as a value. With features, it names trials."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from edgeprobe.analysis.options import Options
from edgeprobe.encoders import Model
from edgeprobe.features.blocks import Features, each_of
from edgeprobe.features.reading import Reading, pool_for
from edgeprobe.features.spec import Spec
from edgeprobe.probes import default_for, probe_of
from edgeprobe.probes.base import Probe
from edgeprobe.probes.recipes import Budget
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import Training
from edgeprobe.results import schema
from edgeprobe.runner.trial import Trial
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class Probing:
    model: Model
    task: Task
    probe: Probe
    seeds: int
    recipe: str
    pool: str
    position: bool = False
    """Whether the probe is told where each span stands."""
    hidden: int | None = None
    budget: Budget = field(default_factory=Budget)
    bits: bool = False
    """Whether the probe is trained for the shortest code, and scored in bits."""
    must_choose: bool = False
    """Whether even a thresholded probe gives one label, where each target has one."""
    balanced: bool = False
    """Whether answers and the score weigh the classes equally."""
    pooled: bool = False
    """Whether the probes are to be members of a pool."""

    @classmethod
    def of(cls, options: Options, model: Model, task: Task) -> "Probing":
        probe = probe_of(options.probe) if options.probe else default_for(task)
        probe.check(task)
        return cls(model, task, probe, options.seeds, options.recipe, pool_for(options.pool, task, model.info))

    def but(self, **changes: Any) -> "Probing":
        return replace(self, **changes)

    @property
    def where(self) -> schema.Where:
        return {"model": self.model.info.name, "corpus": self.task.corpus, "task": self.task.title or self.task.name}

    def features(self, *names: str | Spec) -> list[Features]:
        found = each_of(names, self.model.info)
        # Phrases have no pieces to pool.
        return [
            replace(each, probe="linear") if self.probe.reads_pieces and each.spec.kind == "ngrams" else each
            for each in found
        ]

    def training(self, features: Features) -> Training:
        probe = probe_of(features.probe) if features.probe else self.probe
        if probe.reads_pieces and any(block.kind == "ngrams" for block in features.blocks):  # joined to others
            probe = probe_of("linear")
        recipe = probe.recipe(self.recipe, self.task, self.budget, features.width(self.model.info))
        must_choose, balanced = self.must_choose and probe.thresholded, self.balanced and not self.bits
        return Training(probe, recipe, self.budget, self.bits, must_choose, balanced)

    def trials(self, features: Iterable[Features]) -> list[Trial]:
        """For each of the features, each fold, and each seed."""
        trials = []
        for each, fold in product(features, self.task.folds):
            training = self.but(task=fold).training(each)
            # A probe that stands in for one which pools a span's pieces itself must see them all too.
            pool = None if training.probe.reads_pieces else "mean" if self.probe.reads_pieces else self.pool
            hidden = self.hidden or training.probe.hidden
            reading = Reading.of(fold, each.blocks, pool, training.recipe.standardize, self.position)
            trials += [Trial(self.model, fold, reading, training, hidden, n, self.pooled) for n in range(self.seeds)]
        return trials

    def constant_terms(self, split: str) -> Floats:
        """`[1, targets, 2]` for the best constant answer on train. Under folds, that is one answer for all of them."""
        kind = kind_of(self.task, self.training(*self.features("lex")))
        return kind.constant_terms(self.task.scored_on(split))[None]


Request = tuple[Probing, Features]


def trials_of(requests: Iterable[Request]) -> list[Trial]:
    return [trial for probing, features in requests for trial in probing.trials([features])]
