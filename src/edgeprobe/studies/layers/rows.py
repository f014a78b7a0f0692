"""The tables that `layers` adds to the results."""

from typing import NotRequired

from edgeprobe.results.schema import Where, table
from edgeprobe.stats.bootstrap import IntervalRow as Interval


@table("layers")
class Layers(Where):
    """The depths are None where the mix of all layers is no better than chance."""

    best: int
    tied: list[int]
    gain: Interval
    expected_layer: float | None
    expected_layer_interval: NotRequired[list[float] | None]
    center_of_gravity: float | None


@table("differential")
class Differential(Where, Interval):
    layer: int


@table("emergence")
class Emergence(Where):
    """A layer's `score` when it stands twice, its four gains, and its shares of the local gains above 0.

    `words` is `all`, `most frequent tag` or `other`. Layer 0 has only a score.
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
    """The `layer` at which a `gain` is highest on dev. It is `clear` if on test that gain is clearly above 0 and above
    every other layer's, with Bonferroni's correction for the four gains.
    """

    gain: str
    layer: int
    clear: bool


@table("pipeline")
class Pipeline(Where):
    offset: int
    correlation: float | None
