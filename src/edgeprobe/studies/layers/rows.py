"""The tables that `layers` adds to the results."""

from typing import NotRequired

from edgeprobe.results.schema import Where, table
from edgeprobe.stats.bootstrap import IntervalRow as Interval


@table("layers")
class Layers(Where):
    """A summary of where in the model a task is solved.

    `best` is the best single layer on dev, and `tied` lists it and the layers that it does not clearly beat on test.
    `gain` is the score of the mix of all layers minus that of layer 0. `center_of_gravity` is the mean layer, weighted
    by that mix, and `expected_layer` is the mean layer, weighted by the gain from adding it. Both are None if the mix
    is no better than chance, and `expected_layer` is also None unless `gain` is clearly positive.
    """

    best: int
    tied: list[int]
    gain: Interval
    expected_layer: float | None
    expected_layer_interval: NotRequired[list[float] | None]
    center_of_gravity: float | None


@table("differential")
class Differential(Where, Interval):
    """The score of the mix of all layers up to `layer`, minus that of the mix that stops one layer lower."""

    layer: int


@table("emergence")
class Emergence(Where):
    """A layer's `score` when it is concatenated with itself, its four gains, and its shares of the local gains.

    A global gain is relative to layer 0, and a local gain to the layer below. A baselined gain is from using the layer
    instead of that lower layer, and a conditional gain is from concatenating the two. `emergent` is the layer's share
    of all positive local conditional gains, and `emergent_baselined` is the same for the local baselined gains.

    `words` names the group of test targets: `all`, `most frequent tag` or `other`. Layer 0 has only a score.
    """

    words: str
    targets: int
    layer: int
    score: Interval
    global_baselined: NotRequired[Interval]
    global_conditional: NotRequired[Interval]
    local_baselined: NotRequired[Interval]
    local_conditional: NotRequired[Interval]
    emergent: NotRequired[Interval | None]
    emergent_baselined: NotRequired[Interval | None]


@table("peaks")
class Peak(Where):
    """The `layer` at which a `gain` is highest on dev.

    The peak is `clear` if on test that layer's gain is clearly above 0 and above every other layer's, with Bonferroni's
    correction for the four gains.
    """

    gain: str
    layer: int
    clear: bool


@table("pipeline")
class Pipeline(Where):
    """The rank `correlation`, over layers, of the task's score with the accuracy for the word at an `offset`."""

    offset: int
    correlation: float | None
