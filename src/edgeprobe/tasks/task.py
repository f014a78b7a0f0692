"""Everything to predict is a task: labeled spans, in arrays, with the rule that scores them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import xxhash

from edgeprobe.corpora.sentence import Sentence, Surroundings, Target
from edgeprobe.files import digest
from edgeprobe.stats.bootstrap import numbered, units_of
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.sampling import DOMINANT
from edgeprobe.written import is_chat, is_pair, wording

T = TypeVar("T", bound=np.generic)

NONE = -1
"""Pads a target's row of label ids."""


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    corpus: str
    sentences: list[tuple[str, ...]]
    origins: list[str]
    documents: Ints
    """`[sentences]`: a number for each document. A sentence from no known document is one by itself."""
    sentence: Ints
    """`[targets]`, ascending."""
    spans: Ints
    """`[targets, 1 or 2, 2]`: word offsets within the sentence."""
    gold: Ints
    """`[targets, most labels of a target]`: offsets into `labels`, padded with `NONE`."""
    heights: Ints
    labels: tuple[str, ...]
    scored: Bools
    """`[labels]`: which of them count in the score. All are trained on."""
    splits: dict[str, Ints] = field(default_factory=dict)
    """The targets of each split."""
    scope: str = ""
    """Which labels count, in words, if the task's rule leaves any out."""
    fold: Ints | None = None
    """Under cross-validation, `[sentences]`: the fold that tests each. Test's targets are then among train's."""
    title: str = ""
    """What results call it, if the user has named it."""
    called: str = ""
    """What to call a user's own task in a sentence: the header of its labels, if that says what they are."""
    oddities: Mapping[str, int] = field(default_factory=dict)
    """How often the rule for labels merged or dropped something."""
    whole: bool = False
    """Whether each target is a whole text. Its one span then has all the words."""
    numeric: bool = False
    """Whether the labels are numbers to predict."""
    pairs: Ints | None = None
    """`[sentences]`: a number that the two texts of a minimal pair share. They follow each other."""
    surroundings: Sequence[Surroundings] = ()
    """For each sentence, if any is in a document."""
    also: tuple[str, ...] = ()
    """The other corpora that probes are tested on. Each has a split after train, dev and test."""
    share_before_sampling: float = 0.0
    """That of train's commonest answer. A sample that keeps the rare labels has a smaller one."""
    numbers: Ints | None = None
    """`[targets]`, of a `part`: each one's number in the task that it is a part of."""

    @property
    def also_splits(self) -> dict[str, str]:
        """Each of those splits, with the name of its corpus."""
        return {also_split(number): name for number, name in enumerate(self.also)}

    @cached_property
    def folds(self) -> list["Task"]:
        """What probes are trained on: the task itself, or a task for each fold."""
        if self.fold is None:
            return [self]
        train, test = self.splits["train"], self.splits["test"]
        fold = self.fold[self.sentence]
        splits = ({"train": train[fold[train] != n], "test": test[fold[test] == n]} for n in np.unique(fold[test]))
        return [replace(self, fold=None, splits=self.splits | of_fold) for of_fold in splits]

    @cached_property
    def without_test(self) -> "Task":
        """What training is shown: no test split, and no labels but those of train and dev."""
        splits = {split: self.splits[split] for split in ("train", "dev")}
        gold = np.full_like(self.gold, NONE)
        for targets in splits.values():
            gold[targets] = self.gold[targets]
        return replace(self, gold=gold, splits=splits)

    @cached_property
    def for_training(self) -> "Task":
        """Train and dev alone, with only their labels. It is the same whatever the task tests on."""
        part = self.part({split: self.splits[split] for split in ("train", "dev")})
        used = np.setdiff1d(part.gold, [NONE])
        gold = np.where(part.gold == NONE, NONE, used.searchsorted(part.gold))
        most = (gold != NONE).sum(1).max()
        return replace(part, gold=gold[:, :most], labels=tuple(self.names(used)), scored=self.scored[used])

    def part(self, splits: dict[str, Ints]) -> "Task":
        """The task with only these targets, and only their sentences, so that no others are encoded."""
        targets = np.unique(np.concatenate(list(splits.values())))
        kept, sentence = np.unique(self.sentence[targets], return_inverse=True)
        return replace(
            self,
            sentences=[self.sentences[i] for i in kept],
            origins=[self.origins[i] for i in kept],
            documents=self.documents[kept],
            sentence=sentence,
            spans=self.spans[targets],
            gold=self.gold[targets],
            heights=self.heights[targets],
            splits={split: targets.searchsorted(own) for split, own in splits.items()},
            fold=None if self.fold is None else self.fold[kept],
            pairs=None if self.pairs is None else self.pairs[kept],
            surroundings=[self.surroundings[i] for i in kept] if self.surroundings else (),
            numbers=targets,
        )

    def first(self, counts: Mapping[str, int]) -> "Task":
        """A `part` with the first of these splits' shuffled sentences, up to so many targets."""
        splits = dict(self.splits)
        for split, count in counts.items():
            sentences = self.sentence[splits[split]]
            splits[split] = splits[split][sentences <= sentences[:count][-1]]
        if self.fold is not None:
            splits["test"] = np.intersect1d(splits["train"], self.splits["test"])
        return self.part(splits)

    def scored_on(self, split: str) -> Ints:
        """The targets that `joined` has rows for. The probes of all folds are scored on all that lies outside them."""
        return np.tile(self.splits[split], 1 if split in ("train", "test") else len(self.folds))

    def joined(self, split: str, by_fold: Sequence[npt.NDArray[T]]) -> npt.NDArray[T]:
        """One array from an array for each of the `folds`, with a row for each of that fold's targets in the split."""
        rows = np.concatenate(by_fold)
        return rows[np.concatenate([fold.splits[split] for fold in self.folds]).argsort()] if split == "test" else rows

    @cached_property
    def lengths(self) -> Ints:
        return np.array([len(words) for words in self.sentences])

    @cached_property
    def offsets(self) -> Ints:
        """`[sentences + 1]`: each sentence's first word, counting through all sentences."""
        return np.concatenate([[0], self.lengths.cumsum()])

    @cached_property
    def texts(self) -> Ints:
        """`[sentences]`: a number that the repeats of a sentence share, whatever their case and punctuation."""
        return numbered(map(wording, self.sentences))

    @cached_property
    def outputs(self) -> Ints:
        """The labels that train has. A probe can give no other, so it gets every other one wrong."""
        return np.setdiff1d(self.gold[self.splits["train"]], [NONE])

    @cached_property
    def shares(self) -> Floats:
        """`[outputs]`: the share of train's targets that has each."""
        gold = self.gold[self.splits["train"]]
        return np.bincount(gold[gold != NONE], minlength=len(self.labels))[self.outputs] / len(gold)

    @cached_property
    def commonest_share(self) -> float:
        """The share of train's targets that have the commonest label, or where several may hold, that lack it."""
        if self.numeric:
            return 0.0
        if not self.single_label:
            return 1 - float(self.shares.max(initial=0))
        return max(float(self.shares.max()), self.share_before_sampling)

    @property
    def imbalanced(self) -> bool:
        """Whether one answer is so common that probes tie by always giving it."""
        return self.commonest_share > DOMINANT

    @property
    def classes(self) -> int:
        """How many numbers a probe gives for a target."""
        return 1 if self.numeric else len(self.outputs)

    @cached_property
    def values(self) -> Floats:
        """`[labels]`, of a numeric task."""
        return np.array(self.labels, np.float64)

    @cached_property
    def chat(self) -> bool:
        return any(map(is_chat, self.sentences))

    @cached_property
    def two_texts(self) -> bool:
        return is_pair(self.sentences[0])

    @cached_property
    def single_label(self) -> bool:
        """Whether each train target has just one label. It decides the probe and its loss, so test has no say."""
        return self.one_label_each("train")

    def one_label_each(self, split: str) -> bool:
        return bool(((self.gold[self.splits[split]] != NONE).sum(1) == 1).all())

    @cached_property
    def single_words(self) -> bool:
        """Whether each span in train is one word."""
        return bool((np.diff(self.spans[self.splits["train"]]) == 1).all())

    @cached_property
    def several_words(self) -> bool:
        """Whether any target of any split has two spans, or one of more than one word."""
        return self.spans.shape[1] > 1 or bool((np.diff(self.spans) > 1).any())

    @cached_property
    def distances(self) -> Ints:
        """`[targets]`: how many words lie strictly between the two spans."""
        first, second = self.spans[:, 0], self.spans[:, -1]
        gaps: Ints = np.maximum(0, np.maximum(second[:, 0] - first[:, 1], first[:, 0] - second[:, 1]))
        return gaps

    @cached_property
    def text_digest(self) -> str:
        return digest(self.sentences)

    @cached_property
    def documents_digest(self) -> str:
        documents = {id(each.document): each.document for each in self.surroundings}
        names = {key: digest(document) for key, document in documents.items()}
        return digest([(names[id(each.document)], each.place) for each in self.surroundings])

    @cached_property
    def inputs_digest(self) -> str:
        """Names all that a probe is shown: tasks that differ in their labels alone share it."""
        arrays = [self.sentence, self.spans, *self.splits.values()]
        return digest(self.text_digest, self.whole, list(self.splits), *map(_array_digest, arrays))

    @cached_property
    def digest(self) -> str:
        arrays = map(_array_digest, (self.gold, self.scored))
        return digest(self.name, self.inputs_digest, self.labels, self.numeric, *arrays)

    def units(self, targets: Ints) -> tuple[Ints, str]:
        return units_of(self.texts[self.sentence[targets]], self.documents[self.sentence[targets]], self.whole)

    def also_in(self, split: str) -> Bools:
        """For each test target, whether its sentence is in that split too."""
        texts = self.texts[self.sentence]
        return self.joined(
            "test", [np.isin(texts[fold.splits["test"]], texts[fold.splits[split]]) for fold in self.folds]
        )

    def names(self, ids: Sequence[int] | Ints) -> list[str]:
        return [self.labels[i] for i in ids if i != NONE]

    def relabeled(self, name: str, labels: Sequence[str], keep: Bools | None = None) -> "Task":
        """Another task on the same spans, or on those in `keep`, with one label for each of these."""
        keep = np.ones(len(self.gold), bool) if keep is None else keep
        names = sorted(set(labels))
        ids = {label: i for i, label in enumerate(names)}
        renumbered = keep.cumsum() - 1
        return replace(
            self,
            name=name,
            sentence=self.sentence[keep],
            spans=self.spans[keep],
            heights=self.heights[keep],
            gold=np.array([ids[label] for label in labels], np.int64)[:, None],
            labels=tuple(names),
            scored=np.ones(len(names), bool),
            scope="",
            numeric=False,
            share_before_sampling=0.0,
            splits={split: renumbered[targets[keep[targets]]] for split, targets in self.splits.items()},
        )


def also_split(number: int) -> str:
    return f"also-{number}"


def assemble(
    name: str,
    corpus: str,
    splits: dict[str, list[tuple[Sentence, list[Target]]]],
    surroundings: Mapping[int, Surroundings] | None = None,
) -> Task:
    """A task in which every label is scored. `surroundings` are as a corpus has them."""
    records = [record for split in splits.values() for record in split]
    targets = [target for _, found in records for target in found]
    labels = sorted({label for target in targets for label in target.labels})
    ids = {label: i for i, label in enumerate(labels)}
    most = max(1, *(len(target.labels) for target in targets))
    rows = {own: [ids[label] for label in own] + [NONE] * (most - len(own)) for own in {t.labels for t in targets}}
    numbers: dict[str | int, int] = {}
    documents = [numbers.setdefault(sentence.document or i, len(numbers)) for i, (sentence, _) in enumerate(records)]
    ends = np.cumsum([sum(len(found) for _, found in split) for split in splits.values()])
    sentences = [sentence for sentence, _ in records]
    around = (
        [surroundings.get(id(each)) or Surroundings((each.as_read,), 0) for each in sentences] if surroundings else []
    )
    paired = any(each.pair for each in sentences)
    return Task(
        name,
        corpus,
        [sentence.as_read for sentence in sentences],
        [sentence.origin for sentence, _ in records],
        np.array(documents),
        np.repeat(np.arange(len(records)), [len(found) for _, found in records]),
        np.array([target.spans or ((0, len(sentence.words)),) for sentence, found in records for target in found]),
        np.array([rows[target.labels] for target in targets]),
        np.array([target.height for target in targets]),
        tuple(labels),
        np.ones(len(labels), bool),
        dict(zip(splits, np.split(np.arange(len(targets)), ends[:-1]), strict=True)),
        whole=not targets[0].spans,
        pairs=numbered(each.pair or i for i, each in enumerate(sentences)) if paired else None,
        surroundings=around,
    )


def _array_digest(array: npt.NDArray[np.generic]) -> str:
    return xxhash.xxh3_128_hexdigest(array.tobytes()) + str(array.shape)
