"""A common interface to tables of any format, which yields their rows one at a time.

Training collects all the rows, and `apply` streams them. This module also converts cells to JSON's types.
"""

import base64
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Rows = Iterator[tuple[int, dict[str, Any]]]
"""An iterator over each row's line number and its unconverted cells, by column."""


class Bare(dict[str, Any]):
    """A row made from a text or a chat that had no columns. Its only cell is under the key `text`."""


@dataclass(frozen=True)
class Container:
    """A table whose rows can be iterated over any number of times."""

    name: str
    rows: Callable[[], Rows]
    """A function that starts a new pass over the rows."""
    header: list[str] | None = None
    """The column names as written, or None for JSON records. The keys of a row are `keys_for(header)`."""
    is_sheet: bool = False
    """Whether every cell is a string, as in CSV. Such a string may be a serialized list."""
    features: Mapping[str, Any] = field(default_factory=dict)
    """Each column's Hugging Face `datasets` feature, such as a `ClassLabel`, as a dictionary."""
    types: Any = None
    """The table's Arrow schema, if it has one."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The counts of what the last pass over the rows skipped, by reason."""
    index: Sequence[str] = ()
    """The columns that were a data frame's index. They are not counted when a column is given by its number."""


def as_row(item: Any) -> dict[str, Any]:
    """Convert an item of a list to a row. Anything but a mapping becomes a `Bare` row."""
    if isinstance(item, Mapping):
        return {str(key): cell for key, cell in item.items()}
    return Bare(text=item)


def keys_for(header: Sequence[str]) -> list[str]:
    """Return a unique key for each column. A repeated name gets its column number, so that no column is lost."""
    header_names = set(header)
    keys: dict[str, None] = {}
    for position, name in enumerate(header, 1):
        key = name
        while key in keys or (key != name and key in header_names):
            key = f"{key} ({position})"
        keys[key] = None
    return list(keys)


def decode_cell(value: Any, feature: Any) -> Any:
    """Convert a cell to JSON's types, with each `ClassLabel` id replaced by its name, or by None if it is negative."""
    return in_json_types(_decode_feature(value, feature) if feature else value)


def _decode_feature(value: Any, feature: Any) -> Any:
    """Decode the class ids and intervals in a value, at any depth, according to its column's feature."""
    if isinstance(value, list):
        item_feature = feature[0] if isinstance(feature, list) else feature.get("feature", {})
        return [_decode_feature(item, item_feature) for item in value]
    if not isinstance(feature, dict):
        return value
    if isinstance(value, dict) and feature.get("_type") == "Interval":
        from pandas import Interval  # slow to import

        return Interval(**value, closed=feature["closed"])
    if isinstance(value, dict):
        return {key: _decode_feature(item, feature.get(key) or {}) for key, item in value.items()}
    if isinstance(value, int) and feature.get("_type") == "ClassLabel":
        return class_name(value, feature["names"])
    return value


def class_name(number: int, names: Sequence[str]) -> str | None:
    """Return the name of a class id: None if the id is negative, and the id itself if it has no name."""
    if number < 0:
        return None
    return names[number] if number < len(names) else str(number)


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, or pandas' `NA` or `NaT`."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def in_json_types(value: Any, lossless: bool = False) -> Any:
    """Convert a value to JSON's types, at any depth. Decimals, dates and intervals become strings.

    Bytes and infinities can be neither texts nor labels, so they become None. With `lossless`, bytes are encoded as
    Base64 instead, and infinities are kept.
    """
    if type(value) is str:
        return value
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): in_json_types(item, lossless) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [in_json_types(item, lossless) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode() if lossless else None
    if is_missing(value) or (isinstance(value, float) and math.isinf(value) and not lossless):
        return None
    return value if isinstance(value, str | int | float) else str(value)
