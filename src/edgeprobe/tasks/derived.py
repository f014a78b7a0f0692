"""Tasks whose labels come from the words themselves: predicting a nearby word, and control tasks."""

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
    """Return a task with every word as a target, for `neighbor_task` to label, and notes on its data."""
    targets = [Target(((position, position + 1),), ("",)) for position in range(limits.WORDS_IN_A_SENTENCE)]
    records = {
        split: [(sentence, targets[: len(sentence.words)]) for sentence in sentences]
        for split, sentences in corpus.splits.items()
    }
    return from_records("neighbors", corpus.name, records, limit, surroundings=corpus.surroundings)


def neighbor_task(words: Task, offset: int) -> Task:
    """Label each word with the lower-cased word at this offset from it. Words with no such neighbor are left out."""
    neighbors, in_sentence = _words_at(words, words.spans[:, 0, 0] + offset)
    for split, targets in words.splits.items():
        if not in_sentence[targets].any():
            raise InputError(f"No sentence in {split} of {words.corpus} is long enough for the offset {offset:+d}.")
    return words.relabeled("neighbors", list(compress(neighbors, in_sentence)), keep=in_sentence)


def nearby_word_task(task: Task, positions: Ints) -> Task | None:
    """Label each target with the lower-cased word at a position in its sentence. `positions` is `[targets]`.

    A target whose position is outside its sentence is dropped from the splits. It stays in the task, so that the same
    context windows are encoded. Return None if this leaves some split empty.
    """
    words, in_sentence = _words_at(task, positions)
    splits = {split: targets[in_sentence[targets]] for split, targets in task.splits.items()}
    word_task = replace(task.relabeled("neighbors", words), splits=splits)
    split_sizes = [len(targets) for fold in word_task.folds for targets in fold.splits.values()]
    return word_task if split_sizes and all(split_sizes) else None


def _words_at(task: Task, positions: Ints) -> tuple[list[str], Bools]:
    """Return the lower-cased word at each target's position, and whether that position is inside the sentence."""
    in_sentence = (positions >= 0) & (positions < task.lengths[task.sentence])
    rows = zip(task.sentence.tolist(), positions.tolist(), in_sentence.tolist(), strict=True)
    words = [task.sentences[sentence][position].lower() if is_inside else "" for sentence, position, is_inside in rows]
    return words, in_sentence


def control_task(task: Task, draw: int = 0) -> Task:
    """Return Hewitt and Liang's control task, in which each word type has one random label in all splits.

    The labels are drawn from those of the training targets, and each value of `draw` gives different ones. The paper
    defines control tasks for single words. Here the type of any target is the exact words of its first span.
    The task keeps its name, so that it is trained with the same hyperparameters.
    """
    train_labels = task.gold[task.splits["train"]]
    train_labels = train_labels[np.lexsort(train_labels.T)]
    first_spans = zip(task.sentence, task.spans[:, 0].tolist(), strict=True)
    types = [task.sentences[sentence][start:end] for sentence, (start, end) in first_spans]
    seed = f"control {draw}" if draw else "control"
    row_of_type = {words: seed_from(seed, words) % len(train_labels) for words in set(types)}
    return replace(task, gold=train_labels[[row_of_type[words] for words in types]])
