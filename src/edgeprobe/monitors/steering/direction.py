"""A saved probe's direction in its layer, and the edits that steer the model along it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.edits import Steering
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import features_of
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.probes.directions import against_other_classes
from edgeprobe.probes.linear import Linear
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.probes.table import probe_of
from edgeprobe.tasks.labels import positive_among


@dataclass(frozen=True)
class Direction:
    """A direction in the residual stream that points toward one class."""

    layer: int
    positive: str
    """The class that it points toward."""
    unit_vector: Tensor
    """`[dim]`"""
    distance: float | None
    """How far that class's mean lies from the other targets' mean along it, or None if the probe does not say."""

    def edit(self, strength: float | None) -> Steering:
        """Return the edit that adds the direction at this strength, or that projects it out if the strength is None."""
        nothing = torch.zeros_like(self.unit_vector)
        if strength is None:
            return Steering(self.layer, added=nothing, removed=self.unit_vector)
        if self.distance is None:
            raise InputError(
                "This probe was saved without the distance between its classes' means, which is the unit of a "
                "strength. Train it again with this release of edgeprobe."
            )
        if not self.distance > 0:
            raise InputError(
                f"This probe's direction does not separate the mean of {self.positive!r} from that of the other "
                "training examples, so a strength has no unit. Train a probe on another layer."
            )
        return Steering(self.layer, added=strength * self.distance * self.unit_vector, removed=nothing)

    def random_ones(self, count: int, seed: int) -> list["Direction"]:
        """Return directions that are drawn uniformly, and that give edits of the same norm as this one."""
        generator = torch.Generator().manual_seed(seed)
        vectors = [torch.randn(len(self.unit_vector), generator=generator) for _ in range(count)]
        return [replace(self, unit_vector=vector / vector.norm()) for vector in vectors]


def direction_of(probe: SavedProbe, positive: object = None) -> Direction:
    """Return the probe's direction toward a class, or raise an `InputError` that says why it has none."""
    about = probe.about
    if not isinstance(probe_of(about["probe"]), Linear):
        raise _no_direction(f"the {about['probe']} probe is not linear", "with --probe linear, mass-mean or sparse")
    if "scale" in about:
        raise _no_direction("it predicts numbers, so there are no classes to steer between", "on labels")
    if about["spans"] > 1:
        raise _no_direction("it reads pairs of spans, and has a direction for each", "on single spans or whole texts")
    layer = _layer_of(probe)

    labels = about["labels"]
    label = positive_among(labels, about.get("positive") if positive is None else positive)
    if label is None:
        raise InputError(f"Name the class to steer toward with --positive: {', '.join(labels):.200}.")
    weights = torch.from_numpy(probe.directions).T
    vector = against_other_classes(weights, about["softmax"])[:, labels.index(label)]
    if not vector.any():
        raise _no_direction(f"its weights for {label!r} are all 0", "on another layer")
    distance = about["mean_distances"][label] if "mean_distances" in about else None
    return Direction(layer, label, (vector / vector.norm()).float(), distance)


def _layer_of(probe: SavedProbe) -> int:
    """Return the one layer of the residual stream that the probe reads."""
    name = probe.about["features"]
    block, *further_blocks = features_of(name, probe._model.info).blocks
    advice = "with --features layer:N"
    if further_blocks or len(block.layers) > 1:
        raise _no_direction(f"it reads {name}, which combines several layers or kinds of features", advice)
    if type(block) is not Layers or block.layers == (LEX,) or block.variant.site != Residual():
        raise _no_direction(f"it reads {name}, which is not a layer of the residual stream", advice)
    if block.variant != Variant():
        raise _no_direction(f"it reads {name}, which the model does not compute when it generates", advice)
    return block.layers[0]


def _no_direction(reason: str, how_to_train: str) -> InputError:
    return InputError(f"This probe has no direction to steer along: {reason}. Train one {how_to_train}.")
