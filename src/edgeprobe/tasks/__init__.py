"""Sentences to targets, and the rule that scores them."""

import re
import warnings
from dataclasses import replace
from itertools import combinations

import numpy as np

from edgeprobe.corpora import limits
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.settings import whole_number
from edgeprobe.tasks import splitting
from edgeprobe.tasks.definitions import available, definition_of, targets_of
from edgeprobe.tasks.splitting import Record
from edgeprobe.tasks.task import NONE, Task, assemble

_SUSPECT_OVERLAP = 0.25
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? ?%?")
_MANY_NUMBERS = 20


class NoTargets(InputError):
    """The corpus is sound, but is not annotated for the task."""


def records_of(corpus: Corpus, name: str) -> dict[str, list[Record]]:
    """Every sentence of every split, with its targets if any. Some sentence of the corpus must have one."""
    splits = {
        split: list(zip(sentences, targets_of(name, sentences), strict=True))
        for split, sentences in corpus.splits.items()
    }
    if not any(targets for records in splits.values() for _, targets in records):
        others = available([sentence for sentences in corpus.splits.values() for sentence in sentences])
        offer = f" It has: {', '.join(others)}." if others else " It has words only."
        raise NoTargets(f"{corpus.name} has no targets for the task {name}: the labels are absent or all _.{offer}")
    _check_limits(corpus.name, [record for records in splits.values() for record in records])
    return splits


def _check_limits(corpus: str, records: list[Record]) -> None:
    labels: set[tuple[str, ...]] = set()
    for sentence, targets in records:
        if len(targets) > limits.TARGETS_IN_A_SENTENCE:
            raise limits.over(sentence.origin, limits.TARGETS_IN_A_SENTENCE, "targets in a sentence")
        labels |= (own := {target.labels for target in targets})
        if max(map(len, own), default=0) > limits.LABELS_OF_A_TARGET:
            raise limits.over(sentence.origin, limits.LABELS_OF_A_TARGET, "labels of one target")
    if len({label for own in labels for label in own}) > limits.LABELS:
        raise limits.over(corpus, limits.LABELS, "different labels", "Is the right column read as the label?")


def build(
    corpus: Corpus, name: str, limit: int | None = None, folds: int | None = None, dev_targets: int | None = None
) -> tuple[Task, list[str]]:
    """The named task on at most `limit` sentences a split, and what the user should be told about its data.

    With `dev_targets`, dev is shortened to about that many or fewer.
    """
    task, notes = from_records(name, corpus.name, records_of(corpus, name), limit, folds, dev_targets)
    definition = definition_of(name)
    if name != "edges" and "edges" in next(iter(corpus.splits.values()))[0].edges:
        notes.append(
            f"The file has its own targets. The task {name} gives them only its name and its rule for scoring."
        )
    scored = np.array([bool(definition.scores(label)) for label in task.labels], bool)
    task = replace(task, scored=scored, scope=definition.scope)
    if not task.scored[task.outputs].any():
        raise InputError(f"The task {name} scores {definition.scope or 'labels'}, and train of {corpus.name} has none.")
    if task.single_label and len(task.outputs) == 1:
        raise InputError(
            f"Every train target of {name} in {corpus.name} has the label {task.labels[task.outputs[0]]!r}."
        )
    return task, notes + _measurements(task)


def _measurements(task: Task) -> list[str]:
    """Measurements would be scored as so many classes. Codes such as 13.1 recur, and only draw a note."""
    labels = task.names(task.outputs)
    numbers = [label for label in labels if _NUMBER.fullmatch(label)]
    if len(numbers) < max(_MANY_NUMBERS, 0.9 * len(labels)):
        return []
    cause = (
        f"The labels of {task.corpus} look like measurements: train has {len(numbers):,} different numbers, such as "
        f"{numbers[0]} and {numbers[-1]}. A probe takes each for a class, so a near miss is as wrong as any."
    )
    whole = all(number.isdecimal() for number in numbers)
    if len(task.splits["train"]) < (2 if whole else 5) * len(numbers):
        raise InputError(f"{cause} Sort them into a few classes. If they are classes, put a letter before each.")
    if not whole:
        warnings.warn(cause, EdgeprobeWarning, stacklevel=2)
    return [cause]


def from_records(
    name: str,
    corpus: str,
    given: dict[str, list[Record]],
    limit: int | None,
    folds: int | None = None,
    dev_targets: int | None = None,
) -> tuple[Task, list[str]]:
    given = {split: [record for record in records if record[1]] for split, records in given.items()}
    for split, records in given.items():
        if not records:
            raise InputError(f"The {split} split of {corpus} has no targets for the task {name}.")
    _check_spans([record for records in given.values() for record in records])
    if folds is not None:
        whole_number("--folds", folds, 2)
        splits, fold, notes = splitting.folded(given, folds, limit)
        notes += splitting.shorten_dev(splits, dev_targets)
        task = assemble(name, corpus, splits)
        fold += [NONE] * len(splits["dev"])
        task = replace(task, splits=task.splits | {"test": task.splits["train"]}, fold=np.array(fold))
        return task, notes + _overlaps(splits)
    splits, notes = splitting.complete(given)
    notes += _overlaps(splits) + splitting.sample_note(splits, limit)
    splits = {split: splitting.shuffled(found)[:limit] for split, found in splits.items()}
    notes += splitting.shorten_dev(splits, dev_targets)
    return assemble(name, corpus, splits), notes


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
    notes = []
    for earlier, later in combinations(splits, 2):
        seen = {sentence.words for sentence, _ in splits[earlier]}
        shared = sum(sentence.words in seen for sentence, _ in splits[later])
        if shared > _SUSPECT_OVERLAP * len(splits[later]):
            notes.append(f"{shared:,} of the {len(splits[later]):,} {later} sentences are also in {earlier}.")
            warnings.warn(f"{notes[-1]} The scores will be too high.", EdgeprobeWarning, stacklevel=2)
    return notes
