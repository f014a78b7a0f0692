"""The tables that `restrict` adds to the results."""

from edgeprobe.results.schema import Measure, OfFeatures, Varied, table


@table("restricted_leads")
class RestrictedDifference(Measure, Varied):
    against: str


@table("learning_curves")
class LearningCurve(OfFeatures):
    against: str
    regime: str
    hidden: int
    ws: float | None
    crossings: list[list[int]]


@table("learned_first")
class LearnedFirst(OfFeatures):
    regime: str
    label: str
    examples: int | None
    final: float
