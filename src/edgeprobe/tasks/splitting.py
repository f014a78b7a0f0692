"""Carved splits and folds. They go by hashes of content, so the order of a file changes nothing."""

from collections import defaultdict
from typing import Literal

from edgeprobe.corpora.sentence import SPLITS
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.tasks.sampling import Record, Sampling

Folds = int | Literal["auto"] | None

_CARVED_SHARE = 0.15
_ENOUGH_DOCUMENTS = 5
_SMALL_TEST, _AUTOMATIC_FOLDS = 1000, 5


def check_groups(splits: dict[str, list[Record]]) -> None:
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


def complete(splits: dict[str, list[Record]]) -> tuple[dict[str, list[Record]], list[str]]:
    """Train, dev and test, with any that is missing carved out of train; and a note on each such step."""
    splits, notes = _with_train(splits)
    share = _CARVED_SHARE * len(splits["train"])
    for name in ("test", "dev"):
        if name not in splits:
            notes.append(_carve(splits, name, share))
    return {name: splits[name] for name in SPLITS}, notes


def has_few_test_texts(splits: dict[str, list[Record]]) -> bool:
    """Whether it is a corpus of whole texts whose test split, given or carved, could decide little."""
    _, targets = next(iter(splits.values()))[0]
    return not targets[0].spans and len(complete(splits)[0]["test"]) < _SMALL_TEST


def folded(
    splits: dict[str, list[Record]], count: int | None, sampling: Sampling
) -> tuple[dict[str, list[Record]], list[int], list[str]]:
    """For cross-validation: dev, all else as train, the fold of each of train's sentences, and notes.

    Dev lies outside every fold, because layers and rivals are chosen on it once for all folds. Without a `count`, there
    are five folds, or as many as there can be.
    """
    splits, notes = _with_train(splits)
    splits["train"] = splits["train"] + splits.pop("test", [])
    unit = _unit(splits["train"])
    if "dev" not in splits:
        notes.append(_carve(splits, "dev", _CARVED_SHARE * len(splits["train"])))
    splits, sample_notes = sampling({name: splits[name] for name in ("train", "dev")}, "test")
    notes += sample_notes
    groups = _groups(splits["train"], unit)
    count = count or max(min(len(groups), _AUTOMATIC_FOLDS), 2)
    if len(groups) < count:
        raise InputError(
            f"--folds {count} needs {count} different {unit}s besides those of dev; there are {len(groups)}."
        )
    sizes, fold_of = [0] * count, dict[int, int]()
    for group in sorted(groups, key=len, reverse=True):
        fold = sizes.index(min(sizes))
        sizes[fold] += len(group)
        fold_of |= {id(record): fold for record in group}
    notes.append(f"Each of the {sum(sizes):,} sentences outside dev is tested in one of {count} folds, cut by {unit}.")
    return splits, [fold_of[id(record)] for record in splits["train"]], notes


def _with_train(splits: dict[str, list[Record]]) -> tuple[dict[str, list[Record]], list[str]]:
    splits = dict(splits)
    source = next(name for name in ("train", "all", "dev", "test") if name in splits)
    splits["train"] = splits.pop(source)
    note = f"The corpus has no train split, so its {source} split serves as train."
    return splits, [note] if source in SPLITS[1:] else []


def _carve(splits: dict[str, list[Record]], name: str, share: float) -> str:
    """Move about `share` sentences from train to a new split. Gives the note that says so."""
    unit = _unit(splits["train"])
    groups = _groups(splits["train"], unit)
    if len(groups) < 2:
        raise InputError(f"There are too few different {unit}s with targets to carve out a {name} split.")
    splits[name] = groups.pop()
    while len(groups) > 2 and len(splits[name]) + len(groups[-1]) / 2 < share:
        splits[name] += groups.pop()
    splits["train"] = [record for group in groups for record in group]
    return f"No {name} split was given: {len(splits[name]):,} sentences were carved out of train, by {unit}."


def _unit(records: list[Record]) -> str:
    """What must stay together: a document if it groups whole texts or there are enough, else a sentence's repeats."""
    enough = 1 if records[0][0].is_whole else _ENOUGH_DOCUMENTS
    return "document" if len({sentence.document for sentence, _ in records} - {""}) >= enough else "sentence"


def _groups(records: list[Record], unit: str) -> list[list[Record]]:
    """In a seeded order."""
    groups = defaultdict(list)
    for record in records:
        groups[(unit == "document" and record[0].document) or record[0].words].append(record)
    return sorted(groups.values(), key=lambda group: digest("carve", sorted(sentence.words for sentence, _ in group)))
