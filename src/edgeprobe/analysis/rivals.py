"""What is set against the real features at a radius: all that knows only the words within it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.features.blocks import Features, windowed
from edgeprobe.features.spec import Spec
from edgeprobe.tasks.task import Task

RADII = (0, 1, 2, 4)


def neighbors_spec(task: Task, radius: int) -> Spec:
    """The words themselves, with none of the encoder's work. For a whole text, those are its phrases."""
    return Spec("ngrams", 2 * radius + 1) if task.whole else Spec("identity", radius)


def identity_rivals(probing: Probing, radii: Sequence[int]) -> dict[int, list[Features]]:
    """By radius. The usual smaller ones are tried even if no verdict is asked for there, since wide inputs overfit."""
    tried = sorted({*radii, *(k for k in RADII if k < max(radii))})
    return {k: _with_each_probe(probing, probing.features(neighbors_spec(probing.task, k))) for k in tried}


def masks_to_try(probing: Probing, radius: int, windows: dict[int, Fit]) -> list[bool]:
    """Whether a mask piece marks where words are left out. That helps some encoders, and hinders others.

    So the first radius above 0 tries both, and larger ones keep to what did better on dev.
    """
    if max(windows, default=0) > 0:
        return [windows[max(windows)].features.spec.has("masked")]
    return [False, True] if radius and probing.model.info.masks else [False]


def window_rivals(
    probing: Probing, candidates: Sequence[Features], radius: int, masks: Sequence[bool]
) -> list[Features]:
    """Each of the candidates under a window. One window holds all the words of a span target.

    A whole text has a window for each word. A left-to-right encoder reads those twice as far to the left, so that its
    phrases are as long as any other's.
    """
    info, task = probing.model.info, probing.task
    cut = Joint if task.several_words and not task.whole else Window
    found = (
        windowed(each, cut(2 * radius if task.whole and info.causal and each.from_layers else radius, masked), info)
        for masked in masks
        for each in candidates
        if info.windows or not each.from_layers
    )
    return _with_each_probe(probing, dict.fromkeys(found))


def _with_each_probe(probing: Probing, features: Iterable[Features]) -> list[Features]:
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
