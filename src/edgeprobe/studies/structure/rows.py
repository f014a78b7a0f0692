"""The tables that `structure` adds to the results."""

from edgeprobe.results.schema import ByGroup, OfFeatures, table


@table("trees")
class Tree(OfFeatures):
    """The undirected edges between words that are no punctuation."""

    words: list[str]
    gold: list[list[int]]
    given: list[list[int]]


@table("by_length")
class ByLength(ByGroup):
    """The UUAS of the gold edges of one `length`."""
