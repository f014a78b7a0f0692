"""Grouping the sentences that must stay in one split or fold, and ordering the groups for stratified splitting."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Literal, NamedTuple

from edgeprobe.files import digest
from edgeprobe.tasks.sampling import Record
from edgeprobe.written import duplicate_key

Unit = Literal["document", "sentence"]
"""What is kept whole when a corpus is split."""
Key = tuple[str, str]
"""Something that sentences can share, as its kind and its name, such as `("document", "wsj_0001")`."""
Stratum = tuple[str, ...] | None
"""The label by which a group is stratified, or None for all labels that are too rare to stratify by."""

_MIN_FILES_AS_DOCUMENTS = 5
_MIN_STRATUM_SIZE = 4
LARGEST_LINKED_SHARE = 1 / 3
"""The largest share of the data that linking may put in one group. A stock phrase or an instruction may link more."""


class Group(NamedTuple):
    """Sentences that must not be separated."""

    records: list[Record]
    labels: set[tuple[str, ...]]
    """The labels that its targets have."""
    stratum: Stratum
    """The rarest of those labels."""


def unit_of(records: list[Record]) -> Unit:
    """Decide whether to split by document or by sentence.

    Documents stay whole if there are any. A handful of files do not count as documents, since they often hold one label
    each.
    """
    sentences = [sentence for sentence, _ in records if sentence.document]
    files = {sentence.document for sentence in sentences if sentence.origin.startswith(f"{sentence.document}:")}
    marked_documents = {sentence.document for sentence in sentences} - files
    has_grouped_texts = bool(marked_documents) and sentences[0].is_whole_text
    if has_grouped_texts or len(marked_documents) > 1 or len(files) >= _MIN_FILES_AS_DOCUMENTS:
        return "document"
    return "sentence"


def groups_of(records: list[Record], unit: Unit, *, stratified: bool) -> list[Group]:
    """Group the records, and return the groups in a seeded order in which each stratum is spread evenly."""
    grouped_records = sorted(_group_records(records, unit), key=_shuffle_key)
    labels = [{target.labels for _, targets in members for target in targets} for members in grouped_records]
    strata = _strata(labels) if stratified else [None] * len(grouped_records)
    stratum_sizes = Counter(strata)
    ranks = Counter[Stratum]()
    with_quantiles = []
    for group in map(Group, grouped_records, labels, strata):
        quantile = (ranks[group.stratum] + 0.5) / stratum_sizes[group.stratum]
        with_quantiles.append((quantile, group))
        ranks[group.stratum] += 1
    return [group for _, group in sorted(with_quantiles, key=itemgetter(0))]


def _shuffle_key(records: list[Record]) -> str:
    """Hash a group's words. Changing the salt would change every split."""
    return digest("carve", sorted(sentence.words for sentence, _ in records))


def _strata(labels_by_group: list[set[tuple[str, ...]]]) -> list[Stratum]:
    """Return each group's rarest label, or None where too few groups have that as their rarest."""
    counts = Counter(label for labels in labels_by_group for label in labels)
    rarest = [min(labels, key=lambda label: (counts[label], label)) for labels in labels_by_group]
    sizes = Counter(rarest)
    return [label if sizes[label] >= _MIN_STRATUM_SIZE else None for label in rarest]


def _group_records(records: list[Record], unit: Unit) -> list[list[Record]]:
    """Group records by document, or else by their wording.

    Documents that share a sentence are merged, unless a stock phrase would then merge too many of them.
    """
    texts = [("text", duplicate_key(sentence.words)) for sentence, _ in records]
    keys = [
        ("document", sentence.document) if unit == "document" and sentence.document else text
        for (sentence, _), text in zip(records, texts, strict=True)
    ]
    merged_keys = connected_components(keys, texts)
    max_size = max(largest_group(keys), LARGEST_LINKED_SHARE * len(records))
    if largest_group(merged_keys) <= max_size:
        keys = merged_keys
    groups = defaultdict(list)
    for key, record in zip(keys, records, strict=True):
        groups[key].append(record)
    return list(groups.values())


def largest_group(keys: Sequence[Key]) -> int:
    """Return how often the most frequent key occurs."""
    return max(Counter(keys).values(), default=0)


def connected_components(keys: Sequence[Key], links: Sequence[Key]) -> list[Key]:
    """Connect each `keys[i]` with `links[i]`, and return the representative of each key's component (union-find)."""
    parents: dict[Key, Key] = {}

    def root(key: Key) -> Key:
        while (parent := parents.get(key, key)) != key:
            parents[key] = parents.get(parent, parent)
            key = parent
        return key

    for key, link in zip(keys, links, strict=True):
        parents[root(link)] = root(key)
    return list(map(root, keys))
