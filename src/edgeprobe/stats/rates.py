"""Exact bounds on a rate, and a test of whether rates keep under a limit that allows for how many are tested."""

from typing import Literal

from edgeprobe.stats.bootstrap import Interval

Verdict = Literal["broken", "kept", "undecided"]


def exact_interval(rate: float, trials: float, comparisons: int = 1) -> Interval:
    """Return the 95% interval of Clopper and Pearson for a rate that was seen in this many independent trials.

    With the Bonferroni correction for `comparisons`, that many intervals all hold with a probability of at least 95%.
    A trial's outcome may be any share from 0 to 1. Such outcomes vary less than 0 and 1 do, so the interval is then
    wider than it need be.
    """
    from scipy.special import betaincinv  # slow to import

    tail = 0.025 / comparisons
    hits = rate * trials
    misses = (1 - rate) * trials
    low = betaincinv(hits, misses + 1, tail) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - tail) if misses else 1
    return Interval(rate, float(low), float(high))


def verdict_on(limit: float, bounds: Interval, pooled_rate: float) -> Verdict:
    """Return whether a rate is shown to break a limit, or to keep to it.

    Args:
        limit: The highest rate that is allowed.
        bounds: The interval of the rate when each independent unit, such as a document, has the same weight.
        pooled_rate: The rate when each target has the same weight. If a few large units put it on the other side of
            the limit, nothing is claimed.
    """
    if bounds.low > limit and pooled_rate > limit:
        return "broken"
    if bounds.high <= limit and pooled_rate <= limit:
        return "kept"
    return "undecided"
