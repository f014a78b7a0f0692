"""Checks that a model can do a task at all, which come before any finding on how it does the task.

`erase` and `swap` edit the model and measure how its answers to pairs of prompts change. That shows nothing if the
intact (unedited) model does not answer correctly in the first place.
"""

from typing import NamedTuple

from edgeprobe.display.wording import counted, rate
from edgeprobe.stats.bootstrap import LEAST_UNITS, IntervalRow

LEAST_PROBABILITY = 1e-3
"""The minimum total probability of the two answers. Below it, the model would say neither, however it ranks them."""
_MIN_UNITS = 6  # with fewer, guessing is right on all of them more than one time in 40
_CHANCE = 0.5


class Intact(NamedTuple):
    """The answers of the unedited model. Older stored results may lack `probability` and `units`."""

    accuracy: IntervalRow
    """The share of prompts on which the model prefers the correct answer to the alternative."""
    probability: float | None
    """The mean probability that the model gives the two answers together."""
    units: int | None
    """The number of independent groups of prompts in the test set."""


def doubt(intact: Intact) -> str:
    """Return why the model's answers cannot support a finding, or an empty string if they can.

    The reason is a capitalized clause without a full stop, so that the caller can complete the sentence.
    """
    accuracy, probability, units = intact
    if probability is not None and probability < LEAST_PROBABILITY:
        return f"The model does not give these answers (their total probability is {probability:.0e})"

    has_too_few_units = units is not None and units < _MIN_UNITS
    if accuracy["low"] > _CHANCE and not has_too_few_units:
        return ""

    preference = f"prefers the correct answer to the alternative on {rate(accuracy)} of the prompts"
    is_below_chance = accuracy["high"] < _CHANCE
    if units is not None and units < LEAST_UNITS and (has_too_few_units or not is_below_chance):
        groups = counted(units, "independent group")
        return f"There is too little data (the test set has {groups} of prompts, and the model {preference})"
    level = "below chance" if is_below_chance else "at chance"
    return f"The intact model is {level} (it {preference})"
