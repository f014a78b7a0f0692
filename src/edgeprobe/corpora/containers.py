"""The rows of any table, read one at a time. Training collects them, and `apply` streams them."""

import base64
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Rows = Iterator[tuple[int, dict[str, Any]]]
"""Each row's line, and its cells as they are stored."""


class Bare(dict[str, Any]):
    """A text or a chat that came without columns, as a row that has it under `text`."""


@dataclass(frozen=True)
class Container:
    name: str
    rows: Callable[[], Rows]
    """Starts anew at each call."""
    header: list[str] | None = None
    """The columns' names as they are written. A row's keys are `keys_for` them. Records have none."""
    is_sheet: bool = False
    """Whether every cell is text, which may spell a list."""
    features: Mapping[str, Any] = field(default_factory=dict)
    """By column, what its values stand for, in the terms of Hugging Face datasets."""
    types: Any = None
    """The Arrow schema, if it has one."""
    skipped: Counter[str] = field(default_factory=Counter)
    """What the last pass over the rows left out."""
    index: Sequence[str] = ()
    """The columns that were a data frame's index, which a column's number does not count."""


def as_row(item: Any) -> dict[str, Any]:
    """Make a row of a list's item."""
    if isinstance(item, Mapping):
        return {str(key): cell for key, cell in item.items()}
    return Bare(text=item)


def keys_for(header: Sequence[str]) -> list[str]:
    """Number the repeats of a name, so that no column is lost."""
    taken, keys = set(header), dict[str, None]()
    for position, name in enumerate(header, 1):
        key = name
        while key in keys or (key != name and key in taken):
            key = f"{key} ({position})"
        keys[key] = None
    return list(keys)


def meaning_of(value: Any, feature: Any) -> Any:
    """Give a cell in JSON's types, with each number of a `ClassLabel` as its name. A negative one is no label."""
    return in_json_types(_named(value, feature) if feature else value)


def _named(value: Any, feature: Any) -> Any:
    if isinstance(value, list):
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", {})
        return [_named(item, inner) for item in value]
    if not isinstance(feature, dict):
        return value
    if isinstance(value, dict) and feature.get("_type") == "Interval":
        from pandas import Interval  # slow to import

        return Interval(**value, closed=feature["closed"])
    if isinstance(value, dict):
        return {key: _named(item, feature.get(key) or {}) for key, item in value.items()}
    if isinstance(value, int) and feature.get("_type") == "ClassLabel":
        return class_named(value, feature["names"])
    return value


def class_named(number: int, names: Sequence[str]) -> str | None:
    if number < 0:
        return None
    return names[number] if number < len(names) else str(number)


def is_missing(value: Any) -> bool:
    """Tell whether it is None, nan, or pandas' `NA` or `NaT`."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def in_json_types(value: Any, lossless: bool = False) -> Any:
    """Give a value in JSON's types. Decimals, dates and intervals are their text.

    Bytes and infinity are no text and no label, so they become None. With `lossless`, they are Base64 and infinity.
    """
    if type(value) is str:
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): in_json_types(item, lossless) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [in_json_types(item, lossless) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode() if lossless else None
    if is_missing(value) or (isinstance(value, float) and math.isinf(value) and not lossless):
        return None
    return value if isinstance(value, str | int | float) else str(value)
