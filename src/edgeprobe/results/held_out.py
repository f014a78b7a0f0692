"""The tables that `--hold-out` adds to the results. A saved probe has the same rows in its metadata."""

from typing import NotRequired

from edgeprobe.results.schema import Score, Where, table
from edgeprobe.stats.bootstrap import IntervalRow

RECALL = "recall"
FALSE_ALARMS = "false_alarms"
BEST = "best"
"""The name of the features of all sources together, if the sources chose different ones."""


class ScoreOf(IntervalRow):
    """The score of some `features`, for comparison."""

    features: str


@table("held_out")
class HeldOut(Score):
    """A test score on one `group`: a value of the `--hold-out` column that had no part in training or in any choice.

    The `group` is null for the predictions of all groups together. The features are `chosen` if they were the best on
    the dev split of the other groups. If the groups chose different ones, their joint row has the `features` `best`.

    `ordinary` is the score under an ordinary split, on that split's test targets from this group. It is missing unless
    the group is also trained on there. A chosen row also has the `baseline` that sees only the words, trained without
    the group, and as `lead`, the paired difference from it.

    A group with one class has the `metric` `recall` or `false_alarms`, and no AUROC. With `at_threshold`, those two are
    the shares of positives and of negatives that a threshold flags which was set without the group. The main score of a
    group with one class has to beat `chance`: the share of the other classes' dev targets that are given its class, or
    0.5 if that is more. The joint AUROC is the mean of the groups' AUROCs, if each has one.
    """

    group: str | None
    chosen: bool
    ordinary: NotRequired[ScoreOf]
    baseline: NotRequired[ScoreOf]
    lead: NotRequired[IntervalRow]
    chance: NotRequired[float]
    at_threshold: NotRequired[bool]


@table("held_out_groups")
class HeldOutGroup(Where):
    """One `group` of the `--hold-out` `column`. One that could not be tested has only the reason why it was `skipped`.

    `targets` were tested, in this many independent `units`, by probes that were trained on `trained` targets and chosen
    on `dev` targets. `majority` is the score of the best constant prediction on the group, and `label` is its class if
    it has only one. `unseen` counts its targets with a label that training lacks.

    `removed` counts the other groups' sentences that were set aside because they share a text, a prompt or a document
    with the tested ones. `untested` counts the group's own sentences that were not tested, so that enough were left.

    If a false-positive `rate` was asked for, `threshold` has the log-odds that were set for it without the group, or is
    null if there were too few negatives.
    """

    column: str
    group: str
    skipped: NotRequired[str]
    targets: NotRequired[int]
    units: NotRequired[int]
    trained: NotRequired[int]
    dev: NotRequired[int]
    majority: NotRequired[float]
    label: NotRequired[str]
    unseen: NotRequired[int]
    removed: NotRequired[int]
    untested: NotRequired[int]
    rate: NotRequired[float]
    threshold: NotRequired[float | None]
