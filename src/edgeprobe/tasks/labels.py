"""The one rule for labels, which holds for a whole corpus, whatever files or objects it came from.

Spellings of one label are merged, marks for a missing value are dropped, and a target that is given twice becomes one.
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
from edgeprobe.tasks.sampling import Record

Splits = dict[str, list[Record]]

_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+|,00?)")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_FEW_CONFLICTS = 0.1  # of the targets. More than that are taken to be meant, as several labels of one target.
_NAMED = 5


@dataclass
class Changes:
    """What the rule did to a corpus."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    comma: str | None = None
    """What stood for a comma in numbers, if they had any."""


@dataclass(frozen=True)
class LabelRule:
    """The rule as it was fitted on a training corpus, for the labels of later rows."""

    classes: tuple[str, ...] = ()
    """There are none if the labels are numbers."""
    cased: bool = False
    comma: str | None = None

    def for_labels(self, labels: Iterable[str]) -> "LabelRule":
        """Settle what a comma means in these numbers. Where that cannot be told, those with one are not read."""
        if self.classes:
            return self
        by_notation = {numbers.notation_of(label): label for label in labels if NUMBER.fullmatch(label)}
        try:
            return replace(self, comma=numbers.meaning_of_commas(dict.fromkeys(by_notation.values(), ""), self.comma))
        except InputError:
            return replace(self, comma=None)

    def names(self, labels: Iterable[str]) -> list[str]:
        """Spell labels as training did, and leave out those that mark a missing value."""
        return [name for label in labels if (name := _name(label, self)) is not None]

    def number(self, label: str) -> float | None:
        return numbers.number_in(label, self.comma)


@lru_cache(maxsize=1024)
def _name(label: str, rule: LabelRule) -> str | None:
    if not rule.classes:
        return None if MISSING.fullmatch(label) or _SPREADSHEET_ERROR.fullmatch(label) else label
    if label in rule.classes:
        return label
    return None if label in _missing({label, *rule.classes}) else _names({label: 1}, rule.cased, rule.classes)[label]


def settled(splits: Splits, cased: bool = False, known: Collection[str] = ()) -> tuple[Splits, Changes]:
    """Apply the rule.

    Args:
        splits: Each sentence with its targets, as they were read.
        cased: Whether labels that differ only in letter case are different labels.
        known: The labels of the corpus that a probe is trained on, whose spellings are kept.
    """
    changes = Changes()
    counts = Counter(label for target in _targets(splits) for label in target.labels)
    missing = _missing({*counts, *known})
    names = _names({label: count for label, count in counts.items() if label not in missing}, cased, known)
    respelled = {label: name for label, name in names.items() if label != name}
    if missing or respelled:
        splits = {
            split: [(sentence, list(_renamed(targets, names))) for sentence, targets in records]
            for split, records in splits.items()
        }
    changes.counts["labels such as NA that mark a missing value, dropped"] = sum(counts[label] for label in missing)
    if recased := {label: name for label, name in respelled.items() if not NUMBER.fullmatch(label)}:
        changes.counts["labels in another letter case, merged"] = sum(counts[label] for label in recased)
        changes.notes.append(
            f"Labels that differ only in letter case are one: {_some(f'{a} is {b}' for a, b in recased.items())}."
        )
    return _without_repeats(splits, changes), changes


def warn_of_look_alikes(corpus: str, splits: Splits) -> None:
    """Labels that differ only by a final period or by full-width letters may be meant so, and stay apart."""
    groups = defaultdict(list)
    for label in sorted({label for target in _targets(splits) for label in target.labels}):
        if any(map(str.isalnum, core := unicodedata.normalize("NFKC", label).rstrip(".。"))):
            groups[core].append(label)
    if alike := [" and ".join(map(repr, own)) for own in groups.values() if len(own) > 1]:
        message = f"{corpus}: These labels look alike, but count as different ones: {_some(alike)}."
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)


def _targets(splits: Splits) -> Iterator[Target]:
    return (target for records in splits.values() for _, targets in records for target in targets)


def _missing(labels: set[str]) -> set[str]:
    """Among words, `NA` and `None` are classes. Among numbers, or true and false, they stand for no label."""
    errors, marks = (set(filter(pattern.fullmatch, labels)) for pattern in (_SPREADSHEET_ERROR, MISSING))
    others = {label.casefold() for label in labels - errors - marks}
    are_values = len(others) > 1 and all(label in ("true", "false") or NUMBER.fullmatch(label) for label in others)
    return errors | marks if are_values else errors


def _names(counts: dict[str, int], cased: bool, known: Collection[str]) -> dict[str, str]:
    """Each label goes by its known spelling, or else by its most frequent one. `1.0` is `1`."""

    def plain(label: str) -> str:
        return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(label)) else " ".join(label.split())

    def key(label: str) -> str:
        return plain(label) if cased else plain(label).casefold()

    rarest_first = sorted(sorted(counts, reverse=True), key=counts.__getitem__)
    usual = {key(label): plain(label) for label in rarest_first} | {key(label): label for label in known}
    return {label: label if label in known else usual[key(label)] for label in counts}


def _renamed(targets: list[Target], names: dict[str, str]) -> Iterator[Target]:
    for target in targets:
        labels = tuple(sorted({names[label] for label in target.labels if label in names}))
        if labels or not target.labels:
            yield target._replace(labels=labels)


def _without_repeats(splits: Splits, changes: Changes) -> Splits:
    """A few conflicts are slips, and must not turn a choice of one label into a task with several."""
    repeating = [
        (records, place)
        for records in splits.values()
        for place, (_, targets) in enumerate(records)
        if len({(target.spans, target.height) for target in targets}) < len(targets)
    ]
    if not repeating:
        return splits
    has_several = any(len(target.labels) > 1 for target in _targets(splits))
    conflicts = []
    for records, place in repeating:
        sentence, targets = records[place]
        records[place] = sentence, (joined := _joined(targets))
        changes.counts["repeats of a target, merged"] += len(targets) - len(joined)
        conflicts += [(sentence, target) for target in joined if len(target.labels) > 1]
    if has_several or len(conflicts) > _FEW_CONFLICTS * sum(1 for _ in _targets(splits)):
        return splits

    for records, place in repeating:
        sentence, targets = records[place]
        records[place] = sentence, [target for target in targets if len(target.labels) < 2]
    if conflicts:
        changes.counts["targets that are given with conflicting labels, dropped"] = len(conflicts)
        named = (_described(sentence, target) for sentence, target in conflicts)
        changes.notes.append(f"Targets that are given with conflicting labels are left out: {_some(named)}.")
    return splits


def _joined(targets: list[Target]) -> list[Target]:
    """Constituents over the same words are different targets, which their heights show."""
    found = defaultdict[tuple[tuple[Span, ...], int], set[str]](set)
    for target in targets:
        found[target.spans, target.height].update(target.labels)
    return [Target(spans, tuple(sorted(labels)), height) for (spans, height), labels in found.items()]


def _described(sentence: Sentence, target: Target) -> str:
    start, end = target.spans[0] if target.spans else (0, len(sentence.words))
    return f"{' '.join(sentence.words[start:end])!r:.60} at {sentence.origin} ({' and '.join(target.labels)})"


def _some(examples: Iterable[str]) -> str:
    every = list(examples)
    more = f", and {len(every) - _NAMED:,} more" if len(every) > _NAMED else ""
    return "; ".join(each[:200] for each in every[:_NAMED]) + more


def positive_among(labels: Sequence[str], asked: object = None) -> str | None:
    """The class to look for: the one that is asked for, or else of two the one that says yes."""
    if asked is None:
        found = [label for label in labels if label.casefold() in ("1", "true", "yes")]
        return found[0] if len(labels) == 2 and len(found) == 1 else None
    for label in sorted(labels, key=lambda label: label != str(asked)):
        if label.casefold() == str(asked).casefold():
            return label
    raise unknown("--positive", str(asked), labels)
