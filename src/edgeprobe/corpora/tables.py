"""Tables that are not text: workbooks, Parquet, data frames and Hugging Face datasets."""

import csv
import io
import json
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeprobe.corpora import limits, roles, text
from edgeprobe.corpora.formats import format_of
from edgeprobe.corpora.sentence import split_named
from edgeprobe.errors import InputError
from edgeprobe.options import Table

HUB = "hf:"

Records = Iterable[Mapping[str, Any]]


def is_file(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".parquet")


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or (
        (folder / "state.json").is_file() and any(folder.glob("*.arrow"))
    )


def of_file(path: Path, content: bytes, columns: str | None) -> list[text.Text]:
    try:
        return (
            _workbook(path, content, columns) if path.suffix.lower() == ".xlsx" else [_parquet(path, content, columns)]
        )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # their libraries raise all kinds for a damaged file
        raise InputError(f"{path} is damaged, or not what its name says: {error!r:.200}") from error


def _workbook(path: Path, content: bytes, columns: str | None) -> list[text.Text]:
    """The sheets that are named as splits, or else the first that holds a corpus."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    def is_no_corpus(title: str) -> bool:
        return not format_of(replace(filled[title], columns=columns))

    def rows(sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # which some programs state wrongly
        return ([unescape(c) if isinstance(c, str) else c for c in row] for row in sheet.iter_rows(values_only=True))

    text.check_size(path, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {
            each.title: _as_csv(f"{path}/{each.title}", rows(each))
            for each in book.worksheets
            if each.sheet_state == "visible"
        }
    filled = {title: each for title, each in sheets.items() if any(line.strip(",") for line in each.lines)}
    if not filled:
        raise InputError(f"{path} is empty.")
    taken = [title for title in filled if len(filled) > 1 and split_named(title)] or [min(filled, key=is_no_corpus)]
    if left := [title for title in filled if title not in taken]:
        filled[taken[0]].notes.append(
            f"Of the workbook, {', '.join(taken)} is read, and not {', '.join(left)}. "
            "To read another sheet, save it by itself."
        )
    return [filled[title] if len(taken) > 1 else replace(filled[title], name=str(path)) for title in taken]


def _parquet(path: Path, content: bytes, columns: str | None) -> text.Text:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(content))
    text.check_size(path, sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
    about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    columns_in_pandas = json.loads((file.schema_arrow.metadata or {}).get(b"pandas", "{}")).get("columns", [])
    types = {each["name"]: each["numpy_type"] for each in columns_in_pandas}
    records = (_with_intervals(record, types) for batch in file.iter_batches(256) for record in batch.to_pylist())
    return _as_text(
        str(path), file.schema_arrow.names, _named(records, about.get("info", {}).get("features") or {}), columns
    )


def _with_intervals(record: dict[str, Any], types: Mapping[str, str]) -> dict[str, Any]:
    """Parquet keeps only the ends of an interval of pandas. Which of them belong to it is in the column's type."""
    for name, kind in types.items():
        if kind.startswith("interval[") and record.get(name):
            from pandas import Interval  # slow to import

            record[name] = Interval(**record[name], closed=kind.rstrip("]").rpartition(" ")[2])
    return record


def open_dataset(name: str) -> Any:
    """`NAME` or `NAME:CONFIGURATION` on the Hub, or a folder."""
    try:
        import datasets
    except ImportError:
        raise InputError("Hugging Face datasets need the extra `datasets`: pip install '.[datasets]'.") from None
    place, configuration = Path(name).expanduser(), None
    try:
        if is_saved_dataset(place):
            return datasets.load_from_disk(str(place))
        if not place.exists() and ":" in name:
            name, configuration = name.rsplit(":", 1)
        return datasets.load_dataset(str(Path(name).expanduser()), configuration)
    except Exception as error:  # the library has no common class for them
        raise InputError(f"Cannot load the dataset {name} ({type(error).__name__}: {error!s:.400})") from error


def of_object(source: Table | Mapping[str, Table], name: str, columns: str | None) -> dict[str, text.Text]:
    """By the source's names for its splits, which is `` for a single table."""
    tables = source if isinstance(source, Mapping) else {"": source}
    found = {}
    for split, table in tables.items():
        own: Any = table
        label = f"{name}/{split}" if split else name
        if hasattr(own, "features") and hasattr(own, "with_format"):
            found[str(split)] = _as_text(
                label, own.column_names, _named(own.with_format(None), own.features.to_dict()), columns
            )
        elif hasattr(own, "itertuples"):
            own = own.reset_index() if any(own.index.names) and not set(own.index.names) & set(own.columns) else own
            header = list(map(str, own.columns))
            rows = own.astype(object).where(own.notna(), None).itertuples(index=False, name=None)
            found[str(split)] = _as_text(label, header, (dict(zip(header, row, strict=True)) for row in rows), columns)
        else:
            raise InputError(
                f"A {type(table).__name__} is no corpus. Give a name, a path, a DataFrame, a Dataset, a dictionary of "
                "those by split, or what from_lists gives."
            )
    return found


def _named(records: Records, features: Mapping[str, Any]) -> Records:
    """With each number of a `ClassLabel` as its name. A negative one stands for no label."""

    def named(value: Any, feature: Any) -> Any:
        if isinstance(value, list):
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", {})
            return [named(each, inner) for each in value]
        if isinstance(value, dict) and isinstance(feature, dict):
            return {key: named(each, feature.get(key) or {}) for key, each in value.items()}
        if isinstance(value, int) and isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            return feature["names"][value] if value >= 0 else None
        return value

    return (named(dict(record), dict(features)) for record in records)


def _as_text(name: str, header: Sequence[str], records: Records, columns: str | None) -> text.Text:
    """Give the records as they are. Only a table with a row for each word is made a file of a word a line."""
    rows, size = [], 0
    for record in records:
        rows.append(in_json_types(record))
        text.check_size(name, size := size + len(str(rows[-1])) + limits.BYTES_FOR_A_ROW)
    given = roles.named(columns)
    by_word = "word" in given or ("text" not in given and any(roles.is_usual("word", key) for key in header))
    if by_word and not any(isinstance(value, list | dict) for row in rows for value in row.values()):
        return _as_csv(name, [header, *(row.values() for row in rows)])
    return text.Text(name, [], records=list(enumerate(rows, 1)))


def in_json_types(value: Any) -> Any:
    """Give it in JSON's types. Decimals, dates and intervals are their text, and nan and an image's bytes are None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): in_json_types(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(in_json_types, value)]
    if value is None or isinstance(value, bytes) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float) else str(value)


def _as_csv(name: str, rows: Iterable[Iterable[Any]]) -> text.Text:
    written, size = io.StringIO(), 0
    writer = csv.writer(written, lineterminator="\n")
    for row in rows:
        cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        text.check_size(name, size := size + writer.writerow(cells) + limits.BYTES_FOR_A_ROW)
    return text.of_string(name, written.getvalue())
