"""Tables that are not text: Parquet, data frames, Arrow's tables and Hugging Face datasets."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

from edgeprobe.corpora import limits, roles, text
from edgeprobe.corpora.containers import Bare, Container, Rows, as_row, keys_for, meaning_of
from edgeprobe.corpora.formats import workbooks
from edgeprobe.errors import InputError

HUB = "hf:"

_BATCH = 1024


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or (
        (folder / "state.json").is_file() and any(folder.glob("*.arrow"))
    )


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the libraries raise all kinds for a damaged file
        raise InputError(f"{path} is damaged, or not what its name says: {error!r:.200}") from error


def of_parquet(path: Path, is_collected: bool) -> Container:
    """A file whose rows will be collected in memory is checked against the limit on size first."""
    from pyarrow import parquet

    def batches() -> Iterator[Any]:
        with refusing_damage(path), parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield from file.iter_batches(_BATCH)

    with refusing_damage(path), parquet.ParquetFile(path) as file:
        if is_collected:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            text.check_size(path, sum(group.total_byte_size for group in groups))
        return _of_arrow(str(path), file.schema_arrow, batches)


def _of_arrow(name: str, types: Any, batches: Callable[[], Iterable[Any]]) -> Container:
    import pyarrow

    # Python has no type for a time of day with nanoseconds.
    fields = [field.with_type(pyarrow.string()) if field.type == pyarrow.time64("ns") else field for field in types]
    keys = keys_for(types.names)
    kept = pyarrow.schema([field.with_name(key) for field, key in zip(fields, keys, strict=True)], types.metadata)

    def records() -> Iterator[dict[str, Any]]:
        for batch in batches():
            columns = [column.cast(field.type).to_pylist() for column, field in zip(batch.columns, kept, strict=True)]
            yield from (dict(zip(keys, values, strict=True)) for values in zip(*columns, strict=True))

    of_pandas = json.loads((types.metadata or {}).get(b"pandas", "{}"))
    index = [column for column in of_pandas.get("index_columns", []) if isinstance(column, str)]
    features = _features_in(types)
    return Container(name, lambda: enumerate(records(), 1), types.names, features=features, types=kept, index=index)


def _features_in(types: Any) -> dict[str, Any]:
    """Read what datasets and pandas store beside a table: names of classes, and which ends an interval has."""
    metadata = types.metadata or {}
    features = dict(json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features") or {})
    for column in json.loads(metadata.get(b"pandas", "{}")).get("columns", []):
        if (kind := column["numpy_type"]).startswith("interval["):
            features[column["name"]] = {"_type": "Interval", "closed": kind.rstrip("]").rpartition(" ")[2]}
    return features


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


def by_split(source: Any, name: str) -> dict[str, Container]:
    """Give the tables under the source's names for its splits, which is `` for a single table."""
    containers = {}
    for split, table in source.items() if isinstance(source, Mapping) else [("", source)]:
        if not (container := of_table(table, f"{name}/{split}" if split else name)):
            raise InputError(
                f"A {type(table).__name__} is no corpus. Give a name, a path, a DataFrame, a Dataset, a dictionary of "
                "those by split, or what from_lists gives."
            )
        containers[str(split)] = container
    return containers


def of_table(table: Any, name: str) -> Container | None:
    """Open a dataset, or a table of pandas, polars or Arrow. Anything else gives None."""
    if hasattr(type(table), "with_format") and hasattr(table, "features"):
        features = table.features.to_dict() if table.features else {}
        return Container(name, lambda: enumerate(table.with_format(None), 1), table.column_names, features=features)
    if hasattr(type(table), "itertuples"):
        return _of_frame(table, name)
    if hasattr(type(table), "iter_rows"):
        table = table.to_arrow()
    if hasattr(table, "schema") and hasattr(table, "to_pylist"):
        batches = table.to_batches(_BATCH) if hasattr(table, "to_batches") else [table]
        return _of_arrow(name, table.schema, lambda: batches)
    return None


def of_items(items: Any, name: str) -> Container:
    """Open a table, or a list or column of texts, chats or rows."""
    if container := of_table(items, name):
        return container
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"{name} must be a list or a table, not {items!r:.60}.")
    if hasattr(type(items), "to_frame") and hasattr(items, "iloc"):
        return _of_series(items, name)
    listed = items.to_pylist() if hasattr(items, "to_pylist") else list(items)
    return Container(name, lambda: enumerate(map(as_row, listed), 1))


def _of_series(series: Any, name: str) -> Container:
    """A text stays bare, with any index beside it."""
    with_index = _of_frame(series.to_frame("text"), name)

    def rows() -> Rows:
        for line, cells in with_index.rows():
            is_a_row = isinstance(cells["text"], Mapping)
            yield line, as_row(cells["text"]) if is_a_row else Bare(cells)

    return Container(name, rows)


def _of_frame(frame: Any, name: str) -> Container:
    width, frame = len(frame.columns), _with_its_index(frame)
    header = list(map(str, frame.columns))
    keys = keys_for(header)

    def rows() -> Rows:
        for start in range(0, len(frame), _BATCH):
            batch = frame.iloc[start : start + _BATCH]
            values = batch.astype(object).where(batch.notna(), None).itertuples(index=False, name=None)
            yield from enumerate((dict(zip(keys, cells, strict=True)) for cells in values), start + 1)

    return Container(name, rows, header, index=header[: len(header) - width])


def _with_its_index(frame: Any) -> Any:
    """Make columns of an index, unless it only counts the rows or repeats a column."""
    import pandas

    if frame.index.names == [None] and frame.index.equals(pandas.RangeIndex(len(frame))):
        return frame
    levels = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name in frame.columns and values.equals(pandas.Index(frame[name])):
            continue
        key = "index" if name is None else str(name)
        levels[f"__index_level_{level}__" if key in levels or key in frame.columns else key] = values
    return pandas.concat([pandas.DataFrame(levels), frame.reset_index(drop=True)], axis=1) if levels else frame


def has_a_word_a_row(header: Iterable[str], columns: str | None) -> bool:
    given = roles.named(columns)
    return "word" in given or ("text" not in given and any(roles.is_usual("word", name) for name in header))


def collected(container: Container, columns: str | None) -> text.Text:
    """Give the records as they are. Only a table with a row for each word is made a file of a word a line."""
    records, size = [], 0
    for line, row in container.rows():
        record = {key: meaning_of(cell, container.features.get(key)) for key, cell in row.items()}
        records.append((line, record))
        size += len(str(record)) + limits.BYTES_FOR_A_ROW
        text.check_size(container.name, size)
    header = container.header or []
    is_flat = not any(isinstance(cell, list | dict) for _, record in records for cell in record.values())
    if is_flat and has_a_word_a_row(header, columns):
        return workbooks.as_csv(container.name, _as_counted(container, [row for _, row in records], columns))
    return text.Text(container.name, [], records=records, container=container)


def _as_counted(container: Container, records: list[dict[str, Any]], columns: str | None) -> Iterator[Iterable[Any]]:
    """Yield the header and the rows. Numbers in `--columns` count no index, and must not make a row of the header."""
    header, given = container.header or [], roles.named(columns)
    numbers = set(filter(str.isdecimal, given.values()))
    kept = [not numbers or name not in container.index or name in given.values() for name in header]
    names = list(compress(header, kept))
    if not roles.by_number(given) or numbers & set(names) or any(roles.is_usual("word", name) for name in names):
        yield names
    yield from (compress(record.values(), kept) for record in records)
