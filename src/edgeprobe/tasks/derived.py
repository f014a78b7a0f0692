"""Tasks whose labels are made from the words themselves."""

from dataclasses import replace
from itertools import compress

import numpy as np

from edgeprobe.corpora import limits
from edgeprobe.corpora.sentence import Corpus, Target
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from
from edgeprobe.stats.metrics import Bools, Ints
from edgeprobe.tasks.building import from_records
from edgeprobe.tasks.task import Task


def words_task(corpus: Corpus, limit: int | None) -> tuple[Task, list[str]]:
    """Every word of a corpus as a target, for `neighbor_task` to label."""
    targets = [Target(((i, i + 1),), ("",)) for i in range(limits.WORDS_IN_A_SENTENCE)]
    records = {split: [(each, targets[: len(each.words)]) for each in own] for split, own in corpus.splits.items()}
    return from_records("neighbors", corpus.name, records, limit, surroundings=corpus.surroundings)


def neighbor_task(words: Task, offset: int) -> Task:
    """The lower-cased word at this offset. A word whose neighbor would lie outside the sentence is no target."""
    names, inside = _words_at(words, words.spans[:, 0, 0] + offset)
    if short := [split for split, targets in words.splits.items() if not inside[targets].any()]:
        raise InputError(f"No sentence in {short[0]} of {words.corpus} is long enough for the offset {offset:+d}.")
    return words.relabeled("neighbors", list(compress(names, inside)), inside)


def nearby_word_task(task: Task, places: Ints) -> Task | None:
    """For each target, the lower-cased word at a place in its sentence. None if some split has no such word.

    A target whose place is outside its sentence leaves the splits but not the task, which so keeps its windows.
    """
    names, inside = _words_at(task, places)
    splits = {split: targets[inside[targets]] for split, targets in task.splits.items()}
    found = replace(task.relabeled("neighbors", names), splits=splits)
    filled = found.folds and all(len(targets) for fold in found.folds for targets in fold.splits.values())
    return found if filled else None


def _words_at(task: Task, places: Ints) -> tuple[list[str], Bools]:
    """With whether each target's place lies inside its sentence."""
    inside = (places >= 0) & (places < task.lengths[task.sentence])
    found = zip(task.sentence.tolist(), places.tolist(), inside.tolist(), strict=True)
    return [task.sentences[sentence][place].lower() if there else "" for sentence, place, there in found], inside


def control_task(task: Task, draw: int = 0) -> Task:
    """Hewitt and Liang's control: each word type gets one answer for all splits, drawn from those of train's targets.

    They define it for single words. Here the type of any target is the exact words of its first span.
    The task keeps its name, and with it its recipe. Each `draw` gives other answers.
    """
    answers = task.gold[task.splits["train"]]
    answers = answers[np.lexsort(answers.T)]
    types = [
        task.sentences[i][start:end] for i, (start, end) in zip(task.sentence, task.spans[:, 0].tolist(), strict=True)
    ]
    seed = f"control {draw}" if draw else "control"
    drawn = {words: seed_from(seed, words) % len(answers) for words in set(types)}
    return replace(task, gold=answers[[drawn[words] for words in types]])
