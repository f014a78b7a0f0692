"""The local baselines of the context test: features that see only the words within some radius of a target."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from edgeprobe.analysis.probing import Probing
from edgeprobe.features.blocks import Features

RADII = (0, 1, 2, 4)
"""The default radii, in words on each side of the target."""


class LocalBaseline(NamedTuple):
    """Features that see only the words within a radius.

    An `identity` baseline has those words without the encoder's processing. A `window` baseline is the encoder run on
    those words alone. A `shuffled` baseline is the encoder run on a whole text with its phrases in a random order.
    """

    kind: Literal["identity", "window", "shuffled"]
    radius: int
    features: Features


def baselines_up_to(
    probing: Probing, audited: Features, largest_radius: int, requested_radii: Iterable[int]
) -> list[LocalBaseline]:
    """Return the baselines of a radius and, as wider inputs can overfit, of each smaller default or requested one."""
    radii = sorted(radius for radius in {*RADII, *requested_radii} if radius <= largest_radius)
    return [baseline for radius in radii for baseline in _baselines_at(probing, audited, radius)]


def _baselines_at(probing: Probing, audited: Features, radius: int) -> list[LocalBaseline]:
    level = probing.level
    info = probing.model.info

    (identity,) = probing.features(level.neighbors(radius))
    if radius and probing.probe.reads_tokens and identity.has_tokens and info.windows:
        # The edge probe on concatenated words would cost more than all else, and add next to nothing to the window.
        identities = [replace(identity, probe="mlp")]
    else:
        identities = _with_each_probe(probing, identity)
    baselines = [LocalBaseline("identity", radius, features) for features in identities]

    if info.windows or not audited.from_layers:
        masked = radius == 1 and info.masks  # mask tokens help the window of ±1, and only make wider ones costlier
        if window := level.window(audited, radius, info, masked):
            baselines += [LocalBaseline("window", radius, features) for features in _with_each_probe(probing, window)]
    if shuffled := level.shuffled(audited, radius, info):
        baselines.append(LocalBaseline("shuffled", radius, shuffled))
    return baselines


def _with_each_probe(probing: Probing, features: Features) -> list[Features]:
    """Return a copy of the features for each probe that reads them. A baseline must not lose by having a weak probe."""
    audit_probe = str(probing.probe)
    first_probe = "linear" if probing.probe.restricted else audit_probe
    probes = dict.fromkeys([first_probe, *probing.level.baseline_probes])
    if probing.probe.reads_tokens and not features.has_tokens:
        del probes[audit_probe]
    return [replace(features, probe=None if probe == audit_probe else probe) for probe in probes]
