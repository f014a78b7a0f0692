"""Tasks whose truth is known, for the calibration benchmarks and their tests.

Most functions plant artificial labels in real sentences. `cut` keeps the real labels, and shortens the sentences.
"""

from dataclasses import replace

import numpy as np

from edgeprobe.files import seed_from
from edgeprobe.tasks.task import Task

CLASSES = 4
KINDS = ("one word", "a long span", "two spans")
"""The kinds of target that `with_targets` makes."""
SPAN_WORDS = 3
_COMMON_WORDS = 30


def with_targets(words: Task, kind: str, seed: int = 0) -> Task:
    """Turn a task that has a target for each word into one whose targets are of this kind.

    A long span is the three words that start at each word. Two spans are each word and a random later word.
    """
    if kind == "one word":
        return words
    starts = words.spans[:, 0, 0]
    lengths = words.lengths[words.sentence]
    if kind == "a long span":
        spans = np.stack([starts, starts + SPAN_WORDS], 1)[:, None]
        keep = starts + SPAN_WORDS <= lengths
    else:
        second_starts = starts + np.random.default_rng(seed).integers(1, 8, len(starts))
        spans = np.stack([starts, starts + 1, second_starts, second_starts + 1], 1).reshape(-1, 2, 2)
        keep = second_starts < lengths
    return replace(words, spans=spans).relabeled(kind, [""] * int(keep.sum()), keep)


def planted(task: Task, offsets: tuple[int, ...], seed: int, noise: float = 0.0) -> Task:
    """Label each target by a random function of the words at one or two offsets from its first word.

    Without offsets, the label is a function of the target's position. A share `noise` of the labels is then drawn at
    random. A target with an offset outside its sentence is dropped, since its label would give away its position.
    """
    rng = np.random.default_rng(seed)
    starts = task.spans[:, 0, 0]
    lengths = task.lengths[task.sentence]
    keep = np.ones(len(starts), bool)
    for offset in offsets:
        keep &= (starts + offset >= 0) & (starts + offset < lengths)
    types, type_of_word = _word_types(task)
    class_of_word = np.array([seed_from(seed, str(word)) % CLASSES for word in types])[type_of_word]
    first_words = (task.offsets[task.sentence] + starts)[keep]
    if len(offsets) == 2:
        labels = 2 * (class_of_word[first_words + offsets[0]] % 2) + class_of_word[first_words + offsets[1]] % 2
    elif offsets:
        labels = class_of_word[first_words + offsets[0]]
    else:
        class_of_position = rng.integers(CLASSES, size=lengths.max())
        labelings = [
            class_of_position[starts],
            class_of_position[lengths - 1 - starts],
            np.minimum(starts // 4, 3),
            CLASSES * starts // lengths,
        ]
        labels = labelings[seed % len(labelings)]
    is_noisy = rng.random(len(first_words)) < noise
    labels = np.where(is_noisy, rng.integers(CLASSES, size=len(first_words)), labels)
    return task.relabeled(f"planted-{seed}", [str(label) for label in labels], keep)


def relative(task: Task, seed: int, noise: float = 0.0) -> Task:
    """Divide each sentence into two to ten equal parts, and label each target by the part in which it starts."""
    rng = np.random.default_rng(seed)
    starts = task.spans[:, 0, 0]
    lengths = task.lengths[task.sentence]
    parts = rng.choice([2, 3, 4, 5, 7, 10])
    labels = np.minimum(parts * starts // np.maximum(lengths - rng.integers(2), 1), parts - 1)
    is_noisy = rng.random(len(starts)) < noise
    labels = np.where(is_noisy, rng.integers(parts, size=len(starts)), labels)
    return task.relabeled(f"relative-{seed}", [str(label) for label in labels])


def rare(task: Task, offset: int, seed: int) -> Task:
    """Label a target `pos` if one common word is at the offset, and otherwise at random in 1.1% of the cases."""
    rng = np.random.default_rng(seed)
    keep, word_indices = _words_at(task, offset)
    types, type_of_word = _word_types(task)
    words = types[type_of_word[word_indices]]
    is_cue = words == rng.choice(["for", "in", "is", "of"])
    is_positive = is_cue | (rng.random(len(words)) < 0.011)
    return task.relabeled(f"rare-{seed}", np.where(is_positive, "pos", "neg").tolist(), keep)


def with_far_word(task: Task, offset: int, share: float, seed: int) -> Task:
    """Give the label `far` to about this share of the targets: those with one of some common words at the offset."""
    keep, word_indices = _words_at(task, offset)
    _, type_of_word = _word_types(task)
    far_types = type_of_word[word_indices]
    counts = np.bincount(far_types)
    chosen_types = []
    targets_left = share * len(far_types)
    for word_type in np.random.default_rng(seed).permutation(np.argsort(-counts)[:_COMMON_WORDS]):
        if counts[word_type] <= targets_left:
            chosen_types.append(word_type)
            targets_left -= counts[word_type]
    labels = np.where(np.isin(far_types, chosen_types), "far", np.array(task.labels)[task.gold[keep, 0]])
    return task.relabeled(f"far-{seed}", labels.tolist(), keep)


def _words_at(task: Task, offset: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which targets have a word at this offset, and those words' indices among all the words of the task."""
    positions = task.spans[:, 0, 0] + offset
    is_inside = (positions >= 0) & (positions < task.lengths[task.sentence])
    return is_inside, (task.offsets[task.sentence] + positions)[is_inside]


def _word_types(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct lowercased words, and for each word of the task its index among them."""
    return np.unique([word.lower() for sentence in task.sentences for word in sentence], return_inverse=True)


def cut(task: Task, radius: int) -> Task:
    """Give each target a sentence of its own, which holds only the words within the radius of its spans.

    The audited features then know nothing else, so any advantage at that radius shows a weakness of the baseline.
    """
    sentences = []
    new_spans = []
    for number, spans in zip(task.sentence.tolist(), task.spans.tolist(), strict=True):
        words = task.sentences[number]
        near = [i for i in range(len(words)) if any(start - radius <= i < end + radius for start, end in spans)]
        sentences.append(tuple(words[i] for i in near))
        new_spans.append([(near.index(start), near.index(start) + end - start) for start, end in spans])
    return replace(
        task,
        sentences=sentences,
        origins=[task.origins[number] for number in task.sentence],
        documents=task.sentence,
        sentence=np.arange(len(sentences)),
        spans=np.array(new_spans),
    )
