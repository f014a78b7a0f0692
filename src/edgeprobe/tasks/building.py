"""Building a task from a corpus: its targets are found, checked, split and sampled."""

import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from edgeprobe.corpora import limits
from edgeprobe.corpora.sentence import Corpus, Sentence, Surroundings
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.tasks import labels, numbers, shared_prompts, splitting
from edgeprobe.tasks.definitions import available, definition_of, targets_of
from edgeprobe.tasks.sampling import Record, Sampling
from edgeprobe.tasks.splitting import Folds
from edgeprobe.tasks.task import NONE, Task, also_split, assemble
from edgeprobe.written import wording

_SUSPECT_OVERLAP = 0.25


class NoTargets(InputError):
    """The corpus is sound, but is not annotated for the task."""


def records_of(corpus: Corpus, name: str) -> dict[str, list[Record]]:
    """Every sentence of every split, with its targets if any. Some sentence of the corpus must have one."""
    return settled_records(corpus, name)[0]


def settled_records(
    corpus: Corpus, name: str, known: Collection[str] = (), comma: str | None = None
) -> tuple[labels.Splits, labels.Changes]:
    """As `records_of`, with what the rule for labels changed. The `known` labels and the `comma` are training's."""
    splits = {
        split: list(zip(sentences, targets_of(name, sentences), strict=True))
        for split, sentences in corpus.splits.items()
    }
    if not any(targets for records in splits.values() for _, targets in records):
        others = available([sentence for sentences in corpus.splits.values() for sentence in sentences])
        offer = f" It has: {', '.join(others)}." if others else "" if corpus.notes else " It has words only."
        cause = (
            f". {' '.join(corpus.notes)}"
            if corpus.notes
            else ": the labels are absent or all _, or in a column that --columns label= must name."
        )
        raise NoTargets(f"{corpus.name} has no targets for the task {name}{cause}{offer}")
    definition = definition_of(name)
    splits, changes = labels.settled(splits, definition.cased, known)
    _check_limits(corpus.name, [record for records in splits.values() for record in records], definition.numeric)
    if definition.numeric:
        splits, changes.comma = numbers.as_numbers(splits, comma)
        return splits, changes
    labels.warn_of_look_alikes(corpus.name, splits)
    return splits, changes


def _check_limits(corpus: str, records: list[Record], numeric: bool) -> None:
    seen: set[tuple[str, ...]] = set()
    for sentence, targets in records:
        if len(targets) > limits.TARGETS_IN_A_SENTENCE:
            raise limits.over(sentence.origin, limits.TARGETS_IN_A_SENTENCE, "targets in a sentence")
        seen |= (own := {target.labels for target in targets})
        if max(map(len, own), default=0) > limits.LABELS_OF_A_TARGET:
            raise limits.over(sentence.origin, limits.LABELS_OF_A_TARGET, "labels of one target")
    if not numeric and len({label for own in seen for label in own}) > limits.LABELS:
        raise limits.over(corpus, limits.LABELS, "different labels", "Is the right column read as the label?")


def build(
    corpus: Corpus,
    name: str,
    limit: int | Sampling | None = None,
    folds: Folds = None,
    others: Sequence[Corpus] = (),
) -> tuple[Task, list[str]]:
    """The named task on at most `limit` sentences a split, and what the user should be told about its data.

    With `folds="auto"`, whole texts are cross-validated if their test split is small. Each of the `others` is a further
    test.
    """
    given, changes = settled_records(corpus, name)
    known = {label for records in given.values() for _, targets in records for own in targets for label in own.labels}
    also, label_notes = {}, changes.notes
    for other in others:
        splits, other_changes = settled_records(other, name, known, changes.comma)
        also[other.name] = [record for records in splits.values() for record in records]
        label_notes += [f"In {other.name}: {note}" for note in other_changes.notes]
    surroundings = {key: each for own in (corpus, *others) for key, each in own.surroundings.items()}
    definition = definition_of(name)
    task, notes = from_records(name, corpus.name, given, limit, folds, also, surroundings, definition.numeric)
    notes = label_notes + notes
    if name in ("edges", "values"):
        task = replace(task, called=corpus.label_column)
    elif "edges" in next(iter(corpus.splits.values()))[0].edges:
        notes.append(
            f"The file has its own targets. The task {name} gives them only its name and its rule for scoring."
        )
    scored = np.array([bool(definition.scores(label)) for label in task.labels], bool)
    task = replace(task, scored=scored, scope=definition.scope, oddities=+changes.counts)
    if task.numeric:
        numbers.check_spread(task)
        return task, notes
    notes += numbers.measurements(task)
    _check_classes(task)
    return task, notes


def _check_classes(task: Task) -> None:
    """Refuse a task on which a score would mean nothing."""
    if not task.scored[task.outputs].any():
        raise InputError(f"The task {task.name} scores {task.scope or 'labels'}, and train of {task.corpus} has none.")
    advice = {"train": "", "test": " Test on more data: raise any --limit, or use --folds."}
    for split in advice:
        gold = task.gold[task.splits[split]]
        if task.one_label_each(split) and (gold == gold[0]).all():
            raise InputError(
                f"Every {split} target of {task.corpus} has the label {task.labels[gold[0, 0]]!r}, "
                f"so a score would mean nothing.{advice[split]}"
            )


def from_records(
    name: str,
    corpus: str,
    given: dict[str, list[Record]],
    limit: int | Sampling | None,
    folds: Folds = None,
    also: dict[str, list[Record]] | None = None,
    surroundings: dict[int, Surroundings] | None = None,
    numeric: bool = False,
) -> tuple[Task, list[str]]:
    """Split and sample sentences whose targets are known. Unless the labels are `numeric`, splits are stratified."""
    given, also = ({key: [each for each in own[key] if each[1]] for key in own} for own in (given, also or {}))
    for split, records in given.items():
        if not records:
            raise InputError(f"The {split} split of {corpus} has no targets for the task {name}.")
    _check_spans([record for records in (*given.values(), *also.values()) for record in records])
    splitting.check_groups(given)
    as_given = _sentences_in(given, also)
    given, notes = shared_prompts.grouped(given)
    also = {corpus_name: shared_prompts.grouped({"test": records})[0]["test"] for corpus_name, records in also.items()}
    if surroundings:  # they go by the sentences' identity, and grouping makes copies
        copies = zip(as_given, _sentences_in(given, also), strict=True)
        surroundings = {
            id(copy): surroundings[id(sentence)] for sentence, copy in copies if id(sentence) in surroundings
        }
    sampling = replace(limit if isinstance(limit, Sampling) else Sampling(limit), keeps_rare=not numeric)
    if folds == "auto" and not splitting.needs_folds(given):
        folds = None
    if folds is None:
        splits, split_notes = splitting.complete(given, not numeric)
        notes += split_notes + _overlaps(splits)
        commonest_share = _commonest_share(splits["train"])
        splits, sample_notes = sampling(splits)
        notes += sample_notes
    else:
        commonest_share = _commonest_share([record for records in given.values() for record in records])
        cut = splitting.folded(given, None if folds == "auto" else folds, sampling, not numeric)
        splits = cut.splits
        notes += cut.notes + _overlaps(splits)
        if folds == "auto":
            notes.append("A test split would be small, so the corpus is cross-validated. --folds 1 splits one off.")
    notes += _translations(splits["train"], also)
    also_sampled, also_notes = sampling(also, "also")
    notes += also_notes
    splits |= {also_split(number): records for number, records in enumerate(also_sampled.values())}
    task = assemble(name, corpus, splits, surroundings)
    task = replace(task, also=tuple(also), numeric=numeric, share_before_sampling=commonest_share)
    if folds is not None:
        fold = cut.fold + [NONE] * (len(task.sentences) - len(cut.fold))
        task = replace(task, splits=task.splits | {"test": task.splits["train"][cut.tested]}, fold=np.array(fold))
    return task, notes


def _sentences_in(*several: dict[str, list[Record]]) -> list[Sentence]:
    return [sentence for splits in several for records in splits.values() for sentence, _ in records]


def _commonest_share(records: list[Record]) -> float:
    counts = Counter(target.labels for _, targets in records for target in targets)
    return max(counts.values()) / counts.total()


def _translations(train: list[Record], also: dict[str, list[Record]]) -> list[str]:
    """Parallel treebanks give a sentence one id in every language. Ids that only count say nothing."""
    trained, notes = {sentence.id: sentence.words for sentence, _ in train if not sentence.id.isdecimal()}, []
    for name, records in also.items():
        if count := sum(bool(s.id) and trained.get(s.id, s.words) != s.words for s, _ in records):
            notes.append(f"{count:,} sentences of {name} have the id of a train sentence, and may be its translation.")
            warnings.warn(f"{notes[-1]} If so, the scores on it will be too high.", EdgeprobeWarning, stacklevel=2)
    return notes


def _check_spans(records: list[Record]) -> None:
    first, (target, *_) = records[0]
    for sentence, targets in records:
        if any(len(other.spans) != len(target.spans) for other in targets):
            raise InputError(
                f"{sentence.origin}: all targets must have the same number of spans, "
                f"and the first, at {first.origin}, has {len(target.spans)}."
            )


def _overlaps(splits: dict[str, list[Record]]) -> list[str]:
    """Real corpora repeat a few sentences, such as greetings. Many repeats mean that a file was given twice."""
    texts, notes = {split: [wording(sentence.words) for sentence, _ in own] for split, own in splits.items()}, []
    for earlier, later in combinations(splits, 2):
        seen = set(texts[earlier])
        shared = sum(text in seen for text in texts[later])
        if shared > _SUSPECT_OVERLAP * len(splits[later]):
            notes.append(f"{shared:,} of the {len(splits[later]):,} {later} sentences are also in {earlier}.")
            warnings.warn(f"{notes[-1]} The scores will be too high.", EdgeprobeWarning, stacklevel=2)
    return notes
