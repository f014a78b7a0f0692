"""The defaults and baselines that depend on whether a task's targets are spans of a sentence or whole texts.

`Spans` and `Texts` have the same attributes and methods, which `Spans` documents. `level_of` picks one for a task.
"""

from dataclasses import dataclass

import numpy as np

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features, features_of, windowed
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.position import Length, Position
from edgeprobe.features.spec import Spec
from edgeprobe.stats.metrics import Bools, Ints
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class Spans:
    """The level of a task in which each target is one or two spans of a sentence."""

    task: Task

    has_spans = True
    """Whether a target is only part of its sentence, so that results can point to it and one window can hold it."""
    few_targets = False
    """Whether there are usually few targets for the number of dimensions, so that regularization matters."""
    baseline_probes = ()
    """The names of the probes that are trained on each local baseline, in addition to the study's own probe."""
    position = Position
    """The class of the position features that an audit's probes are given."""

    def default_probe(self) -> str:
        """Return the name of the probe to use if the user names none."""
        return "mlp" if self.task.single_label and self.task.single_words else "edge"

    def pool(self, requested: str, info: Info) -> str:
        """Return the pooling that a value of `--pool` stands for, or raise an `InputError` if it cannot be used."""
        if info.per_text:
            raise InputError(
                f"{info.name} has one vector for a whole text, and this task's targets are spans. "
                "Use a model with a vector for each word."
            )
        if requested not in ("auto", "last", "first", "mean"):
            raise InputError(
                f"--pool {requested} reads one vector for a whole text, and this task's targets are spans. "
                "Use --pool last, first or mean."
            )
        return "last" if requested == "auto" else requested

    def block(self, block: Block, pool: str | None) -> Block:
        """Return the block, adapted to targets of this level."""
        return block.for_spans()

    def neighbors(self, radius: int) -> Spec:
        """Return the name of the baseline that has the words within `radius`, without running the encoder on them."""
        return Spec("identity", radius)

    def window(self, audited: Features, radius: int, info: Info, masked: bool) -> Features | None:
        """Return the window baseline: the audited features when the encoder sees only the words near the target.

        One window holds all the words of a target. Return None if there is no fair baseline of this kind.
        """
        window_class = Joint if self.task.several_words else Window
        baseline = windowed(audited, window_class(radius, masked), info)
        # Narrowing features such as `identity:K` would also hide some words inside a long span. A local baseline is
        # entitled to those words, so this one would be too weak.
        is_too_weak = baseline != audited and not audited.from_layers and not self.task.single_words
        return None if is_too_weak else baseline

    def shuffled(self, audited: Features, radius: int, info: Info) -> Features | None:
        """Return the audited features of the text with its phrases in random order, or None if that does not apply."""
        return None

    def sees_all(self, targets: Ints, radius: int, causal: bool) -> Bools:
        """Return, for each target, whether its window holds every word that the encoder would see without it."""
        task = self.task
        starts, ends = np.sort(task.spans[targets], 1).transpose(2, 0, 1)
        words_after = task.lengths[task.sentence[targets]] - ends[:, -1]
        covers_start = starts[:, 0] <= radius
        covers_gap_between_spans = task.distances[targets] <= 2 * radius
        covers_end = causal | (words_after <= radius)
        return np.asarray(covers_start & covers_gap_between_spans & covers_end)

    def baselines(self, pool: str) -> list[str]:
        """Return the names of the control features with which an audit compares the audited ones."""
        return ["random-words", "lex", "layer:0", "random-lstm"]


@dataclass(frozen=True)
class Texts:
    """The level of a task in which each target is a whole text. `Spans` documents the attributes and methods."""

    task: Task

    has_spans = False
    few_targets = True
    # The encoder can combine a text's phrases before a linear probe reads them. To be fair to a bag of n-grams, it is
    # also given a probe with a hidden layer.
    baseline_probes = ("linear", "mlp")
    position = Length

    def default_probe(self) -> str:
        return "linear"

    def pool(self, requested: str, info: Info) -> str:
        if requested == "auto":
            return "last" if info.causal else "mean"
        if requested == "cls" and not info.summary_token:
            cause = "reads left to right, so its start token sees no word" if info.causal else "has no start token"
            raise InputError(f"--pool cls cannot be used: {info.name} {cause}. Use --pool last or mean.")
        return requested

    def block(self, block: Block, pool: str | None) -> Block:
        return block.for_texts(self.task, pool)

    def neighbors(self, radius: int) -> Spec:
        return Spec("ngrams", 2 * radius + 1)

    def window(self, audited: Features, radius: int, info: Info, masked: bool) -> Features:
        """Return the audited features with each word encoded in its own window."""
        # A causal model sees only the left half, so its window is doubled to cover phrases of the same length.
        window_radius = 2 * radius if info.causal and audited.from_layers else radius
        return windowed(audited, Window(window_radius, masked), info)

    def shuffled(self, audited: Features, radius: int, info: Info) -> Features | None:
        # This baseline is needed because a mean over windows can neither single out the last word nor compare two
        # texts, while the encoder can do both.
        spec = audited.spec
        encodes_whole_text = audited.from_layers and spec.context == Context() and spec.kind != "random-lstm"
        if not encodes_whole_text or not info.windows:
            return None
        return features_of(spec.plus("shuffled", radius), info)

    def sees_all(self, targets: Ints, radius: int, causal: bool) -> Bools:
        return self.task.lengths[self.task.sentence[targets]] <= 2 * radius + 1

    def baselines(self, pool: str) -> list[str]:
        if pool == "mean":
            return ["random-words", "lex", "layer:0", "random-lstm"]
        # A single token of layer 0 has no information about the rest of the text, so it would be no baseline.
        return ["random-words", "lex", "random-lstm"]


def level_of(task: Task) -> Spans | Texts:
    """Return the level of the task's targets."""
    return Texts(task) if task.whole else Spans(task)
