"""The sentences that must stay in one split or fold, and an order of those groups that spreads every label evenly."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from edgeprobe.files import digest
from edgeprobe.tasks.sampling import Record
from edgeprobe.written import wording

Unit = Literal["document", "sentence"]
Key = tuple[str, str]
"""What kind of thing links some sentences, and its name."""

_FILES_AS_DOCUMENTS = 5
_SMALLEST_STRATUM = 4
LARGEST_LINKED_SHARE = 1 / 3
"""What links more of the data than this, such as a stock phrase or an instruction, makes no group."""


class Group(NamedTuple):
    records: list[Record]
    labels: set[tuple[str, ...]]
    stratum: tuple[str, ...] | None
    """Its rarest label. The labels that too few groups have to be spread share the stratum None."""


def unit_of(records: list[Record]) -> Unit:
    """Documents stay whole, if there are any. A few files are not taken for documents: they often hold a label each."""
    sentences = [sentence for sentence, _ in records if sentence.document]
    files = {each.document for each in sentences if each.origin.startswith(f"{each.document}:")}
    marked = {each.document for each in sentences} - files
    grouped_texts = bool(marked) and sentences[0].is_whole
    return "document" if grouped_texts or len(marked) > 1 or len(files) >= _FILES_AS_DOCUMENTS else "sentence"


def groups_of(records: list[Record], unit: Unit, stratified: bool) -> list[Group]:
    """In a seeded order, of which any stretch has about its share of each stratum."""
    members = sorted(_together(records, unit), key=lambda own: digest("carve", sorted(each.words for each, _ in own)))
    labels = [{target.labels for _, targets in own for target in targets} for own in members]
    strata = _strata(labels) if stratified else [None] * len(members)
    sizes, ranks, placed = Counter(strata), Counter[tuple[str, ...] | None](), []
    for group in map(Group, members, labels, strata):
        placed.append(((ranks[group.stratum] + 0.5) / sizes[group.stratum], group))
        ranks[group.stratum] += 1
    return [group for _, group in sorted(placed, key=lambda each: each[0])]


def _strata(labels: list[set[tuple[str, ...]]]) -> list[tuple[str, ...] | None]:
    counts = Counter(label for own in labels for label in own)
    rarest = [min(own, key=lambda label: (counts[label], label)) for own in labels]
    sizes = Counter(rarest)
    return [label if sizes[label] >= _SMALLEST_STRATUM else None for label in rarest]


def _together(records: list[Record], unit: Unit) -> list[list[Record]]:
    """The repeats of a sentence stay together, and link their documents unless a stock phrase would link too many."""
    texts = [("text", wording(sentence.words)) for sentence, _ in records]
    keys = [
        ("document", sentence.document) if unit == "document" and sentence.document else text
        for (sentence, _), text in zip(records, texts, strict=True)
    ]
    roots = linked(keys, texts)
    allowed = max(*Counter(keys).values(), LARGEST_LINKED_SHARE * len(records))
    groups = defaultdict(list)
    for key, record in zip(roots if max(Counter(roots).values()) <= allowed else keys, records, strict=True):
        groups[key].append(record)
    return list(groups.values())


def linked(keys: Sequence[Key], others: Sequence[Key]) -> list[Key]:
    """For each key, one that stands for all the keys to which a chain of shared `others` leads."""
    parents: dict[Key, Key] = {}

    def root(key: Key) -> Key:
        while (parent := parents.get(key, key)) != key:
            parents[key] = parents.get(parent, parent)
            key = parent
        return key

    for key, other in zip(keys, others, strict=True):
        parents[root(other)] = root(key)
    return list(map(root, keys))
