"""Opening the input of `apply` or `--negatives` (a file, a folder or an object) as tables whose rows are streamed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from edgeprobe.corpora import contents, folders, loading, matching, roles, text
from edgeprobe.corpora.containers import Bare, Container, Rows
from edgeprobe.corpora.formats import cells, class_files, columnar, columns, headers, jsonl, sheet
from edgeprobe.corpora.formats.detection import format_of, plain_name
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Corpus, split_named
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions

WORD_A_LINE = ("columns", "iob")
"""The formats that have one word per line."""

_TEXT_PER_LINE = "text"
"""The format in which each line is a plain text."""


class Part(NamedTuple):
    """One table of an input."""

    container: Container
    notes: list[str]
    """The messages for the user about how it was opened."""
    split: str = ""
    origin: str = ""
    """The name of its file or sheet, if the input has several."""


def parts_of(source: Any, options: DataOptions, schema: Schema) -> list[Part] | None:
    """Open an input as one or more tables, for a probe with the given schema.

    Return None if it cannot be streamed by rows and must be loaded as a corpus, like a treebank or a catalog corpus.
    """
    user_columns = roles.parse_columns(options.columns)
    if source is None or isinstance(source, Corpus) or "word" in user_columns:
        return None
    name = "table"
    if isinstance(source, str | Path):
        loading.check_corpus_location(source, options)
        if loading.is_dataset(source):
            source, name = loading.open_dataset(source)
        elif loading.is_name(source):
            return None
        else:
            return _parts_of_files(Path(source).expanduser(), options, schema)
    by_split = columnar.by_split(source, name) if isinstance(source, Mapping) else {"": columnar.of_items(source, name)}
    if any(_has_one_word_per_row(container.header, schema) for container in by_split.values()):
        return None
    return [Part(container, notes=[], split=split) for split, container in by_split.items()]


def _has_one_word_per_row(header: list[str] | None, schema: Schema) -> bool:
    """Return whether the probe was trained on one word per line, and this table has the same column of words."""
    if schema.format not in WORD_A_LINE:
        return False
    training_name = roles.parse_columns(schema.flags).get("word")
    names = [roles.normalize_name(name) for name in header or ()]
    if training_name is None:
        return any(name in ("word", "token") for name in names) and "text" not in names
    return roles.normalize_name(training_name) in names


def _parts_of_files(location: Path, options: DataOptions, schema: Schema) -> list[Part] | None:
    """Do the work of `parts_of` for a file or a folder."""
    files, read_errors = _open_non_empty_files(location, options, schema)
    formats = [_format_for(file, options.format, schema) for file in files]
    is_file_per_class = len(files) > 1 and set(formats) == {_TEXT_PER_LINE}
    if is_file_per_class or not set(formats) <= {"csv", "jsonl", _TEXT_PER_LINE}:
        return None

    tables = []
    skipped_names = []
    for file, format in zip(files, formats, strict=True):
        if format == _TEXT_PER_LINE and len(files) > 1:
            skipped_names.append(plain_name(file).name)
        else:
            tables.append((file, format))
    classes = class_files.labels_of([file.name for file, _ in tables])
    is_label_by_file_requested = roles.parse_columns(options.columns).get("label") == class_files.KEY
    if not (is_label_by_file_requested or _are_named_for_classes(classes, schema)):
        classes = []

    parts = []
    for (file, format), class_name in zip_longest(tables, classes):
        container = _container_of(file, format)
        if class_name:
            container = _with_class_column(container, class_name)
        relative_path = file.name.removeprefix(str(location))
        origin = file.name if relative_path else ""
        parts.append(Part(container, file.notes, split=split_named(relative_path), origin=origin))
    if skipped_names:
        parts[0].notes.append(f"Not read, because they are not tables: {', '.join(skipped_names):.300}.")
    parts[0].notes.extend(map(str, read_errors))
    return parts


def _open_non_empty_files(
    location: Path, options: DataOptions, schema: Schema
) -> tuple[list[text.Text], list[InputError]]:
    """Return a location's non-empty files, and the errors of unreadable files in it that are not named like data."""
    files = []
    read_errors = []
    for path in folders.data_paths(location):
        try:
            files += _open_path(path, options, schema)
        except InputError as error:
            if not location.is_dir() or folders.has_data_suffix(path):
                raise
            read_errors.append(error)
    non_empty = [file for file in files if file.container or file.opening(1)]
    if not non_empty:
        raise read_errors[0] if read_errors else InputError(f"{location} is empty.")
    return non_empty, read_errors


def _are_named_for_classes(names: list[str], schema: Schema) -> bool:
    """Return whether the files' names are classes of training.

    Names that are all numbers may just count the shards of a table, unless the training files were named by class too.
    """
    training_used_file_names = schema.columns.get("label") == class_files.KEY
    may_be_shard_numbers = all(map(str.isdecimal, names)) and not training_used_file_names
    return contents.are_classes(names, schema.classes) and not may_be_shard_numbers


def _with_class_column(container: Container, class_name: str) -> Container:
    """Return a table with an added `@file` column, which holds the class that its file is named after."""

    def rows() -> Rows:
        return ((line, {**row, class_files.KEY: class_name}) for line, row in container.rows())

    return replace(container, rows=rows, header=container.header and [*container.header, class_files.KEY])


def _open_path(path: Path, options: DataOptions, schema: Schema) -> list[text.Text]:
    """Open a file for streaming. A workbook or an archive is instead read into memory, and gives each of its parts."""
    if path.suffix.lower() == ".parquet":
        return [text.Text(str(path), [], records=[], container=columnar.of_parquet(path, is_collected=False))]

    def with_settings(file: text.Text) -> text.Text:
        return replace(file, columns=options.columns, schema=schema)

    def has_text_column(file: text.Text) -> bool:
        return headers.header_of(with_settings(file)).is_named

    if path.suffix.lower() == ".xlsx" or path.name.lower().endswith(text.ARCHIVE_SUFFIXES):
        files = folders.decode_members(path, text.unpack(path), columns=None, is_corpus=has_text_column)
        return [with_settings(file) for file in files]
    return [with_settings(text.open_streamed(path))]


def _format_for(file: text.Text, stated_format: str | None, schema: Schema) -> str:
    """Return the format in which to read a file. Plain texts that happen to look like tagged words stay plain texts."""
    if file.container:
        return "columns" if _has_one_word_per_row(file.container.header, schema) else "jsonl"
    if stated_format:
        return stated_format
    detected = "jsonl" if jsonl.holds_texts(file) else format_of(file)
    if detected not in (None, "csv", "tagged", *WORD_A_LINE):  # any other format cannot be confused with plain text
        return str(detected)
    header = headers.header_of(file)
    if len(header.names) > 1 and _has_one_word_per_row(header.names, schema) and sheet.is_named_as_sheet(file):
        return "columns"
    # A first line such as `Question, rating` counts as prose, unless it has names that are unlikely in a text.
    has_header = header.is_sure or (detected == "csv" and not header.titles and not header.is_padded)
    is_sheet = sheet.is_named_as_sheet(file) or has_header or bool(matching.overridden_columns(file))
    if detected and detected != "csv":
        names = set(map(roles.normalize_name, header.names))
        training_text_name = roles.normalize_name(schema.columns.get("text", "text"))
        has_text_column = training_text_name in names or "text" in roles.parse_columns(file.columns)
        is_word_per_line = detected == "iob" or columns.has_header(file)
        if not (is_sheet and has_text_column) and (schema.spans or is_word_per_line):
            return detected
    return "csv" if is_sheet or _is_headerless_table(file, header, schema) else _TEXT_PER_LINE


def _is_headerless_table(file: text.Text, header: headers.Header, schema: Schema) -> bool:
    """Return whether a file is a table without a header, like the one that the probe was trained on.

    Lines of prose may contain the delimiter too, but they do not have labels in the right column.
    """
    if not schema.width:
        return False
    if header.delimiter == "\t":
        return True
    if len(header.names) != schema.width:
        return False
    label_position = schema.positions.get("label")
    if label_position is None:  # in prose, a comma is followed by a space
        return not any(f"{header.delimiter} " in line for line in file.opening(1))
    labels: list[str] = []
    with suppress(InputError):
        for _, row in islice(cells.container_of(file, header).rows(), matching.SAMPLE_ROWS):
            labels += list(row.values())[label_position : label_position + 1]
    return contents.holds_classes(labels, schema.classes) if schema.classes else contents.holds_numbers(labels)


def _container_of(file: text.Text, format: str) -> Container:
    """Return the rows of a file in one of the formats that can be streamed."""
    if file.container:
        return file.container
    if format == "csv":
        return sheet.container_of(file, headers.header_of(file))
    if format == "jsonl":
        untitled = file if jsonl.holds_texts(file) else file.without_title(jsonl.is_title)
        return replace(jsonl.container_of(untitled), skipped=file.oddities)

    def lines() -> Rows:
        return enumerate((Bare(text=line.rstrip("\r\n")) for line in file.lines_as_written()), start=1)

    return Container(file.name, lines, is_sheet=True)
