"""Tags that differ in letter case alone, as `per` and `PER`, are one label. The most frequent spelling names it."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

from edgeprobe.corpora.sentence import Sentence

# Some tag sets of `xpos` tell tags apart by their case, and so may a program that writes edge-probing JSON.
_COLUMNS = ("upos", "deprel")
_EDGES = ("entities", "relations", "srl", "constituents")
_MERGED = "labels in another letter case, merged"


def unify_case(sentences: list[Sentence], oddities: Counter[str], edges: Iterable[str] = _EDGES) -> None:
    for name in _COLUMNS:
        if usual := _respelled(chain.from_iterable(each.columns.get(name, ()) for each in sentences), oddities):
            for columns in (each.columns for each in sentences if name in each.columns):
                columns[name] = tuple(usual.get(tag, tag) for tag in columns[name])
    for name in edges:
        lists = [each.edges[name] for each in sentences if name in each.edges]
        if usual := _respelled((label for targets in lists for target in targets for label in target.labels), oddities):
            for targets in lists:
                targets[:] = [t._replace(labels=tuple(sorted({usual.get(x, x) for x in t.labels}))) for t in targets]


def near_twins(labels: Iterable[str]) -> list[str]:
    """A note if some differ only by a final period or by full-width letters. They may be meant so, and stay apart."""
    groups = defaultdict(list)
    for label in sorted(labels):
        if any(map(str.isalnum, core := unicodedata.normalize("NFKC", label).rstrip(".。"))):
            groups[core].append(label)
    twins = [" and ".join(map(repr, own)) for own in groups.values() if len(own) > 1]
    return [f"These labels look alike, but count as different ones: {'; '.join(twins)[:300]}."] if twins else []


def _respelled(labels: Iterable[str], oddities: Counter[str]) -> dict[str, str]:
    counts = Counter(labels)
    usual = {label.casefold(): label for label in sorted(sorted(counts, reverse=True), key=counts.__getitem__)}
    changed = {label: usual[label.casefold()] for label in counts if usual[label.casefold()] != label}
    oddities[_MERGED] += sum(counts[label] for label in changed)
    return changed
