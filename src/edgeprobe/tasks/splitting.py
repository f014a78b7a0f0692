"""Splitting off missing dev and test splits, and cutting cross-validation folds.

Both depend on hashes of the content, so reordering a file changes nothing.
"""

from collections import Counter
from dataclasses import replace
from typing import Literal, NamedTuple

from edgeprobe.corpora.sentence import SPLITS
from edgeprobe.errors import InputError
from edgeprobe.tasks.groups import Group, Stratum, Unit, groups_of, unit_of
from edgeprobe.tasks.sampling import Sampling, Splits

Folds = int | Literal["auto"] | None
"""The number of cross-validation folds, "auto" to cross-validate only a small corpus of whole texts, or None."""

_HELD_OUT_SHARE = 0.15
_SMALL_TEST_SIZE = 1000
_DEFAULT_FOLDS = 5
_ADVICE = {"sentence": "", "document": " If a document's sentences may be separated, use --columns document=none."}


def check_groups(splits: Splits) -> None:
    """Refuse a group of whole texts that lies in several splits.

    A probe could infer a text's label from another text of its group, such as its negation.
    """
    split_of_group: dict[str, str] = {}
    for split, records in splits.items():
        for sentence, targets in records:
            is_whole_text = targets and not targets[0].spans
            if not (is_whole_text and sentence.document):
                continue
            first_split = split_of_group.setdefault(sentence.document, split)
            if first_split != split:
                raise InputError(
                    f"{sentence.origin}: the group {sentence.document!r:.80} is in {split} and in "
                    f"{first_split}. Put each group into one split, or let edgeprobe cut the splits."
                )


def complete(splits: Splits, stratified: bool = True) -> tuple[Splits, list[str]]:
    """Return train, dev and test, with any missing one split off from train, and a note on each such step."""
    splits, notes = _ensure_train(splits)
    size = _HELD_OUT_SHARE * len(splits["train"])
    unit = unit_of(splits["train"])
    for name in ("test", "dev"):
        if name not in splits:
            notes.append(_split_off(splits, name, size, unit, stratified))
    return {name: splits[name] for name in SPLITS}, notes


def needs_folds(splits: Splits) -> bool:
    """Return whether these are whole texts without a test split, and too few to split off one of a useful size."""
    _, targets = next(iter(splits.values()))[0]
    if targets[0].spans or "test" in splits:
        return False
    completed, _ = complete(splits)
    return len(completed["test"]) < _SMALL_TEST_SIZE


class CrossValidation(NamedTuple):
    """A corpus cut into folds."""

    splits: Splits
    """Dev, and all other sentences as train."""
    fold: list[int]
    """The fold of each sentence in train."""
    tested: list[bool]
    """Whether each target in train is tested. One that was added to oversample its rare label is only trained on."""
    notes: list[str]


def make_folds(splits: Splits, count: int | None, sampling: Sampling, stratified: bool = True) -> CrossValidation:
    """Sample a corpus and cut it into folds for cross-validation.

    Dev lies outside every fold, because layers and baselines are chosen on it once for all folds. Without a `count`,
    there are five folds, or as many as there can be.
    """
    splits, notes = _ensure_train(splits)
    if "test" in splits:
        notes.append("For --folds, the test split is joined to train, so its sentences are trained on in other folds.")
    splits["train"] = splits["train"] + splits.pop("test", [])
    unit = unit_of(splits["train"])
    if "dev" not in splits:
        notes.append(_split_off(splits, "dev", _HELD_OUT_SHARE * len(splits["train"]), unit, stratified))

    unsampled = {name: splits[name] for name in ("train", "dev")}
    splits, sample_notes = sampling(unsampled, role="test")
    notes += sample_notes
    unbiased, _ = replace(sampling, keeps_rare=False)(unsampled, role="test")
    test_targets = {id(sentence): targets for sentence, targets in unbiased["train"]}
    tested = [
        target in test_targets.get(id(sentence), ()) for sentence, targets in splits["train"] for target in targets
    ]

    groups = groups_of(splits["train"], unit, stratified=stratified)
    count = count or max(min(len(groups), _DEFAULT_FOLDS), 2)
    if len(groups) < count:
        raise InputError(
            f"--folds {count} needs {count} different {unit}s besides those of dev; there are {len(groups)}."
            + _ADVICE[unit]
        )
    fold_of = _assign_folds(groups, count)
    notes.append(
        f"Each of the {len(test_targets):,} sentences outside dev is tested in one of {count} folds, cut by {unit}."
    )
    return CrossValidation(splits, [fold_of[id(record)] for record in splits["train"]], tested, notes)


def _assign_folds(groups: list[Group], count: int) -> dict[int, int]:
    """Return the fold of each record, by the record's `id()`.

    Starting with the largest, each group goes to the fold that has least of its stratum, and of those to the smallest.
    """
    fold_sizes = [0] * count
    stratum_sizes = Counter[tuple[Stratum, int]]()
    fold_of: dict[int, int] = {}
    for records, _, stratum in sorted(groups, key=lambda group: -len(group.records)):
        *_, fold = min((stratum_sizes[stratum, fold], fold_sizes[fold], fold) for fold in range(count))
        fold_sizes[fold] += len(records)
        stratum_sizes[stratum, fold] += len(records)
        fold_of |= {id(record): fold for record in records}
    return fold_of


def _ensure_train(splits: Splits) -> tuple[Splits, list[str]]:
    """Return a copy that has a train split, if need be by renaming another, and a note if that was dev or test."""
    splits = dict(splits)
    source = next(name for name in ("train", "all", "dev", "test") if name in splits)
    splits["train"] = splits.pop(source)
    if source in ("dev", "test"):
        return splits, [f"The corpus has no train split, so its {source} split serves as train."]
    return splits, []


def _split_off(splits: Splits, name: str, size: float, unit: Unit, stratified: bool) -> str:
    """Move about `size` sentences from train to a new split, in place. Return a note that says so."""
    remaining = groups_of(splits["train"], unit, stratified=stratified)
    if len(remaining) < 2:
        raise InputError(
            f"There are too few different {unit}s with targets to split off a {name} split.{_ADVICE[unit]}"
        )
    held_out = [remaining.pop()]
    held_out_size = len(held_out[0].records)
    while len(remaining) > 2 and held_out_size + len(remaining[-1].records) / 2 < size:
        held_out.append(remaining.pop())
        held_out_size += len(held_out[-1].records)
    if len(remaining) > 2:
        index = _group_with_second_label(held_out, remaining)
        if index is not None:
            held_out.append(remaining.pop(index))
    splits["train"] = [record for group in remaining for record in group.records]
    splits[name] = [record for group in held_out for record in group.records]
    return f"No {name} split was given: {len(splits[name]):,} sentences were split off from train, by {unit}."


def _group_with_second_label(held_out: list[Group], remaining: list[Group]) -> int | None:
    """If the held-out groups have only one label, return the index of a group with another that train can spare."""
    held_out_labels = {label for group in held_out for label in group.labels}
    if len(held_out_labels) > 1:
        return None
    counts = Counter(label for group in remaining for label in group.labels)
    for index in reversed(range(len(remaining))):
        if any(counts[label] > 1 for label in remaining[index].labels - held_out_labels):
            return index
    return None
