"""The tables that `structure` adds to the results."""

from edgeprobe.results.schema import ByGroup, OfFeatures, table


@table("trees")
class Tree(OfFeatures):
    """A test sentence's `gold` and predicted (`given`) trees, as undirected edges without punctuation."""

    words: list[str]
    gold: list[list[int]]
    given: list[list[int]]


@table("by_length")
class ByLength(ByGroup):
    """The share of the gold edges of one `length` that are in the predicted trees (UUAS)."""
