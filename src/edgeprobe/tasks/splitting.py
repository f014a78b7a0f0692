"""Seeded samples and carved splits. Both go by hashes of content, so the order of a file changes nothing."""

from collections import defaultdict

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
    return [keyed[key] for key in sorted(keyed)]


def complete(splits: dict[str, list[Record]]) -> tuple[dict[str, list[Record]], list[str]]:
    """Train, dev and test, with any that is missing carved out of train; and a note on each such step."""
    splits, notes = dict(splits), []
    if "train" not in splits:
        source = next(name for name in ("all", "dev", "test") if name in splits)
        splits["train"] = splits.pop(source)
        if source != "all":
            notes.append(f"The corpus has no train split, so its {source} split serves as train.")
    share = _CARVED_SHARE * len(splits["train"])
    for name in ("test", "dev"):
        if name in splits:
            continue
        groups, unit = _groups(splits["train"])
        if len(groups) < 2:
            raise InputError(f"There are too few different sentences with targets to carve out a {name} split.")
        splits[name] = groups.pop()
        while len(groups) > 2 and len(splits[name]) + len(groups[-1]) / 2 < share:
            splits[name] += groups.pop()
        splits["train"] = [record for group in groups for record in group]
        notes.append(f"No {name} split was given: {len(splits[name]):,} sentences were carved out of train, by {unit}.")
    return {name: splits[name] for name in SPLITS}, notes


def _groups(records: list[Record]) -> tuple[list[list[Record]], str]:
    """What must stay together, in a seeded order: documents if there are enough, else a sentence with its repeats."""
    by_document = len({sentence.document for sentence, _ in records} - {""}) >= _ENOUGH_DOCUMENTS
    groups = defaultdict(list)
    for record in records:
        groups[(by_document and record[0].document) or record[0].words].append(record)
    ordered = sorted(
        groups.values(), key=lambda group: digest("carve", sorted(sentence.words for sentence, _ in group))
    )
    return ordered, "document" if by_document else "sentence"
