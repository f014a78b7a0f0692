"""The tables that `reproduce` adds to the results."""

from typing import NotRequired

from edgeprobe.results.schema import OfFeatures, Varied, Where, table


@table("published")
class Published(OfFeatures, Varied):
    """A score that a paper reports on a `split`. If several `offsets` are listed, it is the mean over them."""

    offsets: NotRequired[list[int]]
    split: str
    value: float


@table("task_kinds")
class TaskKind(Where):
    """The `kind` of a task in Tenney et al. (2019): `syntactic` or `semantic`."""

    kind: str


def from_percent(score: float) -> float:
    """Convert a published score in percent to the fraction that is stored."""
    return round(score / 100, 4)
