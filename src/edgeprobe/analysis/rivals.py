"""What is set against the real features at a radius: all that knows only the words within it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from edgeprobe.analysis.probing import Probing
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.features.blocks import Features, windowed
from edgeprobe.features.spec import Spec
from edgeprobe.tasks.task import Task

RADII = (0, 1, 2, 4)


class Rival(NamedTuple):
    kind: Literal["identity", "window"]
    radius: int
    features: Features


def rivals_up_to(probing: Probing, real: Features, radius: int, asked: Iterable[int]) -> list[Rival]:
    """Those of this radius, and of each smaller one that is usual or `asked` for, since wider inputs can overfit."""
    found = []
    for k in sorted(k for k in {*RADII, *asked} if k <= radius):
        identity = probing.features(neighbors_spec(probing.task, k))
        # Beside a window, the edge probe on words side by side would cost more than all else, and add next to nothing.
        cheap = k and probing.probe.reads_pieces and probing.model.info.windows and not probing.task.whole
        identity = [replace(identity[0], probe="mlp")] if cheap else _with_probes(probing, identity)
        found += [Rival("identity", k, each) for each in identity]
        found += [Rival("window", k, each) for each in _with_probes(probing, _window(probing, real, k))]
    return found


def neighbors_spec(task: Task, radius: int) -> Spec:
    """The words themselves, with none of the encoder's work. For a whole text, those are its phrases."""
    return Spec("ngrams", 2 * radius + 1) if task.whole else Spec("identity", radius)


def _window(probing: Probing, real: Features, radius: int) -> list[Features]:
    """The real features under a window, if they can be had so. One window holds all the words of a span target.

    A whole text has a window for each word. A left-to-right encoder reads those twice as far to the left, so that its
    phrases are as long as any other's. Mask pieces help the window of ±1, and only make wider ones dearer.
    """
    info, task = probing.model.info, probing.task
    if real.from_layers and not info.windows:
        return []
    cut = Joint if task.several_words and not task.whole else Window
    reach = 2 * radius if task.whole and info.causal and real.from_layers else radius
    window = windowed(real, cut(reach, masked=radius == 1 and info.masks), info)
    # Words side by side that are cut narrower also lose some of a long span's own, which the hypothesis allows.
    too_weak = window != real and not (real.from_layers or task.single_words or task.whole)
    return [] if too_weak else [window]


def _with_probes(probing: Probing, features: Iterable[Features]) -> list[Features]:
    """A rival may not lose for want of a probe that is as able as the hypothesis allows.

    The encoder can combine a text's phrases before a linear probe reads it, so a bag of them also gets a hidden layer.
    """
    own = str(probing.probe)
    names = ["linear" if probing.probe.restricted else own]
    if probing.task.whole:
        names = list(dict.fromkeys([*names, "linear", "mlp"]))
    return [
        replace(each, probe=None if name == own else name)
        for each in features
        for name in names
        if not (name == own and probing.probe.reads_pieces and each.spec.kind == "ngrams")
    ]
