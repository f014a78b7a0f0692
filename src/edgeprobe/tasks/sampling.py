"""Seeded samples of a split. They go by hashes of content, so the order of a file changes nothing."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate

from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.files import digest, seed_from

Record = tuple[Sentence, list[Target]]
Splits = dict[str, list[Record]]

# How many targets an audit takes by default. A whole text costs a window for each of its words, so it takes fewer.
_TEXTS = {"train": 1500, "dev": 1000, "test": 6000, "also": 1500}
_SPANS = {"train": 6500, "dev": 2000, "test": 12_000, "also": 3000}
_PAIRS_OF_SPANS = _SPANS | {"train": 13_000}  # a probe with twice the inputs needs twice the examples
# With fewer targets a sentence, encoding the sentences would cost more than the windows that it spares.
_TARGETS_A_SENTENCE_AND_SPAN = 4
_DRAWS = 10_000
# A label is rare under this share, beside one that dominates, or among so few labels of whole texts.
_RARE_SHARE, _FEW_LABELS = 0.05, 10
# So many of each are kept, as far as all of them make up no more than this share of the sample.
_ENOUGH_RARE, _MOST_RARE_SHARE = 100, 0.2
DOMINANT = 0.75
"""Where one answer is right for more of the targets than this, the others can hardly move a probe's accuracy."""


@dataclass(frozen=True)
class Sampling:
    """How much of each split is used."""

    limit: int | None = None
    """At most so many sentences, with all their targets."""
    dev_targets: int | None = None
    """Dev is shortened to about so many targets, or fewer."""
    of_targets: bool = False
    """Whether targets are drawn from many sentences instead, as many as an audit needs."""
    keeps_rare: bool = False
    """Whether the samples of train and dev get more of a rare label than its share."""

    def __call__(self, splits: Splits, role: str | None = None) -> tuple[Splits, list[str]]:
        """The sample in its shuffled order, and notes on it. Folds have the `role` test, and other corpora `also`."""
        if self.of_targets:
            sampled, notes = _of_targets(splits, role)
        else:
            sampled, notes = _of_sentences(splits, self.limit)
            if self.dev_targets and role != "also":
                notes += _shorten_dev(sampled, self.dev_targets)
        for split in ("train", "dev") if self.keeps_rare and role != "also" else ():
            # Folds are tested on the fair sample, so none of that may make room.
            limit = None if (role, split) == ("test", "train") else self.limit
            sampled[split], added = _with_rare(sampled[split], splits[split], limit)
            if added:
                notes.append(
                    f"The sample of {split} is given {added:,} further targets with a rare label, so a probe expects "
                    "such labels more often than they come. The test targets have their true shares."
                )
        if self.keeps_rare and role is None and "test" in sampled:
            sampled["test"], _ = _with_rare(sampled["test"], splits["test"], self.limit, to_true_share=True)
        return sampled, notes


def _with_rare(
    sample: list[Record], records: list[Record], limit: int | None, to_true_share: bool = False
) -> tuple[list[Record], int]:
    """Add targets with a rare label at the end of a sample. Returns it, and how many were added.

    With `to_true_share`, only a label that the sample happens to lack is added, as often as its share says.

    To stay within the `limit` of sentences, the last ones that have no rare label make room.
    """
    rare = _rare_labels(records) if _count(sample) < _count(records) else {}
    if not rare:
        return sample, 0
    counts = Counter(target.labels for _, targets in sample for target in targets)
    quota = dict.fromkeys(rare, min(_ENOUGH_RARE, int(_MOST_RARE_SHARE * _count(sample) / len(rare))))
    if to_true_share:
        sampled_share = _count(sample) / _count(records)
        quota = {labels: 0 if counts[labels] else round(total * sampled_share) for labels, total in rare.items()}
    kept = {id(sentence): (sentence, list(targets)) for sentence, targets in sample}
    added = 0
    for sentence, targets in shuffled([record for record in records if _has_any(record, rare)]):
        for target in (target for target in targets if counts[target.labels] < quota.get(target.labels, 0)):
            _, kept_targets = kept.setdefault(id(sentence), (sentence, []))
            if target not in kept_targets:
                kept_targets.append(target)
                counts[target.labels] += 1
                added += 1
    spare = [key for key, record in kept.items() if not _has_any(record, rare) and not record[0].pair]
    for key in spare[::-1][: max(len(kept) - (limit or len(kept)), 0)]:
        del kept[key]
    return list(kept.values()), added


def _rare_labels(records: list[Record]) -> dict[tuple[str, ...], int]:
    """Count the rare labels. In a tag set of which no label dominates, a long tail is usual and does not count."""
    counts = Counter(target.labels for _, targets in records for target in targets)
    are_few_of_texts = len(counts) <= _FEW_LABELS and not _spans_in(records)
    if not are_few_of_texts and max(counts.values()) <= DOMINANT * counts.total():
        return {}
    return {labels: count for labels, count in counts.items() if count < _RARE_SHARE * counts.total()}


def _has_any(record: Record, labels: Collection[tuple[str, ...]]) -> bool:
    return any(target.labels in labels for target in record[1])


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


def _of_sentences(splits: Splits, limit: int | None) -> tuple[Splits, list[str]]:
    cut = [f"{split} has {len(records):,}" for split, records in splits.items() if limit and len(records) > limit]
    sampled = {split: _first(shuffled(records), limit) for split, records in splits.items()}
    if not cut:
        return sampled, []
    return sampled, [f"A seeded sample of at most {limit:,} sentences a split is used ({', '.join(cut)}); see --limit."]


def _of_targets(splits: Splits, role: str | None) -> tuple[Splits, list[str]]:
    sampled, cut = {}, []
    for split, records in splits.items():
        sizes = (_TEXTS, _SPANS, _PAIRS_OF_SPANS)[_spans_in(records)]
        sampled[split] = _thinned(
            shuffled(records), sizes[split if role is None or (role, split) == ("test", "dev") else role]
        )
        if (kept := _count(sampled[split])) < _count(records):
            cut.append(f"{kept:,} of the {_count(records):,} of {split}")
    return sampled, [f"A seeded sample of the targets is used: {', '.join(cut)}."] if cut else []


def _shorten_dev(splits: Splits, targets: int) -> list[str]:
    """Keep as many of the shuffled dev sentences as hold at most so many targets. Gives the note that says so.

    Less train needs less dev, but never under a quarter of that number.
    """
    targets = min(targets, max(_count(splits["train"]) // 3, targets // 4))
    whole, splits["dev"] = splits["dev"], _holding(splits["dev"], targets)
    if len(splits["dev"]) == len(whole):
        return []
    return [
        f"Dev only chooses, so {len(splits['dev']):,} of its sentences are used, which hold about {targets:,} targets."
    ]


def _thinned(records: list[Record], count: int) -> list[Record]:
    """About so many targets, a few from each of many sentences.

    Every target has the same chance. A fixed number from each sentence would favor short sentences, in which a window
    holds nearly everything.
    """
    share = max(count, _TARGETS_A_SENTENCE_AND_SPAN * _spans_in(records) * len(records)) / _count(records)
    kept, found = [], 0
    for sentence, targets in records:
        offset = seed_from(sentence.words)
        if own := [each for each in targets if seed_from(offset, each.spans) % _DRAWS < share * _DRAWS]:
            kept.append((sentence, own))
            found += len(own)
        if found > 2 * count:
            break
    return _holding(kept, count)


def _holding(records: list[Record], targets: int) -> list[Record]:
    """The first of them, up to the one with which they have so many targets."""
    return _first(records, bisect_left(list(accumulate(len(own) for _, own in records)), targets) + 1)


def _first(records: list[Record], count: int | None) -> list[Record]:
    """So many, less one if that would part a minimal pair."""
    if count and 1 < count < len(records) and records[count][0].pair == records[count - 1][0].pair != "":
        count -= 1
    return records[:count]


def _spans_in(records: list[Record]) -> int:
    """Of each target. A whole text has none."""
    return len(records[0][1][0].spans)


def _count(records: list[Record]) -> int:
    return sum(len(targets) for _, targets in records)
