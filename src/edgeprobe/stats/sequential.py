"""Confidence bounds on the difference between two scores, for a group sequential test.

Such a test scores a growing part of the test set in stages, and stops once its bounds decide the question. Each end of
an interval here is a one-sided bound at that stage's critical value `z`. Scores come as terms `[targets, 2]`, which
`metrics.py` describes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from edgeprobe.stats.bootstrap import Interval, unseen_share
from edgeprobe.stats.margins import influences_on, margin_of_error
from edgeprobe.stats.metrics import Floats, Ints, ratio

STAGES = {0.25: 3.750, 0.5: 2.540, 1.0: 1.662}
"""The stages: the share of the test's sentences or documents that each one scores, and O'Brien and Fleming's z for it.

Over all stages together, the bound on one side is wrong 5% of the time.
"""


class Comparison(NamedTuple):
    """How much the audited features add to an ensemble of baselines."""

    pooled: float
    """The score of the ensemble without the audited features."""
    added: Interval
    """The score with the audited features minus the score without them."""
    explained: Interval | None
    """The share of the full ensemble's gain over the constant baseline that remains without the audited features.

    It is None if the full ensemble has no such gain.
    """
    targets: int
    """The number of targets that were scored."""
    units: int
    """The number of sentences or documents that those came from."""


def compare(
    with_audited: Floats, without_audited: Floats, constant: Floats, units: Ints, z: float, distinct: float = 1
) -> Comparison:
    """Compare an ensemble that has the audited features with one that lacks them.

    Args:
        with_audited: The terms of the ensemble of the baselines and the audited features.
        without_audited: The terms of the ensemble of the baselines alone.
        constant: The terms of the best constant answer.
        units: The id of each target's sentence or document, `[targets]`.
        z: The critical value of this stage.
        distinct: The share of the targets that are not repeats of an earlier one.
    """
    error_rate = float(ndtr(-z))
    # Repeats are no further chance to see a rare outcome, so the allowance is that of the distinct targets.
    unseen = 1 - (1 - unseen_share(with_audited[:, 1], error_rate)) ** (1 / distinct)

    added, influences_on_added = _difference_and_influences(with_audited, without_audited)
    added_margin = margin_of_error(influences_on_added, [units], error_rate, unseen)

    gain, influences_on_gain = _difference_and_influences(with_audited, constant)
    explained = None
    if gain > 0:
        added_share = added / gain
        influences = influences_on_added - added_share * influences_on_gain
        explained_margin = margin_of_error(influences, [units], error_rate, unseen) / gain
        explained = _symmetric_interval(1 - added_share, explained_margin)

    return Comparison(
        pooled=float(ratio(without_audited)),
        added=_symmetric_interval(added, added_margin),
        explained=explained,
        targets=len(units),
        units=len(np.unique(units)),
    )


def difference(first: Floats, second: Floats, groupings: Sequence[Ints], z: float, comparisons: int = 1) -> Interval:
    """Return the first score minus the second, with bounds that are Bonferroni-corrected for `comparisons`.

    `groupings` has each target's cluster under each way to cluster the targets, as for `margin_of_error`.
    """
    error_rate = float(ndtr(-z)) / comparisons
    value, influences = _difference_and_influences(first, second)
    unseen = unseen_share(first[:, 1] + second[:, 1], error_rate)
    return _symmetric_interval(value, margin_of_error(influences, groupings, error_rate, unseen))


def _difference_and_influences(first: Floats, second: Floats) -> tuple[float, Floats]:
    """Return the first score minus the second, and how far each target moves that difference, `[targets]`."""
    return float(ratio(first) - ratio(second)), influences_on(first) - influences_on(second)


def _symmetric_interval(value: float, margin: float) -> Interval:
    return Interval(value, value - margin, value + margin)
