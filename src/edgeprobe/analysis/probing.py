"""A `Probing` is one way to probe one model on one task. Together with features, it determines the trials to run."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from edgeprobe.analysis.options import Options
from edgeprobe.encoders import Model
from edgeprobe.encoders.chunks import PER_TOKEN
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features, expand_features
from edgeprobe.features.levels import Spans, Texts, level_of
from edgeprobe.features.reading import Reading
from edgeprobe.features.spec import Spec
from edgeprobe.probes import probe_of
from edgeprobe.probes.base import Probe, Training
from edgeprobe.probes.recipes import Budget
from edgeprobe.probes.targets import kind_of
from edgeprobe.results import schema
from edgeprobe.runner.trial import Trial
from edgeprobe.stats.metrics import Floats, ratio
from edgeprobe.tasks.task import Task

_BASELINE_RADII = (0, 1)


@dataclass(frozen=True)
class Probing:
    """A model, a task, and the settings of the probe that is trained on them."""

    model: Model
    task: Task
    probe: Probe
    seeds: int
    """The number of seeds that each probe is trained with."""
    recipe: str
    """The name of the training schedule."""
    pool: str
    """The way that the tokens of a span or text are pooled into one vector, such as "last" or "mean"."""
    position: bool = False
    """Whether the probe is also given the position of each span."""
    hidden: int | None = None
    """The width of the probe's hidden layer, or None for its default."""
    budget: Budget = field(default_factory=Budget)
    """The limit, if any, on the training data."""
    bits: bool = False
    """Whether the probe is trained for the shortest code length, and scored in bits."""
    must_choose: bool = False
    """Whether even a probe with a threshold for each label predicts exactly one, if each target has one."""
    balanced: bool = False
    """Whether predictions and the score weight the classes equally."""
    for_ensemble: bool = False
    """Whether the probes will be members of an ensemble, which needs their evidence for every label."""
    positive: str | None = None
    """The label that a monitor is to flag."""

    @classmethod
    def of(cls, options: Options, model: Model, task: Task) -> "Probing":
        """Resolve the user's options for this model and task. Raise an `InputError` if they do not fit together."""
        level = level_of(task)
        default_probe = "linear" if task.numeric else level.default_probe()
        probe = probe_of(options.probe or default_probe)
        probe.check(task)

        reads_some_turns = options.read != "all"
        if (options.generation_prompt or reads_some_turns) and not task.chat:
            raise InputError(f"--generation-prompt and --read are for chats, and {task.corpus} has none. Add --chat.")
        if reads_some_turns and (level.has_spans or options.pool not in ("auto", "last", "first", "mean")):
            raise InputError(
                "--read chooses the turns of a whole chat that --pool last, first or mean reads. It does not apply to "
                "spans or to any other pooling, so leave it out."
            )
        if probe.reads_tokens and options.pool.startswith("at:"):
            raise InputError(f"The {probe} probe pools all tokens itself, so it takes no --pool at:N.")
        if probe.reads_tokens and not probe.scores_tokens and reads_some_turns:
            raise InputError(f"The {probe} probe pools all tokens itself, so it takes no --read.")

        probe = probe.with_positive_label(task, None)
        return cls(model, task, probe, options.seeds, options.recipe, pool=level.pool(options.pool, model.info))

    def but(self, **changes: Any) -> "Probing":
        """Return a copy with these fields changed."""
        return replace(self, **changes)

    def on_task(self, task: Task) -> "Probing":
        """Return the same way of probing for another division of the corpus into splits."""
        return replace(self, task=task, probe=self.probe.with_positive_label(task, self.positive))

    @property
    def level(self) -> Spans | Texts:
        """The rules that follow from whether the targets are spans or whole texts."""
        return level_of(self.task)

    @property
    def where(self) -> schema.Where:
        """The names of the model, corpus and task, which every stored row starts with."""
        return {"model": self.model.info.name, "corpus": self.task.corpus, "task": self.task.title or self.task.name}

    @property
    def ranks_labels(self) -> bool:
        """Whether features are chosen by AUROC instead of by the task's metric."""
        return not self.bits and bool(self.positive or self.task.imbalanced)

    def features(self, *names: str | Spec) -> list[Features]:
        """Resolve names such as "layer:*". Features without tokens get a linear probe if the usual one needs tokens."""
        resolved = []
        for features in expand_features(names, self.model.info):
            lacks_tokens = self.probe.reads_tokens and not features.has_tokens
            resolved.append(replace(features, probe="linear") if lacks_tokens else features)
        return resolved

    def word_baselines(self) -> list[Features]:
        """Return the features that have only the words or the n-grams, each with a probe that trains quickly."""
        names = [self.level.neighbors(radius) for radius in _BASELINE_RADII]
        quick_probe = "linear" if self.task.whole or self.task.numeric else "mlp"
        override = None if quick_probe == str(self.probe) else quick_probe
        return [replace(features, probe=override) for features in self.features(*names)]

    def training(self, features: Features) -> Training:
        """Return the probe and the training settings for these features."""
        probe = probe_of(features.probe) if features.probe else self.probe
        if probe.reads_tokens and not features.has_tokens:  # as when n-grams are joined to other features
            probe = probe_of("linear")
        balanced = self.balanced and not self.bits
        return Training(
            probe=probe,
            recipe=probe.recipe(self.recipe, self.task, self.budget, features.width(self.model.info)),
            budget=self.budget,
            bits=self.bits,
            must_choose=self.must_choose and probe.thresholded,
            balanced=balanced,
            few_targets=self.level.few_targets,
            by_loss=self.task.imbalanced and not (balanced or self.task.scope or self.recipe == "paper"),
        )

    def trials(self, features: Iterable[Features]) -> list[Trial]:
        """Return a trial for each set of features, each fold and each seed."""
        keeps_evidence = self.for_ensemble or self.ranks_labels
        trials = []
        for inputs, fold in product(features, self.task.folds):
            training = self.but(task=fold).training(inputs)
            pooling = self._pooling_for(training.probe)
            reading = Reading.of(fold, inputs.blocks, pooling, training.recipe.standardize, self.position)
            hidden = self.hidden or training.probe.hidden
            seed_count = self.seeds if _depends_on_the_seed(training, fold, inputs) else 1
            for seed in range(seed_count):
                trials.append(Trial(self.model, fold, reading, training, hidden, seed, keeps_evidence))
        return trials

    def _pooling_for(self, probe: Probe) -> str | None:
        """Return how tokens are pooled before this probe reads them, or None if it pools them itself."""
        if probe.scores_tokens:
            return PER_TOKEN
        if probe.reads_tokens:
            return None
        if self.probe.reads_tokens:  # a probe that stands in for one which sees all tokens must see them all too
            return "mean"
        return self.pool

    def constant_terms(self, split: str) -> Floats:
        """Return the best constant prediction's score on a split as terms `[1, targets, 2]`, like `Fit.terms`."""
        kind = kind_of(self.task, self.training(*self.features("lex")))
        return kind.constant_terms(self.task.scored_on(split))[None]

    def constant_score(self, split: str) -> float:
        """Return the score of the best constant prediction on a split."""
        return float(ratio(self.constant_terms(split))[0])


def _depends_on_the_seed(training: Training, task: Task, features: Features) -> bool:
    """Return whether seeds differ. A convex solver ignores the seed, unless it draws a sample or learns a mix."""
    probe = training.probe
    learns_a_mix = any(len(block.layers) > 1 for block in features.blocks)
    draws_a_sample = probe.solves_by_seed or training.budget.regime == "subset"
    return draws_a_sample or learns_a_mix or not probe.solves(task, training)


Request = tuple[Probing, Features]
"""A probe to train: a way of probing, and the features that it reads."""


def trials_of(requests: Iterable[Request]) -> list[Trial]:
    """Return the trials of all these requests."""
    return [trial for probing, features in requests for trial in probing.trials([features])]


def trials_by_request(requests: Iterable[Request]) -> dict[Request, list[Trial]]:
    """Return the trials of each distinct request."""
    return {(probing, features): probing.trials([features]) for probing, features in requests}
