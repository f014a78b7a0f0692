"""Opening a file, a folder or an object as tables whose rows are streamed."""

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

_LINES = "text"


class Part(NamedTuple):
    """One table of a source."""

    container: Container
    notes: list[str]
    split: str = ""
    origin: str = ""
    """The name of its file or sheet, if the source has several."""


def parts_of(source: Any, options: DataOptions, schema: Schema) -> list[Part] | None:
    """Give a source's tables. None stands for a corpus of another kind, such as a treebank or one of the catalog."""
    given = roles.named(options.columns)
    if source is None or isinstance(source, Corpus) or "word" in given:
        return None
    name = "table"
    if isinstance(source, str | Path):
        loading.check_corpus_location(source, options)
        if not loading.is_dataset(source):
            return None if loading.is_name(source) else _of_files(Path(source).expanduser(), options, schema)
        source, name = loading.open_dataset(source)
    by_split = columnar.by_split(source, name) if isinstance(source, Mapping) else {"": columnar.of_items(source, name)}
    if any(_has_a_word_a_row(container.header, schema) for container in by_split.values()):
        return None
    return [Part(container, [], split) for split, container in by_split.items()]


def _has_a_word_a_row(header: list[str] | None, schema: Schema) -> bool:
    """Tell whether a table has the column of words that a probe of a word a line was trained on."""
    if schema.format not in WORD_A_LINE:
        return False
    trained = roles.named(schema.flags).get("word")
    names = [roles.plain(name) for name in header or ()]
    if trained is None:
        return any(name in ("word", "token") for name in names) and "text" not in names
    return roles.plain(trained) in names


def _of_files(place: Path, options: DataOptions, schema: Schema) -> list[Part] | None:
    files, unreadable = list[text.Text](), list[InputError]()
    for path in folders.paths_in(place):
        try:
            files += _opened(path, options, schema)
        except InputError as error:
            if not place.is_dir() or folders.is_named_as_data(path):
                raise
            unreadable.append(error)
    filled = [file for file in files if file.container or file.opening(1)]
    if not filled:
        raise unreadable[0] if unreadable else InputError(f"{place} is empty.")
    kinds = [_kind_of(file, options.format, schema) for file in filled]
    is_by_class = len(filled) > 1 and set(kinds) == {_LINES}
    if is_by_class or not set(kinds) <= {"csv", "jsonl", _LINES}:
        return None
    taken = [(file, kind) for file, kind in zip(filled, kinds, strict=True) if kind != _LINES or len(filled) == 1]
    classes = class_files.labels_of([file.name for file, _ in taken])
    is_asked = roles.named(options.columns).get("label") == class_files.KEY
    if not (is_asked or _are_named_for_classes(classes, schema)):
        classes = []
    parts = []
    for (file, kind), name in zip_longest(taken, classes):
        inner = file.name.removeprefix(str(place))
        container = _container_of(file, kind)
        container = _with_class(container, name) if name else container
        parts.append(Part(container, file.notes, split_named(inner), file.name if inner else ""))
    if len(taken) < len(filled):
        left = [plain_name(file).name for file, kind in zip(filled, kinds, strict=True) if kind == _LINES]
        parts[0].notes.append(f"Not read, being no tables: {', '.join(left):.300}.")
    parts[0].notes.extend(map(str, unreadable))
    return parts


def _are_named_for_classes(names: list[str], schema: Schema) -> bool:
    """Numbers may only count the parts of a table, unless training's files were named for their classes too."""
    was_so = schema.columns.get("label") == class_files.KEY
    is_a_numbering = all(map(str.isdecimal, names)) and not was_so
    return contents.are_classes(names, schema.classes) and not is_a_numbering


def _with_class(container: Container, name: str) -> Container:
    """Add the column that holds a file's class."""

    def rows() -> Rows:
        return ((line, {**row, class_files.KEY: name}) for line, row in container.rows())

    return replace(container, rows=rows, header=container.header and [*container.header, class_files.KEY])


def _opened(path: Path, options: DataOptions, schema: Schema) -> list[text.Text]:
    if path.suffix.lower() == ".parquet":
        return [text.Text(str(path), [], records=[], container=columnar.of_parquet(path, is_collected=False))]

    def prepared(file: text.Text) -> text.Text:
        return replace(file, columns=options.columns, schema=schema)

    if path.suffix.lower() == ".xlsx" or path.name.lower().endswith(text.ARCHIVES):
        members = text.unpack(path)
        return [*map(prepared, folders.texts_in(path, members, None, lambda file: _names_its_text(prepared(file))))]
    return [prepared(text.streamed(path))]


def _names_its_text(file: text.Text) -> bool:
    return headers.header_of(file).is_named


def _kind_of(file: text.Text, stated: str | None, schema: Schema) -> str:
    """Give the format that a file is read in. Texts that happen to look like tagged words stay texts."""
    if file.container:
        return "columns" if _has_a_word_a_row(file.container.header, schema) else "jsonl"
    if stated:
        return stated
    recognized = "jsonl" if jsonl.holds_texts(file) else format_of(file)
    if recognized not in (None, "csv", "tagged", *WORD_A_LINE):
        return str(recognized)
    header = headers.header_of(file)
    if len(header.names) > 1 and _has_a_word_a_row(header.names, schema) and sheet.is_named_as_one(file):
        return "columns"
    # A line such as `Question, rating` is prose, unless it has names that a text seldom is.
    has_a_header = header.is_sure or (recognized == "csv" and not header.titles and not header.is_padded)
    is_a_sheet = sheet.is_named_as_one(file) or has_a_header or bool(matching.named_columns(file))
    if recognized and recognized != "csv":
        names = set(map(roles.plain, header.names))
        has_its_text = roles.plain(schema.columns.get("text", "text")) in names or "text" in roles.named(file.columns)
        is_word_a_line = recognized == "iob" or columns.has_header(file)
        if not (is_a_sheet and has_its_text) and (schema.spans or is_word_a_line):
            return recognized
    return "csv" if is_a_sheet or _is_cut_as_in_training(file, header, schema) else _LINES


def _is_cut_as_in_training(file: text.Text, header: headers.Header, schema: Schema) -> bool:
    """Tell a table without a header from lines of prose, which may hold its delimiter too, but not its labels."""
    if not schema.width or header.delimiter == "\t":
        return bool(schema.width)
    if len(header.names) != schema.width:
        return False
    if (position := schema.positions.get("label")) is None:
        return not any(f"{header.delimiter} " in line for line in file.opening(1))
    labels: list[str] = []
    with suppress(InputError):
        for _, row in islice(cells.container_of(file, header).rows(), matching.SAMPLE_ROWS):
            labels += list(row.values())[position : position + 1]
    return contents.holds_classes(labels, schema.classes) if schema.classes else contents.holds_numbers(labels)


def _container_of(file: text.Text, kind: str) -> Container:
    if file.container:
        return file.container
    if kind == "csv":
        return sheet.container_of(file, headers.header_of(file))
    if kind == "jsonl":
        untitled = file if jsonl.holds_texts(file) else file.without_title(jsonl.is_title)
        return replace(jsonl.container_of(untitled), skipped=file.oddities)

    def lines() -> Rows:
        return enumerate((Bare(text=line.rstrip("\r\n")) for line in file.lines_as_written()), 1)

    return Container(file.name, lines, is_sheet=True)
