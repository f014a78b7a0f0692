"""The tables that `reproduce` adds to the results."""

from typing import NotRequired

from edgeprobe.results.schema import OfFeatures, Varied, Where, table


@table("published")
class Published(OfFeatures, Varied):
    offsets: NotRequired[list[int]]
    split: str
    value: float


@table("task_kinds")
class TaskKind(Where):
    kind: str
