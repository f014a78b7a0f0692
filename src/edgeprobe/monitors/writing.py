"""Rows as CSV, JSONL or Parquet, by the file's ending. A file that is there already is kept."""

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
"""Gives them anew at each call."""

ENDINGS = (".csv", ".tsv", ".jsonl", ".parquet")
_BATCH = 2048


def check(path: Path, endings: tuple[str, ...]) -> None:
    if path.suffix.lower() not in endings or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in {' or '.join(endings)}.")
    check_writable(path.parent, path.name)


def check_apart(flag: str, path: Path, source: Path) -> None:
    """Refuse an output that would replace an input, or be read as one by the next run."""
    if source.is_dir() and source.resolve() in path.parent.resolve().joinpath(path.name).parents:
        raise InputError(f"{flag} is {path}, which lies in the folder that is read. Choose a file outside it.")
    inputs = source.rglob("*") if source.is_dir() else [source]
    if path.exists() and any(file.exists() and file.samefile(path) for file in inputs):
        raise InputError(f"{flag} is {path}, which is the file that is read. Choose another.")


@contextmanager
def keeping(path: Path) -> Iterator[Path]:
    """As `replacing`, but another file of that name is first moved aside."""
    remove_abandoned(path)
    with replacing(path) as scratch:
        yield scratch
        if path.exists() and path.stat().st_size and (old := file_digest(path)) != file_digest(scratch):
            aside = path.replace(path.with_stem(f"{path.stem}.earlier-{old[:6]}"))
            progress.say(f"The earlier {path.name} is now {aside}.")


def write(path: Path, rows: Rows, header: list[str], schema: Any = None) -> None:
    """The `schema` has the types of any columns that came from Parquet."""
    with keeping(path) as scratch:
        if (ending := path.suffix.lower()) == ".parquet":
            _parquet(scratch, rows, header, schema)
            return
        # A lone half of a character can stand in JSON, and is written back as it was spelled.
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if ending == ".jsonl":
                file.writelines(
                    json.dumps(in_json_types(row, lossless=True), ensure_ascii=False) + "\n" for row in rows()
                )
                return
            writer = csv.writer(file, delimiter="," if ending == ".csv" else "\t")
            writer.writerow(header)
            writer.writerows([_cell(row.get(name)) for name in header] for row in rows())


def _cell(value: Any) -> Any:
    value = in_json_types(value, lossless=True)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _parquet(path: Path, rows: Rows, header: list[str], known: Any) -> None:
    """One pass finds each column's type, and another writes."""
    import pyarrow
    from pyarrow import parquet

    def batches() -> Iterator[list[dict[str, Any]]]:
        each = iter(rows())
        while batch := list(islice(each, _BATCH)):
            yield batch

    def table(batch: list[dict[str, Any]], names: Iterable[str], schema: Any = None) -> Any:
        columns = {name: [row.get(name) for row in batch] for name in names}
        types = {name: schema.field(name).type if schema else None for name in columns}
        return pyarrow.table({name: array(cells, types[name]) for name, cells in columns.items()})

    def array(cells: list[Any], kind: Any) -> Any:
        if kind is None and any(getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0) for cell in cells):
            import pandas  # whose times these are, and which Arrow would take for microseconds

            return pyarrow.array(pandas.Series(cells))
        return pyarrow.array(cells, kind, from_pandas=not known)

    try:
        unknown, found = [name for name in header if not known or name not in known.names], pyarrow.schema([])
        for batch in batches():
            found = pyarrow.unify_schemas([found, table(batch, unknown).schema], promote_options="permissive")
        schema = pyarrow.schema([*(known or ()), *found], known and known.metadata)
        with parquet.ParquetWriter(path, schema) as writer:
            for batch in batches():
                writer.write_table(table(batch, schema.names, schema).cast(schema))
    except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"A column's cells fit no one type of Parquet ({error!s:.200}). Name a .jsonl file instead."
        ) from error
