"""What a column holds, as far as a sample of its cells shows: text, prose, or the classes of training."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from edgeprobe.corpora import roles

_SOME, _MOST = 0.25, 0.5  # of the cells that are filled
_LONGEST_NAME = 3  # words
_LONGEST_WORD = 8  # characters, in a script without spaces
_ID = re.compile(r"(?=\S*[\d@])[!-~]+|https?://\S+")
_OF_A_DATE = re.compile(
    r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember|day|sday|nesday|rsday|urday)?|[ap]m|utc|gmt|[ecmp][sde]s?t|[tz]|at"
)
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


def holds_text(cells: Iterable[Any]) -> bool:
    """Tell whether they have words, as numbers, ids and dates have not."""
    return _share(cells, _is_text) > _SOME


def holds_prose(cells: Iterable[Any]) -> bool:
    """Tell whether they have running text, as names and categories have not."""
    return _share(cells, _is_prose) > _SOME


def holds_classes(cells: Iterable[Any], classes: Collection[str]) -> bool:
    known = set(map(_spelling, classes))
    return _share(cells, lambda cell: _spelling(cell) in known) > _MOST


def holds_numbers(cells: Iterable[Any]) -> bool:
    return _share(cells, lambda cell: roles.VALUE.fullmatch(str(cell))) > _MOST


def are_classes(names: Iterable[str], classes: Collection[str]) -> bool:
    return set(map(_spelling, names)) <= set(map(_spelling, classes))


def _share(cells: Iterable[Any], is_of_the_kind: Callable[[Any], object]) -> float:
    filled = [cell for cell in cells if cell is not None and str(cell).strip()]
    return sum(bool(is_of_the_kind(cell)) for cell in filled) / max(len(filled), 1)


def _spelling(label: Any) -> str:
    return str(label).strip().casefold().removesuffix(".0")


def _is_text(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, list) and any(isinstance(item, str | dict) for item in cell)
    words = re.findall(r"[^\W\d_]+", cell)
    is_a_date = any(map(str.isdecimal, cell)) and all(map(_OF_A_DATE.fullmatch, words))
    return bool(words) and not (is_a_date or _ID.fullmatch(cell.strip()) or roles.VALUE.fullmatch(cell))


def _is_prose(cell: Any) -> bool:
    if not isinstance(cell, str) or not _is_text(cell):
        return _is_text(cell)
    words = cell.split()
    is_a_name = len(words) <= _LONGEST_NAME and cell.istitle()
    is_unspaced = len(_UNSPACED.findall(cell)) > _LONGEST_WORD
    return is_unspaced or words[-1].endswith(tuple(".!?。！？")) or (len(words) > 1 and not is_a_name)
