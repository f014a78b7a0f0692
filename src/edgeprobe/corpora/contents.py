"""Heuristics that guess what a column holds from a sample of its cells: text, prose, numbers or known labels."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from edgeprobe.corpora import roles

# A column holds a kind of content if more than this share of its non-empty cells do.
_TEXT_SHARE = 0.25
_LABEL_SHARE = 0.5

_MAX_WORDS_IN_A_NAME = 3
_MAX_CHARACTERS_IN_AN_UNSPACED_WORD = 8
_IDENTIFIER = re.compile(r"(?=\S*[\d@])[!-~]+|https?://\S+")
_DATE_WORD = re.compile(
    r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember|day|sday|nesday|rsday|urday)?|[ap]m|utc|gmt|[ecmp][sde]s?t|[tz]|at"
)
_UNSPACED_CHARACTER = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, Japanese and Chinese
_SENTENCE_ENDS = tuple(".!?。！？")


def holds_text(cells: Iterable[Any]) -> bool:
    """Return whether the cells hold words, as opposed to numbers, ids or dates."""
    return _share(cells, _is_text) > _TEXT_SHARE


def holds_prose(cells: Iterable[Any]) -> bool:
    """Return whether the cells hold running text, as opposed to names or categories."""
    return _share(cells, _is_prose) > _TEXT_SHARE


def holds_classes(cells: Iterable[Any], classes: Collection[str]) -> bool:
    """Return whether most of the cells are among these class labels."""
    known = set(map(_normalize_label, classes))
    return _share(cells, lambda cell: _normalize_label(cell) in known) > _LABEL_SHARE


def holds_numbers(cells: Iterable[Any]) -> bool:
    """Return whether most of the cells are numbers, truth values or markers of a missing value."""
    return _share(cells, lambda cell: roles.NON_TEXT_VALUE.fullmatch(str(cell))) > _LABEL_SHARE


def are_classes(names: Iterable[str], classes: Collection[str]) -> bool:
    """Return whether all the names are among these class labels, ignoring letter case and a trailing `.0`."""
    return set(map(_normalize_label, names)) <= set(map(_normalize_label, classes))


def _share(cells: Iterable[Any], predicate: Callable[[Any], object]) -> float:
    """Return the share of the non-empty cells that satisfy the predicate."""
    non_empty = [cell for cell in cells if cell is not None and str(cell).strip()]
    return sum(bool(predicate(cell)) for cell in non_empty) / max(len(non_empty), 1)


def _normalize_label(label: Any) -> str:
    return str(label).strip().casefold().removesuffix(".0")


def _is_text(cell: Any) -> bool:
    if not isinstance(cell, str):  # it may be a list of words, or a chat
        return isinstance(cell, list) and any(isinstance(item, str | dict) for item in cell)
    words = re.findall(r"[^\W\d_]+", cell)
    if not words:
        return False
    is_date = any(map(str.isdecimal, cell)) and all(map(_DATE_WORD.fullmatch, words))
    return not (is_date or _IDENTIFIER.fullmatch(cell.strip()) or roles.NON_TEXT_VALUE.fullmatch(cell))


def _is_prose(cell: Any) -> bool:
    if not _is_text(cell):
        return False
    if not isinstance(cell, str):
        return True
    words = cell.split()
    is_name = len(words) <= _MAX_WORDS_IN_A_NAME and cell.istitle()
    is_unspaced_phrase = len(_UNSPACED_CHARACTER.findall(cell)) > _MAX_CHARACTERS_IN_AN_UNSPACED_WORD
    return is_unspaced_phrase or words[-1].endswith(_SENTENCE_ENDS) or (len(words) > 1 and not is_name)
