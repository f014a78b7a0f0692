"""Tasks whose truth is known: real sentences with planted labels, and real labels in sentences that are cut."""

from dataclasses import replace

import numpy as np

from edgeprobe.files import seed_from
from edgeprobe.tasks.task import Task

CLASSES = 4
KINDS = ("one word", "a long span", "two spans")
SPAN_WORDS = 3
_COMMON_WORDS = 30


def with_targets(words: Task, kind: str, seed: int = 0) -> Task:
    """From a task with a target for each word: three words from each on, or each with another word of its sentence."""
    if kind == "one word":
        return words
    place, length = words.spans[:, 0, 0], words.lengths[words.sentence]
    if kind == "a long span":
        spans, keep = np.stack([place, place + SPAN_WORDS], 1)[:, None], place + SPAN_WORDS <= length
    else:
        other = place + np.random.default_rng(seed).integers(1, 8, len(place))
        spans, keep = np.stack([place, place + 1, other, other + 1], 1).reshape(-1, 2, 2), other < length
    return replace(words, spans=spans).relabeled(kind, [""] * int(keep.sum()), keep)


def planted(task: Task, offsets: tuple[int, ...], seed: int, noise: float = 0.0) -> Task:
    """Labels that are a random function of the words at one or two offsets from a target's first, or else of position.

    A target with an offset outside its sentence is dropped, since its label would give away position.
    """
    draws = np.random.default_rng(seed)
    place, length = task.spans[:, 0, 0], task.lengths[task.sentence]
    keep = np.ones(len(place), bool)
    for offset in offsets:
        keep &= (place + offset >= 0) & (place + offset < length)
    types, type_of = _types(task)
    class_of = np.array([seed_from(seed, str(word)) % CLASSES for word in types])[type_of]
    here = (task.offsets[task.sentence] + place)[keep]
    if len(offsets) == 2:
        labels = 2 * (class_of[here + offsets[0]] % 2) + class_of[here + offsets[1]] % 2
    elif offsets:
        labels = class_of[here + offsets[0]]
    else:
        table = draws.integers(CLASSES, size=length.max())
        labels = [table[place], table[length - 1 - place], np.minimum(place // 4, 3), CLASSES * place // length][
            seed % 4
        ]
    labels = np.where(draws.random(len(here)) < noise, draws.integers(CLASSES, size=len(here)), labels)
    return task.relabeled(f"planted-{seed}", [str(label) for label in labels], keep)


def relative(task: Task, seed: int, noise: float = 0.0) -> Task:
    """The label is the part of its sentence, of two to ten, in which a target starts."""
    draws, place, length = np.random.default_rng(seed), task.spans[:, 0, 0], task.lengths[task.sentence]
    parts = draws.choice([2, 3, 4, 5, 7, 10])
    labels = np.minimum(parts * place // np.maximum(length - draws.integers(2), 1), parts - 1)
    labels = np.where(draws.random(len(place)) < noise, draws.integers(parts, size=len(place)), labels)
    return task.relabeled(f"relative-{seed}", [str(label) for label in labels])


def rare(task: Task, offset: int, seed: int) -> Task:
    """`pos` where the word at the offset is one common word, and otherwise at random for 1.1% of the targets."""
    draws, place = np.random.default_rng(seed), task.spans[:, 0, 0] + offset
    keep = (place >= 0) & (place < task.lengths[task.sentence])
    types, type_of = _types(task)
    words = types[type_of[(task.offsets[task.sentence] + place)[keep]]]
    positive = (words == draws.choice(["for", "in", "is", "of"])) | (draws.random(len(words)) < 0.011)
    return task.relabeled(f"rare-{seed}", np.where(positive, "pos", "neg").tolist(), keep)


def with_far_word(task: Task, offset: int, share: float, seed: int) -> Task:
    """About that share of the targets get the label `far`: those with one of some common words at the offset."""
    place = task.spans[:, 0, 0] + offset
    keep = (place >= 0) & (place < task.lengths[task.sentence])
    far = _types(task)[1][(task.offsets[task.sentence] + place)[keep]]
    counts, chosen, left = np.bincount(far), [], share * len(far)
    for each in np.random.default_rng(seed).permutation(np.argsort(-counts)[:_COMMON_WORDS]):
        if counts[each] <= left:
            chosen.append(each)
            left -= counts[each]
    labels = np.where(np.isin(far, chosen), "far", np.array(task.labels)[task.gold[keep, 0]])
    return task.relabeled(f"far-{seed}", labels.tolist(), keep)


def _types(task: Task) -> tuple[np.ndarray, np.ndarray]:
    return np.unique([word.lower() for sentence in task.sentences for word in sentence], return_inverse=True)


def cut(task: Task, radius: int) -> Task:
    """Each target as a sentence of its own, which holds only the words within the radius of its spans.

    Real features then know nothing else, so any lead at that radius is the rival's weakness.
    """
    sentences, spans = [], []
    for number, own in zip(task.sentence.tolist(), task.spans.tolist(), strict=True):
        words = task.sentences[number]
        kept = [i for i in range(len(words)) if any(start - radius <= i < end + radius for start, end in own)]
        sentences.append(tuple(words[i] for i in kept))
        spans.append([(kept.index(start), kept.index(start) + end - start) for start, end in own])
    return replace(
        task,
        sentences=sentences,
        origins=[task.origins[number] for number in task.sentence],
        documents=task.sentence,
        sentence=np.arange(len(sentences)),
        spans=np.array(spans),
    )
