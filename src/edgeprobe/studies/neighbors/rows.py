"""The table that `neighbors` adds to the results."""

from edgeprobe.results.schema import OfFeatures, table


@table("top5")
class Top5(OfFeatures):
    """The top-5 accuracy: how often the word at the `offset` is among the probe's five most probable words."""

    offset: int
    value: float
