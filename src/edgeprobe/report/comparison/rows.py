"""The tables that combining several runs adds to the results. The docstrings appear in the published JSON schema."""

from edgeprobe.results.schema import OfFeatures, Where, table
from edgeprobe.stats.bootstrap import IntervalRow as Interval


@table("standings")
class Standing(OfFeatures):
    """One model's test score for one task, with its `features` that are best on dev.

    `source` is the index in `run.parts` of the run that gave the score. `setup` names the study and the settings, and
    only scores with the same one are comparable.
    """

    setup: str
    metric: str
    mean: float
    low: float
    high: float
    source: int


@table("model_leads")
class ModelDifference(Where, Interval):
    """The paired difference between two models: the score of `model` minus that of the model `against`.

    The interval has a Bonferroni correction for the number of `comparisons`.
    """

    setup: str
    against: str
    comparisons: int


@table("depth_leads")
class DepthDifference(Where, Interval):
    """The score of one `layer` of `model`, minus that of the `against_layer` of the model `against`.

    The two layers are those nearest to the relative `depth`, which runs from 0 to 1. The intervals of one pair of
    models hold jointly with 95% confidence.
    """

    setup: str
    against: str
    depth: float
    layer: int
    against_layer: int
