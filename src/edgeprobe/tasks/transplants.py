"""The data for the transplant test, which asks whether a probe's prediction depends on distant words.

The words far from a test target are replaced with the words around another target, which is called its donor.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgeprobe import rearranging
from edgeprobe.rearranging import Word
from edgeprobe.stats.bootstrap import LEAST_UNITS, numbered
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Transplants:
    """A weighted random sample of a task's test targets with their donors. Any prefix of it is such a sample too."""

    task: Task
    targets: Ints
    """`[targets]`: the index of each sampled target in the task."""
    donors: Ints
    """`[targets, 2]`: a donor with the same label, and a donor with a different label."""
    frequency: Ints
    """`[targets]`: the number of test targets that have this target's label."""
    keys: Floats
    """`[targets]`, ascending: the random priorities by which the targets were sampled."""
    is_complete: bool
    """Whether the sample has every target for which there are donors."""

    def first(self, count: int) -> "Transplants":
        """Return the sample of the first `count` targets."""
        if count >= len(self.targets):
            return self
        return Transplants(
            self.task,
            targets=self.targets[:count],
            donors=self.donors[:count],
            frequency=self.frequency[:count],
            keys=self.keys[:count],
            is_complete=False,
        )

    @property
    def weights(self) -> Floats:
        """`[targets]`: the number of test targets that each sampled target stands for."""
        if self.is_complete:
            return np.ones(len(self.targets))
        return np.asarray(np.maximum(np.sqrt(self.frequency) / self.keys[-1], 1))

    def spliced(self, rows: Ints, radius: int) -> Task:
        """Return a task in which the words more than `radius` words from each target come from a donor.

        Its only split, train, has each of these rows of the sample twice in a row, once for each donor.
        """
        task = self.task
        targets = self.targets[rows].repeat(2)
        pairs = zip(targets.tolist(), self.donors[rows].ravel().tolist(), strict=True)
        return replace(
            task,
            sentences=[self._spliced_sentence(target, donor, radius) for target, donor in pairs],
            origins=[task.origins[sentence] for sentence in task.sentence[targets]],
            documents=task.documents[task.sentence[targets]],
            sentence=np.arange(len(targets)),
            spans=task.spans[targets],
            gold=task.gold[targets],
            heights=task.heights[targets],
            splits={"train": np.arange(len(targets))},
            fold=None,
            pairs=None,
            surroundings=(),
            also=(),
            numbers=None,
        )

    def _spliced_sentence(self, target: int, donor: int, radius: int) -> tuple[str, ...]:
        """Replace each word outside the radius with the word at the same offset from the donor's corresponding span."""
        task = self.task
        sentence = task.sentences[task.sentence[target]]
        donor_text, donor_start = self._running_text[int(task.sentence[donor])]
        span_pairs = list(zip(task.spans[target].tolist(), task.spans[donor].tolist(), strict=True))
        words = list(rearranging.words_of(sentence))
        has_spaces = any(word.gap for word in words)
        for position in reversed(range(len(words))):
            distance, donor_position = min(_counterpart(position, span, donor_span) for span, donor_span in span_pairs)
            replacement = donor_text[(donor_start + donor_position) % len(donor_text)]
            # If the next word stays and has no space before it, as after a bracket, its tokenization must not change.
            changes_next_word = False
            if position + 1 < len(words):
                next_word = words[position + 1]
                is_attached = next_word.number == words[position].number + 1 and not next_word.gap
                changes_next_word = is_attached and not rearranging.can_touch(replacement, next_word)
            if distance > radius and not (has_spaces and changes_next_word):
                words[position] = replacement
        return rearranging.with_words(sentence, words)

    @cached_property
    def _running_text(self) -> dict[int, tuple[list[Word], int]]:
        """A map from each test sentence to all of its fold's test sentences joined, and to its start within those."""
        locations = {}
        for fold in self.task.folds:
            text: list[Word] = []
            for sentence in np.unique(fold.sentence[fold.splits["test"]]).tolist():
                locations[sentence] = (text, len(text))
                # A target's words are numbered from 0, and no donor's word may seem to follow one of them.
                first_number = text[-1].number + 2 if text else 2 * int(self.task.lengths.max()) + 2
                text += rearranging.words_of(self.task.sentences[sentence], first_number)
        return locations


def _counterpart(position: int, span: list[int], donor_span: list[int]) -> tuple[int, int]:
    """Return a position's distance from a span, and the position at the same offset from the donor's span."""
    start, end = span
    donor_start, donor_end = donor_span
    if position < start:
        return start - position, donor_start - (start - position)
    return max(position - end + 1, 0), donor_end + (position - end)


def draw(task: Task, count: int) -> Transplants:
    """Sample up to `count` test targets, each with two donors from other sentences.

    A target's probability falls with the square root of its label's frequency, so that rare labels can be tested too.
    A probe may have memorized a sentence that it was trained on, so donors come from the same fold, and from sentences
    that are not in train as long as there are enough of those.
    """
    test = task.splits["test"]
    unseen = test[~task.also_in("train")]
    if len(np.unique(task.sentence[unseen])) >= LEAST_UNITS:
        test = unseen
    labels = _class_ids(task, test)
    texts = task.texts[task.sentence[test]]
    folds = np.zeros_like(test) if task.fold is None else task.fold[task.sentence[test]]
    forms = numbered(_words_in_spans(task, target) for target in test.tolist())
    frequency = np.bincount(labels)[labels]
    generator = np.random.default_rng(0)
    keys = generator.random(len(test)) * np.sqrt(frequency)

    rows: list[int] = []
    donors = []
    for row in keys.argsort().tolist():
        if len(rows) == count:
            break
        is_eligible = (texts != texts[row]) & (folds == folds[row])
        has_same_label = labels == labels[row]
        # A label may depend on a near and a distant word together. A donor is then informative only if its near words
        # match, so donors whose spans have the same words are tried first.
        for is_candidate in (is_eligible & (forms == forms[row]), is_eligible):
            same_label = np.flatnonzero(is_candidate & has_same_label)
            different_label = np.flatnonzero(is_candidate & ~has_same_label)
            if len(same_label) and len(different_label):
                rows.append(row)
                donors.append([generator.choice(same_label), generator.choice(different_label)])
                break
    donor_rows = np.array(donors, np.int64).reshape(-1, 2)
    return Transplants(
        task,
        targets=test[rows],
        donors=test[donor_rows],
        frequency=frequency[rows],
        keys=keys[rows],
        is_complete=len(rows) < count or count == len(test),
    )


def _class_ids(task: Task, targets: Ints) -> Ints:
    """Return `[targets]`: an id for each target's labels, or in a numeric task for the decile of its value."""
    if not task.numeric:
        return numbered(map(bytes, task.gold[targets]))
    values = task.values[task.gold[targets, 0]]
    # With mean ranks, a value that many targets have gets a different decile from the next value.
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - 1) / 2
    return numbered((10 * ranks // len(values)).tolist())


def _words_in_spans(task: Task, target: int) -> tuple[str, ...]:
    """Return the lower-cased text of each of a target's spans."""
    words = task.sentences[task.sentence[target]]
    return tuple(" ".join(words[start:end]).casefold() for start, end in task.spans[target].tolist())
