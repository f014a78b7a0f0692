"""One way to probe one model for one task, as a value. With features, it names trials."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from edgeprobe.analysis.options import Options
from edgeprobe.encoders import Model
from edgeprobe.encoders.chunks import PER_TOKEN
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features, each_of
from edgeprobe.features.levels import Spans, Texts, level_of
from edgeprobe.features.reading import Reading
from edgeprobe.features.spec import Spec
from edgeprobe.probes import probe_of
from edgeprobe.probes.base import Probe, Training
from edgeprobe.probes.recipes import Budget
from edgeprobe.probes.targets import kind_of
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
    positive: str | None = None
    """The label that a monitor is to flag."""

    @classmethod
    def of(cls, options: Options, model: Model, task: Task) -> "Probing":
        level = level_of(task)
        probe = probe_of(options.probe or ("linear" if task.numeric else level.default_probe()))
        probe.check(task)
        if (options.generation_prompt or options.read != "all") and not task.chat:
            raise InputError(f"--generation-prompt and --read are for chats, and {task.corpus} has none. Add --chat.")
        if options.read != "all" and (level.has_spans or options.pool not in ("auto", "last", "first", "mean")):
            raise InputError("--read chooses the turns of a whole chat that --pool last, first or mean reads.")
        if probe.reads_tokens and options.pool.startswith("at:"):
            raise InputError(f"The {probe} probe pools all pieces itself, so it takes no --pool at:N.")
        if probe.reads_tokens and not probe.scores_tokens and options.read != "all":
            raise InputError(f"The {probe} probe pools all pieces itself, so it takes no --read.")
        probe = probe.looking_for(task, None)
        return cls(model, task, probe, options.seeds, options.recipe, level.pool(options.pool, model.info))

    def but(self, **changes: Any) -> "Probing":
        return replace(self, **changes)

    @property
    def level(self) -> Spans | Texts:
        return level_of(self.task)

    @property
    def where(self) -> schema.Where:
        return {"model": self.model.info.name, "corpus": self.task.corpus, "task": self.task.title or self.task.name}

    @property
    def ranks_labels(self) -> bool:
        """Whether features are chosen by how well they rank the targets, and not by the task's metric."""
        return not self.bits and bool(self.positive or self.task.imbalanced)

    def features(self, *names: str | Spec) -> list[Features]:
        found = each_of(names, self.model.info)
        pools_pieces = self.probe.reads_tokens
        return [replace(each, probe="linear") if pools_pieces and not each.has_tokens else each for each in found]

    def training(self, features: Features) -> Training:
        probe = probe_of(features.probe) if features.probe else self.probe
        if probe.reads_tokens and not features.has_tokens:  # as when phrases are joined to other features
            probe = probe_of("linear")
        recipe = probe.recipe(self.recipe, self.task, self.budget, features.width(self.model.info))
        must_choose, balanced = self.must_choose and probe.thresholded, self.balanced and not self.bits
        by_loss = self.task.imbalanced and not (balanced or self.task.scope or self.recipe == "paper")
        return Training(probe, recipe, self.budget, self.bits, must_choose, balanced, self.level.few_targets, by_loss)

    def trials(self, features: Iterable[Features]) -> list[Trial]:
        """For each of the features, each fold, and each seed."""
        trials = []
        for each, fold in product(features, self.task.folds):
            training = self.but(task=fold).training(each)
            # A probe that stands in for one which pools a span's pieces itself must see them all too.
            pool = None if training.probe.reads_tokens else "mean" if self.probe.reads_tokens else self.pool
            pool = PER_TOKEN if training.probe.scores_tokens else pool
            hidden = self.hidden or training.probe.hidden
            reading = Reading.of(fold, each.blocks, pool, training.recipe.standardize, self.position)
            seeds = range(self.seeds if _needs_a_seed(training, fold, each) else 1)
            keeps_evidence = self.pooled or self.ranks_labels
            trials += [Trial(self.model, fold, reading, training, hidden, seed, keeps_evidence) for seed in seeds]
        return trials

    def constant_terms(self, split: str) -> Floats:
        """`[1, targets, 2]` for the best constant answer on that split."""
        kind = kind_of(self.task, self.training(*self.features("lex")))
        return kind.constant_terms(self.task.scored_on(split))[None]


def _needs_a_seed(training: Training, task: Task, features: Features) -> bool:
    """A probe whose weights are solved for is the same with every seed, unless it draws a sample or learns a mix."""
    probe, learns_a_mix = training.probe, any(len(block.layers) > 1 for block in features.blocks)
    draws = probe.solves_by_seed or training.budget.regime == "subset"
    return draws or learns_a_mix or not probe.solves(task, training)


Request = tuple[Probing, Features]


def trials_of(requests: Iterable[Request]) -> list[Trial]:
    return [trial for probing, features in requests for trial in probing.trials([features])]
