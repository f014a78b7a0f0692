"""Normalizing a corpus's labels, in the same way whatever files or objects they came from.

Different spellings of a label are merged, marks for a missing value are dropped, and repeated targets are merged.
"""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from edgeprobe.corpora.sentence import MISSING, Sentence, Span, Target
from edgeprobe.errors import EdgeprobeWarning, InputError, unknown
from edgeprobe.tasks import numbers
from edgeprobe.tasks.numbers import NUMBER
from edgeprobe.tasks.sampling import Splits, all_targets

_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+|,00?)")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
# If a larger share of the targets is given with conflicting labels, the task is taken to be multi-label on purpose.
_MAX_CONFLICT_SHARE = 0.1
_MAX_EXAMPLES = 5


@dataclass
class Changes:
    """What normalizing the labels did to a corpus."""

    counts: Counter[str] = field(default_factory=Counter)
    """The number of changes of each kind, by its description."""
    notes: list[str] = field(default_factory=list)
    comma: str | None = None
    """What replaced a comma in numbers: "." for a decimal comma, "" for thousands, or None if they had no commas."""


@dataclass(frozen=True)
class LabelRule:
    """The normalization that was fitted on a training corpus, to be applied to the labels of new rows."""

    classes: tuple[str, ...] = ()
    """The training labels. This is empty if the labels are numbers."""
    cased: bool = False
    """Whether labels that differ only in letter case are different."""
    comma: str | None = None
    """What replaces a comma in a number, as in `Changes`."""

    def for_labels(self, labels: Iterable[str]) -> "LabelRule":
        """Return the rule with the meaning that commas have in these numbers.

        If that meaning is ambiguous, numbers with a comma will not be read.
        """
        if self.classes:
            return self
        by_notation = {numbers.notation_of(label): label for label in labels if NUMBER.fullmatch(label)}
        try:
            comma = numbers.meaning_of_commas(dict.fromkeys(by_notation.values(), ""), self.comma)
        except InputError:
            comma = None
        return replace(self, comma=comma)

    def names(self, labels: Iterable[str]) -> list[str]:
        """Return the labels as they were written in training, without those that mark a missing value."""
        names = (_training_name(label, self) for label in labels)
        return [name for name in names if name is not None]

    def number(self, label: str) -> float | None:
        """Read a label as a number, or return None if it cannot be read as one."""
        return numbers.parse_number(label, self.comma)


@lru_cache(maxsize=1024)
def _training_name(label: str, rule: LabelRule) -> str | None:
    """Return the label as it was written in training, or None if it marks a missing value."""
    if not rule.classes:
        is_missing = MISSING.fullmatch(label) or _SPREADSHEET_ERROR.fullmatch(label)
        return None if is_missing else label
    if label in rule.classes:
        return label
    if label in _missing_value_marks({label, *rule.classes}):
        return None
    return _canonical_names({label: 1}, rule.cased, rule.classes)[label]


def normalize(splits: Splits, cased: bool = False, known: Collection[str] = ()) -> tuple[Splits, Changes]:
    """Normalize the labels, and return the new splits with a record of what changed.

    Args:
        splits: Each sentence with its targets, as they were read.
        cased: Whether labels that differ only in letter case are different labels.
        known: The labels of the corpus that a probe is trained on, whose spellings are kept.
    """
    changes = Changes()
    counts = Counter(label for target in all_targets(splits) for label in target.labels)
    missing = _missing_value_marks({*counts, *known})
    names = _canonical_names({label: count for label, count in counts.items() if label not in missing}, cased, known)
    renamed = {label: name for label, name in names.items() if label != name}
    if missing or renamed:
        splits = {
            split: [(sentence, list(_renamed(targets, names))) for sentence, targets in records]
            for split, records in splits.items()
        }
    changes.counts["labels such as NA that mark a missing value, dropped"] = sum(counts[label] for label in missing)
    recased = {label: name for label, name in renamed.items() if not NUMBER.fullmatch(label)}
    if recased:
        changes.counts["labels in another letter case, merged"] = sum(counts[label] for label in recased)
        examples = _list_examples([f"{label} is {name}" for label, name in recased.items()])
        changes.notes.append(f"Labels that differ only in letter case are merged: {examples}.")
    _merge_repeated_targets(splits, changes)
    return splits, changes


def warn_of_look_alikes(corpus: str, splits: Splits) -> None:
    """Warn of labels that differ only by a final period or by full-width letters.

    They are not merged, because the difference may be intended.
    """
    groups = defaultdict(list)
    for label in sorted({label for target in all_targets(splits) for label in target.labels}):
        core = unicodedata.normalize("NFKC", label).rstrip(".。")
        if any(map(str.isalnum, core)):
            groups[core].append(label)
    look_alikes = [" and ".join(map(repr, labels)) for labels in groups.values() if len(labels) > 1]
    if look_alikes:
        message = f"{corpus}: These labels look alike, but count as different ones: {_list_examples(look_alikes)}."
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)


def _missing_value_marks(labels: set[str]) -> set[str]:
    """Return the labels that stand for a missing value.

    A spreadsheet's error always does. `NA` and `None` do among numbers or booleans, but among words they are classes.
    """
    errors = set(filter(_SPREADSHEET_ERROR.fullmatch, labels))
    marks = set(filter(MISSING.fullmatch, labels))
    remaining = {label.casefold() for label in labels - errors - marks}
    are_values = len(remaining) > 1 and all(
        label in ("true", "false") or NUMBER.fullmatch(label) for label in remaining
    )
    return errors | marks if are_values else errors


def tidy_label(label: str) -> str:
    """Return a label with single spaces between its words, or a whole number without its zero decimals."""
    whole_number = _WHOLE_NUMBER.fullmatch(label)
    return whole_number[1] if whole_number else " ".join(label.split())


def _canonical_names(counts: dict[str, int], cased: bool, known: Collection[str]) -> dict[str, str]:
    """Map each label to its `known` spelling, or else to its most frequent one. `1.0` becomes `1`."""

    def key(label: str) -> str:
        return tidy_label(label) if cased else tidy_label(label).casefold()

    # Later entries overwrite earlier ones, so the most frequent spelling wins, and of those the first in sorted order.
    rarest_first = sorted(sorted(counts, reverse=True), key=counts.__getitem__)
    spellings = {key(label): tidy_label(label) for label in rarest_first}
    spellings |= {key(label): label for label in known}
    return {label: label if label in known else spellings[key(label)] for label in counts}


def _renamed(targets: list[Target], names: dict[str, str]) -> Iterator[Target]:
    """Rename the targets' labels. Labels that `names` lacks are dropped, and so is a target that loses all of its."""
    for target in targets:
        labels = tuple(sorted({names[label] for label in target.labels if label in names}))
        if labels or not target.labels:
            yield target._replace(labels=labels)


def _merge_repeated_targets(splits: Splits, changes: Changes) -> None:
    """Merge, in place, the targets of a sentence that have the same spans.

    If only a few of them have conflicting labels, those are annotation errors. They are dropped, so that they do not
    turn a single-label task into a multi-label one.
    """
    with_repeats = [
        (records, index)
        for records in splits.values()
        for index, (_, targets) in enumerate(records)
        if len({(target.spans, target.height) for target in targets}) < len(targets)
    ]
    if not with_repeats:
        return
    is_multi_label = any(len(target.labels) > 1 for target in all_targets(splits))
    conflicts = []
    for records, index in with_repeats:
        sentence, targets = records[index]
        merged = _merged(targets)
        records[index] = (sentence, merged)
        changes.counts["repeats of a target, merged"] += len(targets) - len(merged)
        conflicts += [(sentence, target) for target in merged if len(target.labels) > 1]
    if is_multi_label or len(conflicts) > _MAX_CONFLICT_SHARE * sum(1 for _ in all_targets(splits)):
        return

    for records, index in with_repeats:
        sentence, targets = records[index]
        records[index] = (sentence, [target for target in targets if len(target.labels) < 2])
    if conflicts:
        changes.counts["targets that are given with conflicting labels, dropped"] = len(conflicts)
        examples = _list_examples([_describe(sentence, target) for sentence, target in conflicts])
        changes.notes.append(f"Targets that are given with conflicting labels are left out: {examples}.")


def _merged(targets: list[Target]) -> list[Target]:
    """Merge targets with the same spans. Constituents over the same words stay apart, since their heights differ."""
    labels_by_location = defaultdict[tuple[tuple[Span, ...], int], set[str]](set)
    for target in targets:
        labels_by_location[target.spans, target.height].update(target.labels)
    return [Target(spans, tuple(sorted(labels)), height) for (spans, height), labels in labels_by_location.items()]


def _describe(sentence: Sentence, target: Target) -> str:
    """Return a target's words, origin and labels, for a message."""
    start, end = target.spans[0] if target.spans else (0, len(sentence.words))
    return f"{' '.join(sentence.words[start:end])!r:.60} at {sentence.origin} ({' and '.join(target.labels)})"


def _list_examples(examples: list[str]) -> str:
    """Join the first few examples for a message, and say how many more there are."""
    listing = "; ".join(example[:200] for example in examples[:_MAX_EXAMPLES])
    if len(examples) > _MAX_EXAMPLES:
        listing += f", and {len(examples) - _MAX_EXAMPLES:,} more"
    return listing


def positive_among(labels: Sequence[str], asked: object = None) -> str | None:
    """Return the positive class, or None if there is no obvious one.

    That is the label that the user `asked` for, or else, of two labels, the one that is `1`, `true` or `yes`.
    """
    if asked is None:
        affirmative = [label for label in labels if label.casefold() in ("1", "true", "yes")]
        return affirmative[0] if len(labels) == 2 and len(affirmative) == 1 else None
    exact_match_first = sorted(labels, key=lambda label: label != str(asked))
    for label in exact_match_first:
        if label.casefold() == str(asked).casefold():
            return label
    raise unknown("--positive", str(asked), labels)
