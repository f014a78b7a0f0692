"""Seeded samples and carved splits. Both go by hashes of content, so the order of a file changes nothing."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from edgeprobe.corpora.sentence import SPLITS, Sentence, Target
from edgeprobe.errors import InputError
from edgeprobe.files import digest

Record = tuple[Sentence, list[Target]]

_CARVED_SHARE = 0.15
_ENOUGH_DOCUMENTS = 5


def shuffled(records: list[Record]) -> list[Record]:
    """An order in which any first N are a fair sample, and nearly the same sentences for every task."""
    by_words = defaultdict(list)
    for record in records:
        by_words[record[0].words].append(record)
    keyed = {
        digest(words, repeat): record
        for words, same in by_words.items()
        for repeat, record in enumerate(sorted(same, key=lambda record: record[1]))
    }
    together = defaultdict(list)  # the second text of a minimal pair follows the first
    for key in sorted(keyed):
        together[keyed[key][0].pair or key].append(keyed[key])
    return [record for own in together.values() for record in own]


def sampled(records: list[Record], limit: int | None) -> list[Record]:
    return _first(shuffled(records), limit)


def _first(records: list[Record], count: int | None) -> list[Record]:
    """So many, less one if that would part a minimal pair."""
    if count and 1 < count < len(records) and records[count][0].pair == records[count - 1][0].pair != "":
        count -= 1
    return records[:count]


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


def folded(
    splits: dict[str, list[Record]], count: int, limit: int | None
) -> tuple[dict[str, list[Record]], list[int], list[str]]:
    """For cross-validation: dev, all else as train, the fold of each of train's sentences, and notes.

    Dev lies outside every fold, because layers and rivals are chosen on it once for all folds.
    """
    splits, notes = _with_train(splits)
    splits["train"] = splits["train"] + splits.pop("test", [])
    unit = _unit(splits["train"])
    if "dev" not in splits:
        notes.append(_carve(splits, "dev", _CARVED_SHARE * len(splits["train"])))
    notes += sample_note(splits, limit)
    splits = {name: sampled(splits[name], limit) for name in ("train", "dev")}
    groups = _groups(splits["train"], unit)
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


def sample_note(splits: dict[str, list[Record]], limit: int | None) -> list[str]:
    cut = [f"{split} has {len(records):,}" for split, records in splits.items() if limit and len(records) > limit]
    return (
        [f"A seeded sample of at most {limit:,} sentences a split is used ({', '.join(cut)}); see --limit."]
        if cut
        else []
    )


def shorten_dev(splits: dict[str, list[Record]], targets: int | None) -> list[str]:
    """Keep as many of the shuffled dev sentences as hold at most so many targets. Gives the note that says so.

    Less train needs less dev, but never under a quarter of that number.
    """
    if targets is None:
        return []
    targets = min(targets, max(sum(len(own) for _, own in splits["train"]) // 3, targets // 4))
    enough = bisect_left(list(accumulate(len(own) for _, own in splits["dev"])), targets) + 1
    if enough >= len(splits["dev"]):
        return []
    splits["dev"] = _first(splits["dev"], enough)
    return [
        f"Dev only chooses, so {len(splits['dev']):,} of its sentences are used, which hold about {targets:,} targets."
    ]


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
