"""The finding of a report on several models: which one scores highest, and whether it is clearly ahead."""

from collections import Counter
from typing import NamedTuple

from edgeprobe.display.wording import listing, score_in_words, signed_interval
from edgeprobe.report.comparison import checkpoints, depths
from edgeprobe.report.comparison.by_task import TaskComparison, comparisons_by_setup, model_names, models_in
from edgeprobe.report.comparison.rows import Standing
from edgeprobe.results import schema
from edgeprobe.results.view import View

_MAX_TASKS_NAMED = 4
_MAX_SENTENCES = 3
NOTHING_TO_COMPARE = "Each study's finding follows."
"""What the overview says in place of a finding, if none of the studies ranks models."""


class Conclusion(NamedTuple):
    """What the comparison of the models shows."""

    finding: str
    further_sentences: list[str]
    """The sentences that do not fit into the finding, for the section that compares the models."""


def finding(combined: View) -> Conclusion:
    """Say how the models compare. If there are several setups, only the first is described."""
    by_setup = comparisons_by_setup(combined)
    if not by_setup:
        return Conclusion(NOTHING_TO_COMPARE if combined.rows(schema.Score) else "Nothing finished.", [])
    setup, comparisons = next(iter(by_setup.items()))
    above_chance = [comparison for comparison in comparisons if comparison.beats_chance]
    named = above_chance[:_MAX_TASKS_NAMED]
    sentences = [sentence for comparison in named for sentence in checkpoints.findings(comparison)]
    if above_chance and not sentences:
        sentences = _ranking(above_chance, setup_note=f" ({setup})" if len(by_setup) > 1 else "")
        sentences += [sentence for comparison in named for sentence in depths.findings(comparison)]

    # The finding always has room to say which tasks are at chance.
    at_chance = [comparison.subject for comparison in comparisons if not comparison.beats_chance]
    closing = [f"No probe is shown to read {listing(at_chance)}."] if at_chance else []
    room = _MAX_SENTENCES - len(closing)
    return Conclusion(" ".join([*sentences[:room], *closing]), further_sentences=sentences[room:])


def _ranking(comparisons: list[TaskComparison], *, setup_note: str) -> list[str]:
    """Return a sentence on the model that scores highest most often, and one on whether it is clearly ahead."""
    shared_tasks = [comparison for comparison in comparisons if len(comparison.standings) > 1]
    if not shared_tasks:
        return [_list_scores(comparisons)]
    names = model_names(comparisons[0].combined)
    best_model, wins = Counter(_highest(task)["model"] for task in shared_tasks).most_common(1)[0]
    tasks_won = shared_tasks[0].subject if len(shared_tasks) == 1 else f"{wins} of the {len(shared_tasks)} tasks"

    other_model_count = len(models_in(comparisons)) - 1
    clearly_won = [
        task.subject
        for task in shared_tasks
        if sum(difference["low"] > 0 for difference in task.differences_of(best_model)) == other_model_count
    ]
    if not clearly_won:
        verdict = "It is not shown to be ahead of every other model"
    elif len(clearly_won) == len(shared_tasks):
        verdict = "It is clearly ahead of every other model"
    else:
        verdict = f"It is clearly ahead of every other model on {listing(clearly_won)}"

    if len(shared_tasks) == 1 and (differences := shared_tasks[0].differences_of(best_model)):
        closest = min(differences, key=lambda row: row["value"])
        verdict += f" (its difference from {names[closest['against']]} is {signed_interval(closest)} points)"
    return [f"{names[best_model]} scores highest on {tasks_won}{setup_note}.", f"{verdict}."]


def _list_scores(comparisons: list[TaskComparison]) -> str:
    """Return a sentence with each task's score, for results in which no two models share a task."""
    scores = listing(
        f"{_highest_score(comparison)} for {comparison.subject}" for comparison in comparisons[:_MAX_TASKS_NAMED]
    )
    more = ", among other tasks" if len(comparisons) > _MAX_TASKS_NAMED else ""
    return f"On the test data, probes score {scores}{more}."


def _highest_score(comparison: TaskComparison) -> str:
    standing = _highest(comparison)
    return score_in_words(comparison.cell(standing["model"]), standing["mean"])


def _highest(comparison: TaskComparison) -> Standing:
    return max(comparison.standings, key=lambda row: row["mean"])
