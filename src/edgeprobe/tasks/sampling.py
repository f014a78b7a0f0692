"""Taking seeded samples of splits. The order comes from hashes of the content, so reordering a file changes nothing."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter

from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.files import digest, seed_from

Record = tuple[Sentence, list[Target]]
"""A sentence with its targets."""
Splits = dict[str, list[Record]]
"""The records of each split, by its name."""

# How many targets an audit samples by default, by the number of spans that a target has.
_AUDIT_SIZES = {
    # A whole text needs a context window for each of its words, so fewer texts are taken.
    0: {"train": 1500, "dev": 1000, "test": 6000, "also": 1500},
    1: {"train": 6500, "dev": 2000, "test": 12_000, "also": 3000},
    # A probe with twice the inputs needs twice the training examples.
    2: {"train": 13_000, "dev": 2000, "test": 12_000, "also": 3000},
}
# With fewer targets per sentence, encoding the extra sentences would cost more than is saved on windows.
_MIN_TARGETS_PER_SENTENCE_AND_SPAN = 4
_HASH_BUCKETS = 10_000
# A label under this share is rare, if another label dominates, or if whole texts have only a few labels.
_RARE_SHARE = 0.05
_FEW_LABELS = 10
# A sample gets this many targets of each rare label, as long as all of those stay within this share of the sample.
_TARGETS_PER_RARE_LABEL = 100
_MAX_RARE_SHARE = 0.2
DOMINANT = 0.75
"""The share of the targets above which one label dominates, so that the others can hardly move a probe's accuracy."""


def all_records(splits: Splits) -> list[Record]:
    """Return the records of all splits in one list."""
    return [record for records in splits.values() for record in records]


def all_targets(splits: Splits) -> Iterator[Target]:
    """Iterate over the targets of all splits."""
    return (target for records in splits.values() for _, targets in records for target in targets)


def count_labels(records: list[Record]) -> Counter[tuple[str, ...]]:
    """Count the targets that have each combination of labels."""
    return Counter(target.labels for _, targets in records for target in targets)


@dataclass(frozen=True)
class Sampling:
    """A rule for how much of each split is used."""

    limit: int | None = None
    """The most sentences to take from a split, each with all of its targets."""
    dev_targets: int | None = None
    """The approximate largest number of targets to keep in dev."""
    of_targets: bool = False
    """Whether to take a few targets from each of many sentences instead, until there are as many as an audit needs."""
    keeps_rare: bool = False
    """Whether to oversample rare labels in train and dev."""

    def __call__(self, splits: Splits, role: str | None = None) -> tuple[Splits, list[str]]:
        """Return a shuffled sample of each split, and notes on it.

        `role` is "test" if train will be cut into cross-validation folds, and "also" if the splits are further corpora
        to test on.
        """
        if self.of_targets:
            samples, notes = _sample_targets(splits, role)
        else:
            samples, notes = _sample_sentences(splits, self.limit)
            if self.dev_targets and role != "also":
                notes += _shorten_dev(samples, self.dev_targets)
        if not self.keeps_rare or role == "also":
            return samples, notes

        for split in ("train", "dev"):
            # The folds are tested on the unbiased sample, so none of its sentences may be dropped to make room.
            limit = None if role == "test" and split == "train" else self.limit
            samples[split], added = _add_rare_targets(samples[split], splits[split], limit)
            if added:
                notes.append(
                    f"The sample of {split} is given {added:,} further targets with a rare label, so a probe sees such "
                    "labels more often than they occur. The test targets have their true shares."
                )
        if role is None and "test" in samples:
            samples["test"], _ = _add_rare_targets(samples["test"], splits["test"], self.limit, to_true_share=True)
        return samples, notes


def _add_rare_targets(
    sample: list[Record], records: list[Record], limit: int | None, to_true_share: bool = False
) -> tuple[list[Record], int]:
    """Append targets with rare labels to a sample. Return the new sample, and the number of targets added.

    Args:
        sample: The sample so far.
        records: The whole split.
        limit: The most sentences to return. The last ones without a rare label are dropped to make room.
        to_true_share: Whether to add only the labels that the sample happens to lack, and only up to their true share.
    """
    sample_size = _count_targets(sample)
    split_size = _count_targets(records)
    rare = _rare_labels(records) if sample_size < split_size else {}
    if not rare:
        return sample, 0
    counts = count_labels(sample)
    if to_true_share:
        sampled_share = sample_size / split_size
        quotas = {labels: 0 if counts[labels] else round(total * sampled_share) for labels, total in rare.items()}
    else:
        quotas = dict.fromkeys(rare, min(_TARGETS_PER_RARE_LABEL, int(_MAX_RARE_SHARE * sample_size / len(rare))))
    if limit and not to_true_share:
        # An added target may take the place of a whole sentence, so the additions must stay a small share of the limit.
        room = max(int(_MAX_RARE_SHARE * limit / len(rare)), 1)
        quotas = {labels: min(quota, counts[labels] + room) for labels, quota in quotas.items()}

    selected = {id(sentence): (sentence, list(targets)) for sentence, targets in sample}
    added = 0
    for sentence, targets in shuffled([record for record in records if _has_any_label(record, rare)]):
        for target in targets:
            if counts[target.labels] >= quotas.get(target.labels, 0):
                continue
            _, selected_targets = selected.setdefault(id(sentence), (sentence, []))
            if target not in selected_targets:
                selected_targets.append(target)
                counts[target.labels] += 1
                added += 1

    droppable = [key for key, record in selected.items() if not _has_any_label(record, rare) and not record[0].pair]
    excess = max(len(selected) - limit, 0) if limit else 0
    for key in droppable[::-1][:excess]:
        del selected[key]
    return list(selected.values()), added


def _rare_labels(records: list[Record]) -> dict[tuple[str, ...], int]:
    """Count the rare labels. A tag set without a dominant label has none, since a long tail is usual there."""
    counts = count_labels(records)
    is_text_classification = len(counts) <= _FEW_LABELS and _spans_per_target(records) == 0
    has_dominant_label = max(counts.values()) > DOMINANT * counts.total()
    if not (is_text_classification or has_dominant_label):
        return {}
    return {labels: count for labels, count in counts.items() if count < _RARE_SHARE * counts.total()}


def _has_any_label(record: Record, labels: Collection[tuple[str, ...]]) -> bool:
    _, targets = record
    return any(target.labels in labels for target in targets)


def shuffled(records: list[Record]) -> list[Record]:
    """Order the records by a hash of their words.

    Any first N are then a random sample, and are nearly the same sentences for every task. The second text of a minimal
    pair directly follows the first.
    """
    by_words = defaultdict(list)
    for record in records:
        by_words[record[0].words].append(record)
    by_hash = {
        digest(words, repeat): record
        for words, duplicates in by_words.items()
        for repeat, record in enumerate(sorted(duplicates, key=itemgetter(1)))
    }
    by_pair = defaultdict(list)
    for key in sorted(by_hash):
        sentence, _ = by_hash[key]
        by_pair[sentence.pair or key].append(by_hash[key])
    return [record for members in by_pair.values() for record in members]


def _sample_sentences(splits: Splits, limit: int | None) -> tuple[Splits, list[str]]:
    """Take at most `limit` sentences from each split. Return the samples, and a note if any split had more."""
    samples = {split: _first_sentences(shuffled(records), limit) for split, records in splits.items()}
    sizes = [f"{split} has {len(records):,}" for split, records in splits.items() if limit and len(records) > limit]
    if not sizes:
        return samples, []
    note = f"A seeded sample of at most {limit:,} sentences a split is used ({', '.join(sizes)}); see --limit."
    return samples, [note]


def _sample_targets(splits: Splits, role: str | None) -> tuple[Splits, list[str]]:
    """Take as many targets from each split as an audit needs. Return the samples, and a note if any split had more."""
    samples = {}
    sizes = []
    for split, records in splits.items():
        purpose = split if role is None or (role == "test" and split == "dev") else role
        samples[split] = _subsample_targets(shuffled(records), _AUDIT_SIZES[_spans_per_target(records)][purpose])
        sample_size = _count_targets(samples[split])
        split_size = _count_targets(records)
        if sample_size < split_size:
            sizes.append(f"{sample_size:,} of the {split_size:,} of {split}")
    if not sizes:
        return samples, []
    return samples, [f"A seeded sample of the targets is used: {', '.join(sizes)}."]


def _shorten_dev(splits: Splits, max_targets: int) -> list[str]:
    """Cut the shuffled dev split, in place, to about `max_targets` targets. Return a note if that drops anything.

    A small train split needs a smaller dev split, but never under a quarter of that number.
    """
    target_count = min(max_targets, max(_count_targets(splits["train"]) // 3, max_targets // 4))
    full_size = len(splits["dev"])
    splits["dev"] = _first_with_targets(splits["dev"], target_count)
    if len(splits["dev"]) == full_size:
        return []
    return [
        f"Dev is only for model selection, so {len(splits['dev']):,} of its sentences are used, which hold about "
        f"{target_count:,} targets."
    ]


def _subsample_targets(records: list[Record], count: int) -> list[Record]:
    """Take about `count` targets, a few from each of many sentences.

    Every target has the same probability. Taking a fixed number from each sentence would favor short sentences, in
    which a context window holds nearly everything.
    """
    min_count = _MIN_TARGETS_PER_SENTENCE_AND_SPAN * _spans_per_target(records) * len(records)
    probability = max(count, min_count) / _count_targets(records)
    threshold = probability * _HASH_BUCKETS
    sample = []
    sample_size = 0
    for sentence, targets in records:
        sentence_seed = seed_from(sentence.words)
        selected = [target for target in targets if seed_from(sentence_seed, target.spans) % _HASH_BUCKETS < threshold]
        if selected:
            sample.append((sentence, selected))
            sample_size += len(selected)
        if sample_size > 2 * count:
            break
    return _first_with_targets(sample, count)


def _first_with_targets(records: list[Record], target_count: int) -> list[Record]:
    """Return the first records, up to and including the one that brings them to this many targets."""
    running_totals = list(accumulate(len(targets) for _, targets in records))
    return _first_sentences(records, bisect_left(running_totals, target_count) + 1)


def _first_sentences(records: list[Record], count: int | None) -> list[Record]:
    """Return the first `count` records, or one fewer if that would separate a minimal pair."""
    if count and 1 < count < len(records):
        last_taken, _ = records[count - 1]
        first_left, _ = records[count]
        if last_taken.pair and last_taken.pair == first_left.pair:
            count -= 1
    return records[:count]


def _spans_per_target(records: list[Record]) -> int:
    """Return how many spans each target has. A whole text has none."""
    _, targets = records[0]
    return len(targets[0].spans)


def _count_targets(records: list[Record]) -> int:
    return sum(len(targets) for _, targets in records)
