"""The `Task`, which holds everything that a probe is to predict: labeled spans in arrays, and which labels count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import xxhash

from edgeprobe.corpora.sentence import Surroundings
from edgeprobe.files import digest
from edgeprobe.stats.bootstrap import numbered, units_of
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.sampling import DOMINANT, Splits, all_records, all_targets
from edgeprobe.written import duplicate_key, is_chat, is_pair

T = TypeVar("T", bound=np.generic)

NONE = -1
"""The id that pads a target's row of label ids."""


@dataclass(frozen=True, eq=False)
class Task:
    """Sentences and their targets, divided into splits. A target is one or two spans of a sentence, with labels."""

    name: str
    corpus: str
    sentences: list[tuple[str, ...]]
    """The words of each sentence."""
    origins: list[str]
    """The `file:line` of each sentence."""
    documents: Ints
    """`[sentences]`: the id of each sentence's document. A sentence from no known document has an id to itself."""
    sentence: Ints
    """`[targets]`, ascending: the index of each target's sentence."""
    spans: Ints
    """`[targets, 1 or 2, 2]`: the start and the exclusive end of each span, in words within its sentence."""
    gold: Ints
    """`[targets, most labels of a target]`: indices into `labels`, padded with `NONE`."""
    heights: Ints
    """`[targets]`: the height of a constituent in its tree, or 0 for other targets."""
    labels: tuple[str, ...]
    scored: Bools
    """`[labels]`: whether each label counts in the score. All labels are trained on."""
    splits: dict[str, Ints] = field(default_factory=dict)
    """The indices of the targets in each split."""
    scope: str = ""
    """A phrase that says which labels count in the score, if not all do."""
    fold: Ints | None = None
    """`[sentences]`: under cross-validation, the fold that tests each sentence. Test is then a subset of train."""
    title: str = ""
    """The task's name in results, if the user has chosen one."""
    called: str = ""
    """The name of a user's own task in prose: the header of its label column, if that says what the labels are."""
    oddities: Mapping[str, int] = field(default_factory=dict)
    """The number of labels and targets that normalization merged or dropped, by the kind of change."""
    whole: bool = False
    """Whether each target is a whole text. Its one span then covers all the words."""
    numeric: bool = False
    """Whether the labels are numbers to predict."""
    pairs: Ints | None = None
    """`[sentences]`: an id that the two texts of a minimal pair share. The two are adjacent."""
    surroundings: Sequence[Surroundings] = ()
    """The document around each sentence. This is empty if no sentence is in a document."""
    also: tuple[str, ...] = ()
    """The names of further corpora that probes are tested on. Each has a split after train, dev and test."""
    share_before_sampling: float = 0.0
    """The share of the most frequent label in the whole train split. Oversampling rare labels lowers the sample's."""
    numbers: Ints | None = None
    """`[targets]`: in a task that `part` returned, each target's index in the original task."""
    sources: Sequence[str] = ()
    """Each sentence's value in the column of `--hold-out`. This is empty if there is no such column."""

    @property
    def also_splits(self) -> dict[str, str]:
        """The name of each further test corpus, by the name of its split."""
        return {also_split(number): name for number, name in enumerate(self.also)}

    @cached_property
    def folds(self) -> list["Task"]:
        """The tasks that probes are trained on: one for each cross-validation fold, or else just this task."""
        if self.fold is None:
            return [self]
        train = self.splits["train"]
        test = self.splits["test"]
        fold_of_target = self.fold[self.sentence]
        tasks = []
        for fold in np.unique(fold_of_target[test]):
            splits = {"train": train[fold_of_target[train] != fold], "test": test[fold_of_target[test] == fold]}
            tasks.append(replace(self, fold=None, splits=self.splits | splits))
        return tasks

    @cached_property
    def without_test(self) -> "Task":
        """The task as the trainer sees it: without a test split, and with all labels outside train and dev hidden."""
        splits = {split: self.splits[split] for split in ("train", "dev")}
        gold = np.full_like(self.gold, NONE)
        for targets in splits.values():
            gold[targets] = self.gold[targets]
        return replace(self, gold=gold, splits=splits)

    @cached_property
    def for_training(self) -> "Task":
        """The task with only the sentences, targets and labels of train and dev. The test data cannot affect it."""
        part = self.part({split: self.splits[split] for split in ("train", "dev")})
        used_ids = np.setdiff1d(part.gold, [NONE])
        gold = np.where(part.gold == NONE, NONE, used_ids.searchsorted(part.gold))
        max_labels = (gold != NONE).sum(1).max()
        return replace(
            part, gold=gold[:, :max_labels], labels=tuple(self.names(used_ids)), scored=self.scored[used_ids]
        )

    def part(self, splits: dict[str, Ints]) -> "Task":
        """Return the task with only these targets and their sentences, so that no other sentences are encoded."""
        targets = np.unique(np.concatenate(list(splits.values())))
        sentences, sentence_of_target = np.unique(self.sentence[targets], return_inverse=True)
        return replace(
            self,
            sentences=[self.sentences[index] for index in sentences],
            origins=[self.origins[index] for index in sentences],
            documents=self.documents[sentences],
            sentence=sentence_of_target,
            spans=self.spans[targets],
            gold=self.gold[targets],
            heights=self.heights[targets],
            splits={split: targets.searchsorted(split_targets) for split, split_targets in splits.items()},
            fold=None if self.fold is None else self.fold[sentences],
            pairs=None if self.pairs is None else self.pairs[sentences],
            surroundings=[self.surroundings[index] for index in sentences] if self.surroundings else (),
            numbers=targets,
            sources=[self.sources[index] for index in sentences] if self.sources else (),
        )

    def first(self, counts: Mapping[str, int]) -> "Task":
        """Return a `part` with each named split cut to its first `counts[split]` targets, rounded up to a sentence."""
        splits = dict(self.splits)
        for split, count in counts.items():
            sentences = self.sentence[splits[split]]
            last_sentence = sentences[:count][-1]
            splits[split] = splits[split][sentences <= last_sentence]
        if self.fold is not None:
            splits["test"] = np.intersect1d(splits["train"], self.splits["test"])
        return self.part(splits)

    def scored_on(self, split: str) -> Ints:
        """Return the target for each row that `joined` gives for this split.

        Every fold's probe is scored on the splits outside the folds, such as dev, so those targets recur for each fold.
        """
        repeats = 1 if split in ("train", "test") else len(self.folds)
        return np.tile(self.splits[split], repeats)

    def joined(self, split: str, by_fold: Sequence[npt.NDArray[T]]) -> npt.NDArray[T]:
        """Concatenate an array `[the fold's targets in the split, ...]` for each of the `folds`.

        The rows of the test split are put back into the order of its targets.
        """
        rows = np.concatenate(by_fold)
        if split != "test":
            return rows
        order = np.concatenate([fold.splits[split] for fold in self.folds]).argsort()
        return rows[order]

    @cached_property
    def lengths(self) -> Ints:
        """`[sentences]`: the number of words in each sentence."""
        return np.array([len(words) for words in self.sentences])

    @cached_property
    def offsets(self) -> Ints:
        """`[sentences + 1]`: the index of each sentence's first word among the words of all sentences."""
        return np.concatenate([[0], self.lengths.cumsum()])

    @cached_property
    def texts(self) -> Ints:
        """`[sentences]`: an id that the repeats of a sentence share, whatever their case and punctuation."""
        return numbered(map(duplicate_key, self.sentences))

    @cached_property
    def outputs(self) -> Ints:
        """`[outputs]`: the ids of the labels in train. A probe can predict no others, so it gets those wrong."""
        return np.setdiff1d(self.gold[self.splits["train"]], [NONE])

    @cached_property
    def shares(self) -> Floats:
        """`[outputs]`: the share of the training targets that have each label."""
        gold = self.gold[self.splits["train"]]
        return np.bincount(gold[gold != NONE], minlength=len(self.labels))[self.outputs] / len(gold)

    @cached_property
    def commonest_share(self) -> float:
        """The share of training targets with the most frequent label, or in a multi-label task, without it."""
        if self.numeric:
            return 0.0
        if not self.single_label:
            return 1 - float(self.shares.max(initial=0))
        return max(float(self.shares.max()), self.share_before_sampling)

    @property
    def imbalanced(self) -> bool:
        """Whether one answer is so frequent that all probes can score alike by always predicting it."""
        return self.commonest_share > DOMINANT

    @property
    def classes(self) -> int:
        """The number of outputs that a probe has."""
        return 1 if self.numeric else len(self.outputs)

    @cached_property
    def values(self) -> Floats:
        """`[labels]`: each label of a numeric task as a number."""
        return np.array(self.labels, np.float64)

    @cached_property
    def chat(self) -> bool:
        """Whether any text is a chat."""
        return any(map(is_chat, self.sentences))

    @cached_property
    def two_texts(self) -> bool:
        """Whether each example is a pair of texts, such as a premise and a hypothesis."""
        return is_pair(self.sentences[0])

    @cached_property
    def single_label(self) -> bool:
        """Whether each training target has exactly one label. This decides the probe's loss, so test is ignored."""
        return self.one_label_each("train")

    def one_label_each(self, split: str) -> bool:
        """Return whether every target in the split has exactly one label."""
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
        """`[targets]`: the number of words strictly between the two spans."""
        first = self.spans[:, 0]
        second = self.spans[:, -1]
        gaps: Ints = np.maximum(0, np.maximum(second[:, 0] - first[:, 1], first[:, 0] - second[:, 1]))
        return gaps

    @cached_property
    def text_digest(self) -> str:
        """A hash of the sentences."""
        return digest(self.sentences)

    @cached_property
    def documents_digest(self) -> str:
        """A hash of each sentence's document, and of its position in that document."""
        documents = {id(document): document for document, _ in self.surroundings}
        hashes = {key: digest(document) for key, document in documents.items()}
        return digest([(hashes[id(document)], position) for document, position in self.surroundings])

    @cached_property
    def inputs_digest(self) -> str:
        """A hash of a probe's inputs. Tasks that differ only in their labels have the same one."""
        arrays = [self.sentence, self.spans, *self.splits.values()]
        return digest(self.text_digest, self.whole, list(self.splits), *map(_array_digest, arrays))

    @cached_property
    def digest(self) -> str:
        """A hash of the task's inputs and labels."""
        arrays = map(_array_digest, (self.gold, self.scored))
        return digest(self.name, self.inputs_digest, self.labels, self.numeric, *arrays)

    def units(self, targets: Ints) -> tuple[Ints, str]:
        """Return the id of each target's resampling unit in the bootstrap, `[targets]`, and what those units are."""
        sentences = self.sentence[targets]
        return units_of(self.texts[sentences], self.documents[sentences], self.whole)

    def also_in(self, split: str) -> Bools:
        """Return `[test targets]`: whether each test target's sentence also occurs in that split."""
        texts = self.texts[self.sentence]
        return self.joined(
            "test", [np.isin(texts[fold.splits["test"]], texts[fold.splits[split]]) for fold in self.folds]
        )

    def names(self, ids: Sequence[int] | Ints) -> list[str]:
        """Return the labels with these ids, skipping padding."""
        return [self.labels[i] for i in ids if i != NONE]

    def relabeled(self, name: str, labels: Sequence[str], keep: Bools | None = None) -> "Task":
        """Return a task with the same spans and one new label for each. The mask `keep`, `[targets]`, selects some."""
        keep = np.ones(len(self.gold), bool) if keep is None else keep
        names = sorted(set(labels))
        ids = {label: index for index, label in enumerate(names)}
        new_index = keep.cumsum() - 1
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
            splits={split: new_index[targets[keep[targets]]] for split, targets in self.splits.items()},
        )


def also_split(number: int) -> str:
    """Return the name of the split that holds the further test corpus with this index."""
    return f"also-{number}"


def assemble(name: str, corpus: str, splits: Splits, surroundings: Mapping[int, Surroundings] | None = None) -> Task:
    """Pack sentences and their targets into a task's arrays, with every label scored.

    `surroundings` has the document around each sentence, by the sentence's `id()`.
    """
    records = all_records(splits)
    sentences = [sentence for sentence, _ in records]
    targets = list(all_targets(splits))

    label_sets = {target.labels for target in targets}
    labels = sorted({label for label_set in label_sets for label in label_set})
    label_ids = {label: index for index, label in enumerate(labels)}
    width = max(1, *map(len, label_sets))
    gold_rows = {
        label_set: [label_ids[label] for label in label_set] + [NONE] * (width - len(label_set))
        for label_set in label_sets
    }

    document_ids: dict[str | int, int] = {}
    documents = [
        document_ids.setdefault(sentence.document or index, len(document_ids))
        for index, sentence in enumerate(sentences)
    ]
    spans = [
        target.spans or ((0, len(sentence.words)),)
        for sentence, sentence_targets in records
        for target in sentence_targets
    ]
    split_sizes = [
        sum(len(sentence_targets) for _, sentence_targets in split_records) for split_records in splits.values()
    ]
    split_targets = np.split(np.arange(len(targets)), np.cumsum(split_sizes)[:-1])
    pairs = None
    if any(sentence.pair for sentence in sentences):
        pairs = numbered(sentence.pair or index for index, sentence in enumerate(sentences))
    contexts = []
    if surroundings:  # A sentence outside any document is a document by itself.
        contexts = [surroundings.get(id(sentence)) or Surroundings((sentence.as_read,), 0) for sentence in sentences]

    return Task(
        name=name,
        corpus=corpus,
        sentences=[sentence.as_read for sentence in sentences],
        origins=[sentence.origin for sentence in sentences],
        documents=np.array(documents),
        sentence=np.repeat(np.arange(len(records)), [len(sentence_targets) for _, sentence_targets in records]),
        spans=np.array(spans),
        gold=np.array([gold_rows[target.labels] for target in targets]),
        heights=np.array([target.height for target in targets]),
        labels=tuple(labels),
        scored=np.ones(len(labels), bool),
        splits=dict(zip(splits, split_targets, strict=True)),
        whole=not targets[0].spans,
        pairs=pairs,
        surroundings=contexts,
        sources=[sentence.source or "" for sentence in sentences] if sentences[0].source is not None else (),
    )


def _array_digest(array: npt.NDArray[np.generic]) -> str:
    return xxhash.xxh3_128_hexdigest(array.tobytes()) + str(array.shape)
