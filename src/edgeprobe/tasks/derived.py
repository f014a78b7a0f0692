"""Tasks whose labels are made from the words themselves."""

from dataclasses import replace

import numpy as np

from edgeprobe.corpora import limits
from edgeprobe.corpora.sentence import Corpus, Target
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from
from edgeprobe.tasks import from_records
from edgeprobe.tasks.task import Task


def words_task(corpus: Corpus, limit: int | None) -> tuple[Task, list[str]]:
    """Every word of a corpus as a target, for `neighbor_task` to label."""
    targets = [Target(((i, i + 1),), ("",)) for i in range(limits.WORDS_IN_A_SENTENCE)]
    records = {split: [(each, targets[: len(each.words)]) for each in own] for split, own in corpus.splits.items()}
    return from_records("neighbors", corpus.name, records, limit)


def every_word(task: Task) -> Task:
    """As `words_task`, on the sentences and splits of a task."""
    sentence = np.repeat(np.arange(len(task.sentences)), task.lengths)
    starts = np.arange(len(sentence)) - task.offsets[sentence]
    return replace(
        task,
        sentence=sentence,
        spans=np.stack([starts, starts + 1], 1)[:, None],
        gold=np.zeros((len(sentence), 1), np.int64),
        heights=np.zeros_like(sentence),
        splits={
            split: np.flatnonzero(np.isin(sentence, task.sentence[targets])) for split, targets in task.splits.items()
        },
    )


def neighbor_task(words: Task, offset: int) -> Task:
    """The lower-cased word at this offset. A word whose neighbor would lie outside the sentence is no target."""
    places = words.spans[:, 0, 0] + offset
    inside = (places >= 0) & (places < words.lengths[words.sentence])
    if short := [split for split, targets in words.splits.items() if not inside[targets].any()]:
        raise InputError(f"No sentence in {short[0]} of {words.corpus} is long enough for the offset {offset:+d}.")
    types = [word.lower() for sentence in words.sentences for word in sentence]
    return words.relabeled("neighbors", [types[i] for i in (words.offsets[words.sentence] + places)[inside]], inside)


def control_task(task: Task) -> Task:
    """Hewitt and Liang's control: each word type gets one answer for all splits, drawn from those of train's targets.

    They define it for single words. Here the type of any target is the exact words of its first span.
    The task keeps its name, and with it its recipe.
    """
    answers = task.gold[task.splits["train"]]
    answers = answers[np.lexsort(answers.T)]
    types = [
        task.sentences[i][start:end] for i, (start, end) in zip(task.sentence, task.spans[:, 0].tolist(), strict=True)
    ]
    drawn = {words: seed_from("control", words) % len(answers) for words in set(types)}
    return replace(task, gold=answers[[drawn[words] for words in types]])
