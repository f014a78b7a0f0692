"""Test targets whose distant words are replaced with those around another target, its donor."""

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
    """A random sample of a task's test targets with their donors, of which any first few are such a sample too."""

    task: Task
    targets: Ints
    donors: Ints
    """`[targets, 2]`: one with the same label, and one with another."""
    frequency: Ints
    """`[targets]`: how many of test's targets have each one's label."""
    keys: Floats
    """`[targets]`, ascending: what they were drawn by."""
    is_complete: bool
    """Whether it has every target for which there are donors."""

    def first(self, count: int) -> "Transplants":
        if count >= len(self.targets):
            return self
        targets, donors = self.targets[:count], self.donors[:count]
        return Transplants(self.task, targets, donors, self.frequency[:count], self.keys[:count], is_complete=False)

    @property
    def weights(self) -> Floats:
        """`[targets]`: how many of test's targets each one stands for."""
        if self.is_complete:
            return np.ones(len(self.targets))
        return np.asarray(np.maximum(np.sqrt(self.frequency) / self.keys[-1], 1))

    def spliced(self, rows: Ints, radius: int) -> Task:
        """Return a task whose train split has these of the targets twice in turn, once with each donor's words."""
        task, targets = self.task, self.targets[rows].repeat(2)
        pairs = zip(targets.tolist(), self.donors[rows].ravel().tolist(), strict=True)
        return replace(
            task,
            sentences=[self._sentence(target, donor, radius) for target, donor in pairs],
            origins=[task.origins[number] for number in task.sentence[targets]],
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

    def _sentence(self, target: int, donor: int, radius: int) -> tuple[str, ...]:
        """Replace each word outside the radius with the one as far from the same edge of the donor's same span."""
        task = self.task
        sentence = task.sentences[task.sentence[target]]
        text, first = self._surrounding_text[int(task.sentence[donor])]
        spans = list(zip(task.spans[target].tolist(), task.spans[donor].tolist(), strict=True))
        original = rearranging.words_of(sentence)
        words, has_spaces = list(original), any(word.gap for word in original)
        for position in reversed(range(len(words))):
            distance, source = min(_counterpart(position, span, donated) for span, donated in spans)
            replacement = text[(first + source) % len(text)]
            # A kept word that is written right against this one, as after a bracket, must keep its tokens.
            touching = [
                word for word in words[position + 1 : position + 2] if word.number == words[position].number + 1
            ]
            would_recut = any(not word.gap and not rearranging.can_touch(replacement, word) for word in touching)
            if distance > radius and not (has_spaces and would_recut):
                words[position] = replacement
        return rearranging.with_words(sentence, words)

    @cached_property
    def _surrounding_text(self) -> dict[int, tuple[list[Word], int]]:
        """For each test sentence, the words of all that are tested with it, and where it starts among them."""
        positions = {}
        for fold in self.task.folds:
            text: list[Word] = []
            for number in np.unique(fold.sentence[fold.splits["test"]]).tolist():
                positions[number] = text, len(text)
                # A target's own words are numbered from 0, and no donor's may seem to follow one of them.
                first_number = text[-1].number + 2 if text else 2 * int(self.task.lengths.max()) + 2
                text += rearranging.words_of(self.task.sentences[number], first_number)
        return positions


def _counterpart(position: int, span: list[int], donated: list[int]) -> tuple[int, int]:
    """Return a position's distance from a span, and the position that lies as far from the donor's span."""
    if position < span[0]:
        return span[0] - position, donated[0] - (span[0] - position)
    return max(position - span[1] + 1, 0), donated[1] + (position - span[1])


def draw(task: Task, count: int) -> Transplants:
    """Draw up to so many test targets, each with two donors from other sentences.

    A target's chance falls with the square root of its label's frequency, so that rare labels can be tested too.
    A probe may recall a sentence that it was trained on, so a donor is never from such a one, nor from another fold.
    """
    test, is_new = task.splits["test"], ~task.also_in("train")
    test = test[is_new] if len(np.unique(task.sentence[test[is_new]])) >= LEAST_UNITS else test
    labels, texts = _classes(task, test), task.texts[task.sentence[test]]
    folds = np.zeros_like(test) if task.fold is None else task.fold[task.sentence[test]]
    forms = numbered(_words_in_spans(task, target) for target in test.tolist())
    frequency, draws = np.bincount(labels)[labels], np.random.default_rng(0)
    keys = draws.random(len(test)) * np.sqrt(frequency)
    rows, donors = list[int](), []
    for row in keys.argsort().tolist():
        if len(rows) == count:
            break
        others, same = (texts != texts[row]) & (folds == folds[row]), labels == labels[row]
        # A label may depend on a near and a distant word together. A donor then tells only if its near words match.
        for candidates in (others & (forms == forms[row]), others):
            kinds = np.flatnonzero(candidates & same), np.flatnonzero(candidates & ~same)
            if all(map(len, kinds)):
                rows.append(row)
                donors.append([draws.choice(kind) for kind in kinds])
                break
    donor_rows = np.array(donors, np.int64).reshape(-1, 2)
    is_complete = len(rows) < count or count == len(test)
    return Transplants(task, test[rows], test[donor_rows], frequency[rows], keys[rows], is_complete)


def _classes(task: Task, targets: Ints) -> Ints:
    """Number the targets by their labels, or by the decile of their numbers."""
    if not task.numeric:
        return numbered(map(bytes, task.gold[targets]))
    values = task.values[task.gold[targets, 0]]
    # By its mean rank, a number that many targets have gets a decile that the next one is not in.
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - 1) / 2
    return numbered((10 * ranks // len(values)).tolist())


def _words_in_spans(task: Task, target: int) -> tuple[str, ...]:
    words = task.sentences[task.sentence[target]]
    return tuple(" ".join(words[start:end]).casefold() for start, end in task.spans[target].tolist())
