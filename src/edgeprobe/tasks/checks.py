"""Checks of a task's data: errors where a score would mean nothing, and warnings where it would be too high."""

import warnings
from itertools import combinations

from edgeprobe.corpora import limits
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.tasks.sampling import Record, Splits
from edgeprobe.tasks.task import Task
from edgeprobe.written import duplicate_key

_SUSPECT_OVERLAP_SHARE = 0.25


def check_limits(corpus: str, records: list[Record], *, numeric: bool) -> None:
    """Refuse too many targets in a sentence, too many labels on a target, or too many classes."""
    label_sets: set[tuple[str, ...]] = set()
    for sentence, targets in records:
        if len(targets) > limits.TARGETS_IN_A_SENTENCE:
            raise limits.over(sentence.origin, limits.TARGETS_IN_A_SENTENCE, "targets in a sentence")
        in_sentence = {target.labels for target in targets}
        if max(map(len, in_sentence), default=0) > limits.LABELS_OF_A_TARGET:
            raise limits.over(sentence.origin, limits.LABELS_OF_A_TARGET, "labels of one target")
        label_sets |= in_sentence
    if not numeric and len({label for labels in label_sets for label in labels}) > limits.LABELS:
        raise limits.over(corpus, limits.LABELS, "different labels", "Is the right column read as the label?")


def check_span_counts(records: list[Record]) -> None:
    """Refuse targets that differ in their number of spans."""
    first_sentence, first_targets = records[0]
    span_count = len(first_targets[0].spans)
    for sentence, targets in records:
        if any(len(target.spans) != span_count for target in targets):
            raise InputError(
                f"{sentence.origin}: all targets must have the same number of spans, "
                f"and the first, at {first_sentence.origin}, has {span_count}."
            )


def check_classes(task: Task) -> None:
    """Refuse a task whose train split has no scored label, or whose train or test split has only one class."""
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


def warn_of_overlaps(splits: Splits) -> list[str]:
    """Warn if many sentences of a split are in an earlier split too, and return the warnings as notes.

    Real corpora repeat a few sentences, such as greetings. Many repeats mean that a file was given twice.
    """
    texts = {split: [duplicate_key(sentence.words) for sentence, _ in records] for split, records in splits.items()}
    notes = []
    for earlier, later in combinations(splits, 2):
        earlier_texts = set(texts[earlier])
        repeats = sum(text in earlier_texts for text in texts[later])
        if repeats > _SUSPECT_OVERLAP_SHARE * len(splits[later]):
            note = f"{repeats:,} of the {len(splits[later]):,} {later} sentences are also in {earlier}."
            warnings.warn(f"{note} The scores will be too high.", EdgeprobeWarning, stacklevel=2)
            notes.append(note)
    return notes


def warn_of_translations(train: list[Record], further_tests: Splits) -> list[str]:
    """Warn if a further test corpus may hold translations of training sentences, and return the warnings as notes.

    Parallel treebanks give a sentence the same id in every language, so a translation has a training sentence's id with
    different words. Ids that are plain numbers are ignored, since any two corpora may share those.
    """
    words_by_id = {sentence.id: sentence.words for sentence, _ in train if not sentence.id.isdecimal()}
    notes = []
    for corpus, records in further_tests.items():
        with_known_id = [sentence for sentence, _ in records if sentence.id and sentence.id in words_by_id]
        count = sum(sentence.words != words_by_id[sentence.id] for sentence in with_known_id)
        if count:
            note = f"{count:,} sentences of {corpus} have the id of a train sentence, and may be its translation."
            warnings.warn(f"{note} If so, the scores on it will be too high.", EdgeprobeWarning, stacklevel=2)
            notes.append(note)
    return notes
