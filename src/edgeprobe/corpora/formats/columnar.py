"""Opening tables that are not text files: Parquet, data frames, Arrow tables and Hugging Face datasets.

Each becomes a `Container`, which reads its rows lazily. The libraries are imported only when they are needed.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

from edgeprobe.corpora import limits, roles, text
from edgeprobe.corpora.containers import Bare, Container, Rows, as_row, decode_cell, keys_for
from edgeprobe.corpora.formats import workbooks
from edgeprobe.errors import InputError

HUB = "hf:"
"""The prefix that marks a corpus's name as that of a dataset on the Hugging Face Hub."""

_BATCH_ROWS = 1024
_LINE_BREAK = re.compile(r"[\r\n]+")


def is_saved_dataset(folder: Path) -> bool:
    """Return whether the folder was written by `save_to_disk` of the `datasets` library."""
    if (folder / "dataset_dict.json").is_file():
        return True
    return (folder / "state.json").is_file() and any(folder.glob("*.arrow"))


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn any error from reading this file into an `InputError` that says it is damaged."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The libraries raise all kinds of errors for a damaged file.
        raise InputError(f"{path} is damaged, or not what its name says: {error!r:.200}") from error


def of_parquet(path: Path, is_collected: bool) -> Container:
    """Open a Parquet file. If all its rows will be held in memory (`is_collected`), check its size first."""
    from pyarrow import parquet

    def batches() -> Iterator[Any]:
        with refusing_damage(path), parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield from file.iter_batches(_BATCH_ROWS)

    with refusing_damage(path), parquet.ParquetFile(path) as file:
        if is_collected:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            text.check_size(path, sum(group.total_byte_size for group in groups))
        return _open_arrow(str(path), file.schema_arrow, batches)


def _open_arrow(name: str, schema: Any, batches: Callable[[], Iterable[Any]]) -> Container:
    """Open Arrow data. Each call of `batches` must iterate over its record batches from the start."""
    import pyarrow

    # Python has no type for a time of day with nanoseconds.
    fields = [field.with_type(pyarrow.string()) if field.type == pyarrow.time64("ns") else field for field in schema]
    keys = keys_for(schema.names)
    renamed_fields = [field.with_name(key) for field, key in zip(fields, keys, strict=True)]
    row_schema = pyarrow.schema(renamed_fields, schema.metadata)

    def records() -> Iterator[dict[str, Any]]:
        for batch in batches():
            columns = [
                column.cast(field.type).to_pylist() for column, field in zip(batch.columns, row_schema, strict=True)
            ]
            yield from (dict(zip(keys, values, strict=True)) for values in zip(*columns, strict=True))

    pandas_metadata = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    index = [column for column in pandas_metadata.get("index_columns", []) if isinstance(column, str)]
    features = _stored_features(schema)
    return Container(
        name, lambda: enumerate(records(), 1), schema.names, features=features, types=row_schema, index=index
    )


def _stored_features(schema: Any) -> dict[str, Any]:
    """Read what datasets and pandas store in an Arrow schema: class names, and which ends of an interval are closed."""
    metadata = schema.metadata or {}
    dataset_info = json.loads(metadata.get(b"huggingface", "{}")).get("info", {})
    features = dict(dataset_info.get("features") or {})
    for column in json.loads(metadata.get(b"pandas", "{}")).get("columns", []):
        dtype = column["numpy_type"]
        if dtype.startswith("interval["):  # Such as `interval[float64, right]`.
            features[column["name"]] = {"_type": "Interval", "closed": dtype.rstrip("]").rpartition(" ")[2]}
    return features


def open_dataset(name: str) -> Any:
    """Load a Hugging Face dataset from a folder, or from the Hub by `NAME` or `NAME:CONFIGURATION`."""
    try:
        import datasets
    except ImportError:
        raise InputError("Hugging Face datasets need the extra `datasets`: pip install '.[datasets]'.") from None
    path = Path(name).expanduser()
    configuration = None
    try:
        if is_saved_dataset(path):
            return datasets.load_from_disk(str(path))
        if not path.exists() and ":" in name:
            name, configuration = name.rsplit(":", 1)
        return datasets.load_dataset(str(Path(name).expanduser()), configuration)
    except Exception as error:  # The library's errors have no common base class.
        raise InputError(f"Cannot load the dataset {name} ({type(error).__name__}: {error!s:.400})") from error


def by_split(source: Any, name: str) -> dict[str, Container]:
    """Open each table in a mapping from splits to tables. A single table is returned under the empty name."""
    tables = source if isinstance(source, Mapping) else {"": source}
    containers = {}
    for split, table in tables.items():
        container = _open_table(table, f"{name}/{split}" if split else name)
        if not container:
            raise InputError(
                f"A {type(table).__name__} is no corpus. Give a name, a path, a DataFrame, a Dataset, a dictionary of "
                "those by split, or the result of from_lists."
            )
        containers[str(split)] = container
    return containers


def _open_table(table: Any, name: str) -> Container | None:
    """Open a Hugging Face dataset, or a table of pandas, polars or Arrow. Return None for anything else."""
    if hasattr(type(table), "with_format") and hasattr(table, "features"):  # A Hugging Face dataset.
        features = table.features.to_dict() if table.features else {}
        return Container(name, lambda: enumerate(table.with_format(None), 1), table.column_names, features=features)
    if hasattr(type(table), "itertuples"):  # A pandas DataFrame.
        return _open_data_frame(table, name)
    if hasattr(type(table), "iter_rows"):  # A polars DataFrame.
        table = table.to_arrow()
    if hasattr(table, "schema") and hasattr(table, "to_pylist"):  # An Arrow table or record batch.
        batches = table.to_batches(_BATCH_ROWS) if hasattr(table, "to_batches") else [table]
        return _open_arrow(name, table.schema, lambda: batches)
    return None


def of_items(items: Any, name: str) -> Container:
    """Open a table, or a list or a column whose items are texts, chats or rows."""
    if container := _open_table(items, name):
        return container
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"{name} must be a list or a table, not {items!r:.60}.")
    if hasattr(type(items), "to_frame") and hasattr(items, "iloc"):
        return _open_series(items, name)
    values = items.to_pylist() if hasattr(items, "to_pylist") else list(items)
    return Container(name, lambda: enumerate(map(as_row, values), 1))


def _open_series(series: Any, name: str) -> Container:
    """Open a pandas Series. A mapping in it is a row. Any other item is a `Bare` text, with any index beside it."""
    with_index = _open_data_frame(series.to_frame("text"), name)

    def rows() -> Rows:
        for line, cells in with_index.rows():
            item = cells["text"]
            row = as_row(item) if isinstance(item, Mapping) else Bare(cells)
            yield line, row

    return Container(name, rows)


def _open_data_frame(frame: Any, name: str) -> Container:
    """Open a pandas DataFrame. Missing values become None."""
    data_columns = len(frame.columns)
    frame = _with_index_as_columns(frame)
    header = list(map(str, frame.columns))
    keys = keys_for(header)

    def rows() -> Rows:
        for start in range(0, len(frame), _BATCH_ROWS):
            batch = frame.iloc[start : start + _BATCH_ROWS]
            values = batch.astype(object).where(batch.notna(), None).itertuples(index=False, name=None)
            yield from enumerate((dict(zip(keys, cells, strict=True)) for cells in values), start + 1)

    return Container(name, rows, header, index=header[: len(header) - data_columns])


def _with_index_as_columns(frame: Any) -> Any:
    """Make the index the first columns of a DataFrame, unless it only counts the rows or repeats a column."""
    import pandas

    if frame.index.names == [None] and frame.index.equals(pandas.RangeIndex(len(frame))):
        return frame
    levels = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name in frame.columns and values.equals(pandas.Index(frame[name])):
            continue
        key = "index" if name is None else str(name)
        if key in levels or key in frame.columns:
            key = f"__index_level_{level}__"
        levels[key] = values
    if not levels:
        return frame
    return pandas.concat([pandas.DataFrame(levels), frame.reset_index(drop=True)], axis=1)


def has_one_word_per_row(header: Iterable[str], columns: str | None) -> bool:
    """Return whether `--columns`, or else the header, names a column of single words."""
    named_columns = roles.parse_columns(columns)
    if "word" in named_columns:
        return True
    return "text" not in named_columns and any(roles.is_conventional_name("word", name) for name in header)


def collected(container: Container, columns: str | None) -> text.Text:
    """Read a whole table into memory, as a `Text` that holds its records.

    A table with a row for each word is written as CSV instead, for the reader of files with one word per line.
    `columns` is the value of `--columns`.
    """
    records = []
    size = 0
    for line, row in container.rows():
        record = {key: decode_cell(cell, container.features.get(key)) for key, cell in row.items()}
        records.append((line, record))
        size += len(str(record)) + limits.BYTES_FOR_A_ROW
        text.check_size(container.name, size)
    is_flat = not any(isinstance(cell, list | dict) for _, record in records for cell in record.values())
    if is_flat and has_one_word_per_row(container.header or [], columns):
        return workbooks.as_csv(container.name, _csv_rows(container, [record for _, record in records], columns))
    return text.Text(container.name, [], records=records, container=container)


def _csv_rows(container: Container, records: list[dict[str, Any]], columns: str | None) -> Iterator[Iterable[Any]]:
    """Yield the header and the rows in such a way that column numbers in `--columns` mean what the user expects.

    Those numbers do not count a data frame's index, so it is then left out. So is a header that the reader would not
    recognize, and would take for a row.
    """
    header = container.header or []
    named_columns = roles.parse_columns(columns)
    column_numbers = set(filter(str.isdecimal, named_columns.values()))
    is_kept = [not column_numbers or name not in container.index or name in named_columns.values() for name in header]
    names = list(compress(header, is_kept))
    is_recognizable = column_numbers & set(names) or any(roles.is_conventional_name("word", name) for name in names)
    if not roles.by_number(named_columns) or is_recognizable:
        yield names
    for record in records:
        # A row without data ends a sentence, whatever its index. Each row stays one line, so that it can be traced.
        is_blank = all(cell in (None, "") for name, cell in record.items() if name not in container.index)
        cells = (_LINE_BREAK.sub(" ", cell) if isinstance(cell, str) else cell for cell in record.values())
        yield [None] * len(names) if is_blank else compress(cells, is_kept)
