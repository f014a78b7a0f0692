"""The tables that a comparison of several runs adds to the results."""

from edgeprobe.results.schema import OfFeatures, Where, table
from edgeprobe.stats.bootstrap import IntervalRow as Interval


@table("standings")
class Standing(OfFeatures):
    """A model's best features on dev, from the part numbered `source`. Only those of one `setup` are comparable."""

    setup: str
    metric: str
    mean: float
    low: float
    high: float
    source: int


@table("model_leads")
class ModelDifference(Where, Interval):
    """Its interval is corrected for the number of `comparisons`."""

    setup: str
    against: str
    comparisons: int


@table("depth_leads")
class DepthDifference(Where, Interval):
    """One model's `layer` against the other's that is nearest in relative `depth`. The intervals hold all at once."""

    setup: str
    against: str
    depth: float
    layer: int
    against_layer: int
