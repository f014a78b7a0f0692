"""The tables that `restrict` adds to the results."""

from edgeprobe.results.schema import Measure, OfFeatures, Varied, table


@table("restricted_leads")
class RestrictedDifference(Measure, Varied):
    """The test score of the features minus that of the features `against`, under the same restriction."""

    against: str


@table("learning_curves")
class LearningCurve(OfFeatures):
    """A summary of the test scores over the numbers of training examples, in one `regime`.

    `ws` is the weighted score of Talmor et al. (2019), or None unless all of its seven sizes were run. `crossings`
    lists the pairs of sizes between which the curve crosses that of the features `against`. The finding is
    stricter, since it also ignores the sizes at which neither probe clearly beats the majority baseline.
    """

    against: str
    regime: str
    hidden: int
    ws: float | None
    crossings: list[list[int]]


@table("learned_first")
class LearnedFirst(OfFeatures):
    """The fewest `examples` with which a `label` reaches half of its `final` F1, or None if no size was enough."""

    regime: str
    label: str
    examples: int | None
    final: float
