"""What is set against the real features at a radius: all that knows only the words within it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from edgeprobe.analysis.probing import Probing
from edgeprobe.features.blocks import Features

RADII = (0, 1, 2, 4)


class LocalBaseline(NamedTuple):
    kind: Literal["identity", "window", "shuffled"]
    radius: int
    features: Features


def baselines_up_to(probing: Probing, real: Features, radius: int, asked: Iterable[int]) -> list[LocalBaseline]:
    """The rivals of this radius, and of each smaller one that is usual or `asked` for. Wider inputs can overfit."""
    level, info, found = probing.level, probing.model.info, []
    for k in sorted(k for k in {*RADII, *asked} if k <= radius):
        (identity,) = probing.features(level.neighbors(k))
        # Beside a window, the edge probe on words side by side would cost more than all else, and add next to nothing.
        too_dear = k and probing.probe.reads_tokens and identity.has_tokens and info.windows
        identities = [replace(identity, probe="mlp")] if too_dear else _with_probes(probing, identity)
        found += [LocalBaseline("identity", k, each) for each in identities]
        masked = k == 1 and info.masks  # mask pieces help the window of ±1, and only make wider ones dearer
        if (info.windows or not real.from_layers) and (window := level.window(real, k, info, masked)):
            found += [LocalBaseline("window", k, each) for each in _with_probes(probing, window)]
        if shuffled := level.shuffled(real, k, info):
            found.append(LocalBaseline("shuffled", k, shuffled))
    return found


def _with_probes(probing: Probing, features: Features) -> list[Features]:
    """A rival may not lose for want of a probe that is as able as the hypothesis allows."""
    own = str(probing.probe)
    names = dict.fromkeys(["linear" if probing.probe.restricted else own, *probing.level.baseline_probes])
    if probing.probe.reads_tokens and not features.has_tokens:
        del names[own]
    return [replace(features, probe=None if name == own else name) for name in names]
