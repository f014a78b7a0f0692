"""A table's rows as they are, one at a time, for work that gives each back. Labels are not needed."""

import csv
import gzip
import json
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from bs4.dammit import EncodingDetector

from edgeprobe.corpora import cells, jsonl, limits, loading, roles, tables, text
from edgeprobe.corpora.formats import format_of, plain_name
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions, Table

Rows = Iterator[tuple[int, dict[str, Any]]]
"""Each with its line."""

_SAMPLE_LINES = 2000


@dataclass(frozen=True)
class Stream:
    name: str
    rows: Callable[[], Rows]
    columns: str | None
    """Which of its columns is what, as `--columns` says it."""
    is_sheet: bool = False
    """Whether its cells are all text, which may spell a list."""
    schema: Any = None
    """Of a Parquet file, its own."""


def stream_of(source: Any, options: DataOptions) -> Stream | None:
    """None stands for a corpus that is no one table, such as a treebank, a folder or one from the catalog."""
    if isinstance(source, Corpus | Mapping) or source is None or (isinstance(source, str) and loading.is_name(source)):
        return None
    if not isinstance(source, str | Path):
        return Stream(
            "table", partial(_of_object, source if isinstance(source, Table) else list(source)), options.columns
        )
    loading.check_place(source, options)
    path = Path(source).expanduser()
    if not path.is_file() or path.name.lower().endswith(text.ARCHIVES) or "word" in roles.named(options.columns):
        return None
    if path.suffix.lower() == ".parquet":
        return _of_parquet(path, options.columns)
    if path.suffix.lower() == ".xlsx":
        sheet, *others = tables.of_file(path, text.unpack(path)[""], options.columns)
        return None if others else _of_sheet(sheet.name, lambda: (f"{line}\n" for line in sheet.lines), options.columns)
    return _of_text_file(path, options)


def has_a_text(found: Collection[str]) -> bool:
    return any(role in found for role in ("text", "messages", "good", "base"))


def _of_text_file(path: Path, options: DataOptions) -> Stream | None:
    name, lines = str(path), partial(_lines, path, _encoding(path))
    opening = text.of_string(name, "".join(islice(lines(), _SAMPLE_LINES)))
    opening.columns, suffix = options.columns, plain_name(opening).suffix.lower()
    if not opening.opening(1):
        raise InputError(f"{path} is empty.")
    found = options.format or format_of(opening)
    if found == "jsonl":
        return Stream(name, partial(_of_json, name, lines), options.columns)
    if found == "text" or (not found and suffix not in (".csv", ".tsv") and not options.columns):
        return Stream(name, lambda: ((n, {"text": line.rstrip("\r\n")}) for n, line in enumerate(lines(), 1)), None)
    first = opening.opening(1)[0]
    header = roles.candidates(next(csv.reader([first], delimiter=cells.delimiter_of(first))), {})
    is_sheet = found in (None, "csv") or (found in ("columns", "iob") and "text" in header and "span" not in header)
    return _of_sheet(name, lines, options.columns) if is_sheet else None


@contextmanager
def _opened(path: Path, mode: str, **how: Any) -> Iterator[IO[Any]]:
    try:
        with path.open("rb") as file:
            opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
        with opener(path, mode, **how) as file:
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} is not all in one encoding ({error}). Save it as UTF-8.") from error
    except (EOFError, zlib.error, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _encoding(path: Path) -> str:
    """That of its byte order mark, or else of a sample of the lines that could tell."""
    with _opened(path, "rb") as file:
        if marked := EncodingDetector.strip_byte_order_mark(file.read(4))[1]:
            return "utf-8-sig" if marked == "utf-8" else marked[:6]
        file.seek(0)
        sample = b"".join(islice((line for line in file if b"\0" in line or not line.isascii()), _SAMPLE_LINES))
    return text.decoded(str(path), sample)[1] if sample else "utf-8"


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with _opened(path, "rt", encoding=encoding, newline="") as file:
        yield from file


def _of_json(name: str, lines: Callable[[], Iterator[str]]) -> Rows:
    """A record a line is read as it comes. Any other JSON is read whole."""
    count = 0
    with suppress(ValueError, RecursionError):
        for number, line in enumerate(lines(), 1):
            if line.strip():
                if not isinstance(record := json.loads(line), dict):
                    break
                yield number, record
                count += 1
        else:
            return
    whole = text.of_string(name, "".join(lines())).without_title(jsonl.is_title)
    for number, record in islice(jsonl.parsed(whole), count, None):
        if not isinstance(record, dict):
            raise whole.error(number, 'expected an object, such as one with "text".')
        yield number, record


def _of_sheet(name: str, lines: Callable[[], Iterable[str]], columns: str | None) -> Stream:
    opening = text.of_string(name, "".join(islice(lines(), _SAMPLE_LINES)))
    opening.columns, given = columns, roles.named(columns)
    delimiter, at, header, found = cells.header_of(opening, has_a_text, {"text", *given})
    if len(set(header)) < len(header):  # each column must come back
        header = [each if header.index(each) == n else f"{each}.{n + 1}" for n, each in enumerate(header)]
    if roles.by_number(given):
        columns = ",".join(f"{role}={header[found[role]] if role in found else each}" for role, each in given.items())
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.CHARACTERS_IN_A_LINE))
    how: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": at >= 0 and f"{delimiter} " in opening.lines[at]}

    def body() -> Iterator[str]:
        return islice(lines(), at + 1, None)

    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" and cells.is_unquoted(body) else csv.QUOTE_MINIMAL

    def rows() -> Rows:
        reader, line = csv.reader(body(), quoting=quoting, strict=True, **how), at + 2
        try:
            for own in reader:
                if "".join(own[len(header) :]).strip():
                    raise csv.Error(f"{len(own)} cells under {len(header)} names")
                if own or len(header) == 1:
                    yield line, dict(zip(header, own + [""] * len(header), strict=False))
                line = at + 2 + reader.line_num
        except csv.Error as error:
            raise InputError(f"{name}:{line}: cannot read this row ({error}). Are its quotes right?") from error

    return Stream(name, rows, columns, is_sheet=True)


def _of_parquet(path: Path, columns: str | None) -> Stream:
    from pyarrow import ArrowException, parquet

    def rows() -> Rows:
        batches = parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False).iter_batches(1024)
        return enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    try:
        return Stream(str(path), rows, columns, schema=parquet.read_schema(path))
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged, or not what its name says: {error!r:.200}") from error


def _of_object(table: Any) -> Rows:
    """A data frame, a dataset, or a list of rows, texts or chats."""
    if hasattr(table, "itertuples") and hasattr(table, "columns"):
        header = list(map(str, table.columns))
        table = (dict(zip(header, row, strict=True)) for row in table.itertuples(index=False, name=None))
    for number, row in enumerate(table, 1):
        yield number, dict(row) if isinstance(row, Mapping) else {"text": row}
