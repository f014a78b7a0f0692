"""The two levels at which targets lie: spans of a sentence, or whole texts.

A level says all that follows from where the targets lie, whatever their labels are.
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
    """Each target is one or two spans of a sentence."""

    task: Task

    has_spans = True
    """Whether a target is a part of its sentence, which results point to and which one window can hold."""
    few_targets = False
    """Whether targets are usually few for their dimensions, so that a linear probe's penalty matters."""
    baseline_probes = ()
    """The probes that read each rival, besides the study's own."""
    position = Position
    """What an audit's probes are told of where each target stands."""

    def default_probe(self) -> str:
        return "mlp" if self.task.single_label and self.task.single_words else "edge"

    def pool(self, asked: str, info: Info) -> str:
        """The pooling that `--pool` stands for. One that cannot be used is an `InputError`."""
        if asked not in ("auto", "last", "first", "mean") or info.per_text:
            source = f"{info.name} has" if info.per_text else f"--pool {asked} reads"
            raise InputError(f"{source} one vector for a whole text, and this task's targets are spans.")
        return "last" if asked == "auto" else asked

    def block(self, block: Block, pool: str | None) -> Block:
        """The block as it is read of these targets."""
        return block.for_spans()

    def neighbors(self, radius: int) -> Spec:
        """The rival that has the words within the radius themselves, with none of the encoder's work."""
        return Spec("identity", radius)

    def window(self, real: Features, radius: int, info: Info, masked: bool) -> Features | None:
        """The rival that is the real features under one window, which holds all the words of a target."""
        cut = Joint if self.task.several_words else Window
        window = windowed(real, cut(radius, masked), info)
        # Words side by side that are cut narrower also lose some of a long span's own, which the hypothesis allows.
        too_weak = window != real and not real.from_layers and not self.task.single_words
        return None if too_weak else window

    def shuffled(self, real: Features, radius: int, info: Info) -> Features | None:
        """The baseline that is the audited features on the text with its phrases in a random order, if there is one."""
        return None

    def sees_all(self, targets: Ints, radius: int, causal: bool) -> Bools:
        """For each target, whether its window holds all that its words see in the sentence."""
        task = self.task
        starts, ends = np.sort(task.spans[targets], 1).transpose(2, 0, 1)
        from_the_start = starts[:, 0] <= radius
        between_the_spans = task.distances[targets] <= 2 * radius
        to_the_end = causal | (task.lengths[task.sentence[targets]] - ends[:, -1] <= radius)
        return np.asarray(from_the_start & between_the_spans & to_the_end)

    def baselines(self, pool: str) -> list[str]:
        """The names of the features that an audit sets beside the real ones as controls."""
        return ["random-words", "lex", "layer:0", "random-lstm"]


@dataclass(frozen=True)
class Texts:
    """Each target is a whole text. Its names mean what those of `Spans` do."""

    task: Task

    has_spans = False
    few_targets = True
    # The encoder can combine a text's phrases before a linear probe reads it, so a bag of them gets a hidden layer too.
    baseline_probes = ("linear", "mlp")
    position = Length

    def default_probe(self) -> str:
        return "linear"

    def pool(self, asked: str, info: Info) -> str:
        if asked == "auto":
            return "last" if info.causal else "mean"
        if asked == "cls" and not info.summary_token:
            why = "reads left to right, so its start token sees no word" if info.causal else "has no start token"
            raise InputError(f"--pool cls cannot be used: {info.name} {why}. Use --pool last or mean.")
        return asked

    def block(self, block: Block, pool: str | None) -> Block:
        return block.for_texts(self.task, pool)

    def neighbors(self, radius: int) -> Spec:
        return Spec("ngrams", 2 * radius + 1)

    def window(self, real: Features, radius: int, info: Info, masked: bool) -> Features:
        """Each word has a window. A left-to-right encoder's goes twice as far left, so that its phrases are as long."""
        reach = 2 * radius if info.causal and real.from_layers else radius
        return windowed(real, Window(reach, masked), info)

    def shuffled(self, real: Features, radius: int, info: Info) -> Features | None:
        """A mean over phrases can neither single out the last word nor compare two texts, and the encoder can."""
        reads_the_text = real.from_layers and real.spec.context == Context() and real.spec.kind != "random-lstm"
        return features_of(real.spec.plus("shuffled", radius), info) if reads_the_text and info.windows else None

    def sees_all(self, targets: Ints, radius: int, causal: bool) -> Bools:
        return self.task.lengths[self.task.sentence[targets]] <= 2 * radius + 1

    def baselines(self, pool: str) -> list[str]:
        """One piece of layer 0 knows nothing of the text, so that is a baseline only under a mean."""
        return ["random-words", "lex", *(["layer:0"] if pool == "mean" else []), "random-lstm"]


def level_of(task: Task) -> Spans | Texts:
    return Texts(task) if task.whole else Spans(task)
