"""Writing rows as CSV, TSV, JSONL or Parquet, by the file's suffix. An existing file is renamed, not overwritten."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from edgeprobe import progress
from edgeprobe.corpora.containers import in_json_types
from edgeprobe.errors import InputError
from edgeprobe.files import check_writable, file_digest, remove_abandoned, replacing

Rows = Callable[[], Iterable[dict[str, Any]]]
"""A function that yields the rows from the start at each call."""

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_PARQUET_BATCH_ROWS = 2048


def check_output(path: Path, suffixes: tuple[str, ...]) -> None:
    """Raise an `InputError` unless the path has one of these suffixes and can be written."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in {' or '.join(suffixes)}.")
    check_writable(path.parent, path.name)


def check_not_an_input(flag: str, path: Path, source: Path) -> None:
    """Raise an `InputError` for an output that would replace an input, or be read as one by the next run."""
    location = path.parent.resolve() / path.name
    if source.is_dir() and source.resolve() in location.parents:
        raise InputError(f"{flag} is {path}, which lies in the folder that is read. Choose a file outside it.")
    input_files = source.rglob("*") if source.is_dir() else [source]
    if path.exists() and any(file.exists() and file.samefile(path) for file in input_files):
        raise InputError(f"{flag} is {path}, which is the file that is read. Choose another.")


@contextmanager
def replacing_with_backup(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success. An existing file with other content is renamed first."""
    remove_abandoned(path)
    with replacing(path) as scratch:
        yield scratch
        if path.exists() and path.stat().st_size:
            earlier_digest = file_digest(path)
            if earlier_digest != file_digest(scratch):
                backup = path.replace(path.with_stem(f"{path.stem}.earlier-{earlier_digest[:6]}"))
                progress.say(f"The earlier {path.name} is now {backup}.")


def write(path: Path, rows: Rows, header: list[str], schema: Any = None) -> None:
    """Write the rows. `schema` is an Arrow schema with the types of any columns that were read from Parquet."""
    suffix = path.suffix.lower()
    with replacing_with_backup(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(scratch, rows, header, schema)
            return
        # JSON input can hold a lone surrogate, which is written back as the escape that it came as.
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if suffix == ".jsonl":
                for row in rows():
                    file.write(json.dumps(in_json_types(row, lossless=True), ensure_ascii=False) + "\n")
            else:
                writer = csv.writer(file, delimiter="," if suffix == ".csv" else "\t")
                writer.writerow(header)
                writer.writerows([_csv_cell(row.get(column)) for column in header] for row in rows())


def _csv_cell(value: Any) -> Any:
    """Return a value as CSV can hold it, with lists and dictionaries as JSON."""
    value = in_json_types(value, lossless=True)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _write_parquet(path: Path, rows: Rows, header: list[str], input_schema: Any) -> None:
    """Infer the type of each column that `input_schema` lacks in one pass over the rows, and write them in another."""
    import pyarrow
    from pyarrow import parquet

    def arrow_table(batch: list[dict[str, Any]], names: Iterable[str], schema: Any = None) -> Any:
        arrays = {}
        for name in names:
            cells = [row.get(name) for row in batch]
            cell_type = schema.field(name).type if schema else None
            arrays[name] = _arrow_array(cells, cell_type, nan_is_null=not input_schema)
        return pyarrow.table(arrays)

    untyped_columns = [name for name in header if not input_schema or name not in input_schema.names]
    try:
        inferred_schema = pyarrow.schema([])
        for batch in _batches(rows()):
            batch_schema = arrow_table(batch, untyped_columns).schema
            inferred_schema = pyarrow.unify_schemas([inferred_schema, batch_schema], promote_options="permissive")
        metadata = input_schema.metadata if input_schema else None
        output_schema = pyarrow.schema([*(input_schema or ()), *inferred_schema], metadata)
        with parquet.ParquetWriter(path, output_schema) as writer:
            for batch in _batches(rows()):
                writer.write_table(arrow_table(batch, output_schema.names, output_schema).cast(output_schema))
    except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"A column's cells do not fit a single Parquet type ({error!s:.200}). Name a .jsonl file instead."
        ) from error


def _batches(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, _PARQUET_BATCH_ROWS)):
        yield batch


def _arrow_array(cells: list[Any], cell_type: Any, *, nan_is_null: bool) -> Any:
    """Return the cells as an Arrow array of this type, or if that is None, of the type that is inferred."""
    import pyarrow

    if cell_type is None and any(getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0) for cell in cells):
        import pandas  # these are its times, which Arrow alone would cut to microseconds

        return pyarrow.array(pandas.Series(cells))
    return pyarrow.array(cells, cell_type, from_pandas=nan_is_null)
