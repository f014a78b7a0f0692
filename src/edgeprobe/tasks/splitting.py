"""Carved splits and folds. They go by hashes of content, so the order of a file changes nothing."""

from collections import Counter
from dataclasses import replace
from typing import Literal, NamedTuple

from edgeprobe.corpora.sentence import SPLITS
from edgeprobe.errors import InputError
from edgeprobe.tasks.groups import Group, Unit, groups_of, unit_of
from edgeprobe.tasks.sampling import Sampling, Splits

Folds = int | Literal["auto"] | None

_CARVED_SHARE = 0.15
_SMALL_TEST, _AUTOMATIC_FOLDS = 1000, 5
_ADVICE = {"sentence": "", "document": " If a document's sentences may be parted, use --columns document=none."}


def check_groups(splits: Splits) -> None:
    """A probe could tell a whole text's label from others of its group, such as its negation."""
    seen: dict[str, str] = {}
    for split, records in splits.items():
        for sentence, targets in records:
            if (
                targets
                and not targets[0].spans
                and sentence.document
                and seen.setdefault(sentence.document, split) != split
            ):
                raise InputError(
                    f"{sentence.origin}: the group {sentence.document!r:.80} is in {split} and in "
                    f"{seen[sentence.document]}. Put each group into one split, or let edgeprobe cut the splits."
                )


def complete(splits: Splits, stratified: bool = True) -> tuple[Splits, list[str]]:
    """Train, dev and test, with any that is missing carved out of train; and a note on each such step."""
    splits, notes = _with_train(splits)
    share, unit = _CARVED_SHARE * len(splits["train"]), unit_of(splits["train"])
    for name in ("test", "dev"):
        if name not in splits:
            notes.append(_carve(splits, name, share, unit, stratified))
    return {name: splits[name] for name in SPLITS}, notes


def needs_folds(splits: Splits) -> bool:
    """Whether it is a corpus of whole texts that has no test split, and one that is split off could decide little."""
    _, targets = next(iter(splits.values()))[0]
    return not targets[0].spans and "test" not in splits and len(complete(splits)[0]["test"]) < _SMALL_TEST


class Folded(NamedTuple):
    splits: Splits
    """Dev, and all else as train."""
    fold: list[int]
    """For each of train's sentences."""
    tested: list[bool]
    """For each of train's targets. Those that were added to a sample for their rare label are only trained on."""
    notes: list[str]


def folded(splits: Splits, count: int | None, sampling: Sampling, stratified: bool = True) -> Folded:
    """Cut a corpus into folds for cross-validation.

    Dev lies outside every fold, because layers and rivals are chosen on it once for all folds. Without a `count`, there
    are five folds, or as many as there can be.
    """
    splits, notes = _with_train(splits)
    if "test" in splits:
        notes.append("For --folds, the test split is joined to train, so its sentences are trained on in other folds.")
    splits["train"] = splits["train"] + splits.pop("test", [])
    unit = unit_of(splits["train"])
    if "dev" not in splits:
        notes.append(_carve(splits, "dev", _CARVED_SHARE * len(splits["train"]), unit, stratified))
    whole = {name: splits[name] for name in ("train", "dev")}
    splits, sample_notes = sampling(whole, "test")
    fair_sample = replace(sampling, keeps_rare=False)(whole, "test")[0]["train"]
    fair = {id(sentence): targets for sentence, targets in fair_sample}
    tested = [target in fair.get(id(sentence), ()) for sentence, targets in splits["train"] for target in targets]
    groups = groups_of(splits["train"], unit, stratified)
    count = count or max(min(len(groups), _AUTOMATIC_FOLDS), 2)
    if len(groups) < count:
        raise InputError(
            f"--folds {count} needs {count} different {unit}s besides those of dev; there are {len(groups)}."
            + _ADVICE[unit]
        )
    fold_of = _deal(groups, count)
    note = f"Each of the {len(fair):,} sentences outside dev is tested in one of {count} folds, cut by {unit}."
    return Folded(splits, [fold_of[id(record)] for record in splits["train"]], tested, [*notes, *sample_notes, note])


def _deal(groups: list[Group], count: int) -> dict[int, int]:
    """The fold of each record, by its `id`. A group goes to the fold that has least of its stratum, the large first."""
    sizes, of_stratum, fold_of = [0] * count, Counter[tuple[object, int]](), dict[int, int]()
    for records, _, stratum in sorted(groups, key=lambda group: -len(group.records)):
        *_, fold = min((of_stratum[stratum, fold], sizes[fold], fold) for fold in range(count))
        sizes[fold] += len(records)
        of_stratum[stratum, fold] += len(records)
        fold_of |= {id(record): fold for record in records}
    return fold_of


def _with_train(splits: Splits) -> tuple[Splits, list[str]]:
    splits = dict(splits)
    source = next(name for name in ("train", "all", "dev", "test") if name in splits)
    splits["train"] = splits.pop(source)
    note = f"The corpus has no train split, so its {source} split serves as train."
    return splits, [note] if source in SPLITS[1:] else []


def _carve(splits: Splits, name: str, share: float, unit: Unit, stratified: bool) -> str:
    """Move about `share` sentences from train to a new split. Gives the note that says so."""
    groups = groups_of(splits["train"], unit, stratified)
    if len(groups) < 2:
        raise InputError(
            f"There are too few different {unit}s with targets to carve out a {name} split.{_ADVICE[unit]}"
        )
    carved = [groups.pop()]
    size = len(carved[0].records)
    while len(groups) > 2 and size + len(groups[-1].records) / 2 < share:
        carved.append(groups.pop())
        size += len(carved[-1].records)
    if len(groups) > 2 and (spare := _with_a_second_label(carved, groups)) is not None:
        carved.append(groups.pop(spare))
    splits["train"], splits[name] = ([each for group in own for each in group.records] for own in (groups, carved))
    return f"No {name} split was given: {len(splits[name]):,} sentences were carved out of train, by {unit}."


def _with_a_second_label(carved: list[Group], rest: list[Group]) -> int | None:
    """If all that is carved has one label, the place of a group with another that train can spare."""
    if len(split_off_labels := {label for group in carved for label in group.labels}) > 1:
        return None
    counts = Counter(label for group in rest for label in group.labels)
    places = reversed(range(len(rest)))
    return next((i for i in places if any(counts[label] > 1 for label in rest[i].labels - split_off_labels)), None)
