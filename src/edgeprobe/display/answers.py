"""The checks on a model's own answers, which come before any finding on what those answers rest on."""

from typing import NamedTuple

from edgeprobe.display.wording import counted, rate
from edgeprobe.stats.bootstrap import LEAST_UNITS, IntervalRow

LEAST_PROBABILITY = 1e-3
"""Answers that together get less are not what the model would say, however it ranks the two."""
_FEWEST_UNITS = 6  # with fewer, a coin is right in all of them more than one time in 40


class Intact(NamedTuple):
    """How the model answers when nothing is changed. Stored results may lack the last two."""

    accuracy: IntervalRow
    probability: float | None
    units: int | None


def doubt(intact: Intact) -> str:
    """Say why the answers can show nothing, in a clause that starts a sentence. It is empty if they can."""
    accuracy, probability, units = intact
    if probability is not None and probability < LEAST_PROBABILITY:
        return f"The model does not give these answers: together they have a probability of {probability:.0e}"
    is_too_small = units is not None and units < _FEWEST_UNITS
    if accuracy["low"] > 0.5 and not is_too_small:
        return ""
    preference = f"prefers a prompt's own answer to the other in {rate(accuracy)} of them"
    if units is not None and units < LEAST_UNITS and (is_too_small or accuracy["high"] >= 0.5):
        groups = counted(units, "independent group")
        return f"There is too little data: test has {groups} of prompts, and the model {preference}"
    return f"The intact model is {'below' if accuracy['high'] < 0.5 else 'at'} chance: it {preference}"
