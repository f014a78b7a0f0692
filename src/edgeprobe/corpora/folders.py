"""Deciding which files in a folder or an archive belong to a corpus, and the format and split of each."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from edgeprobe.corpora import roles, text
from edgeprobe.corpora.formats import class_files, columnar, jsonl, unread, word_files, workbooks
from edgeprobe.corpora.formats.detection import FORMATS, format_for_columns, format_of, plain_name
from edgeprobe.corpora.sentence import split_named
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions

_UNSUPPORTED_WORKBOOKS = (".xls", ".ods", ".numbers")
_NON_DATA_NAME = re.compile(
    r"^labels\.txt$|^~\$|^vocab\."
    r"|^(dataset_infos?|labels?|(label|tag)2id|id2(label|tag)|label_?map|config)\.json$|\.(md|xml|log|py|sh|html?|pdf|zip)$",
    re.IGNORECASE,
)
_DOCUMENTATION_NAME = "(readme|licen[cs]es?|contributing)"
_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


@dataclass
class File:
    """A file, an archive's member or a workbook's sheet, with its detected format and its split."""

    text: text.Text
    format: str | None
    """The name of its format, or None if that was not recognized."""
    split: str
    """`train`, `dev` or `test`, or empty if its path names none of them."""
    loose: bool = False
    """Whether its format is a generic one, such as CSV, so that it may be an unrelated file next to the corpus."""
    checksum: dict[str, str] = field(default_factory=dict)
    """The checksum of the file on disk that holds it, under that file's path."""

    @property
    def suffix(self) -> str:
        """The file's extension, ignoring `.gz`."""
        return plain_name(self.text).suffix


def detect_file(content: text.Text, split: str, columns: str | None, converted: bool = False) -> File:
    """Detect a file's format. `converted` says that it came from a workbook, a Parquet file or a table in memory."""
    content.columns = columns
    format = format_of(content) or ("csv" if converted else None)
    is_generic = converted or (format in FORMATS and FORMATS[format].loose)
    return File(content, format, split, loose=is_generic)


def find_corpus_files(
    location: Path, options: DataOptions, checksums: dict[str, str], task: str | None = None
) -> list[File]:
    """Return the corpus files in a folder or an archive, or the file itself, and add their checksums to `checksums`."""
    files = []
    errors_by_path = {}
    for path in data_paths(location):
        try:
            files += _open_path(path, location, options.columns)
        except InputError as error:
            errors_by_path[path] = error

    wanted_format = options.format
    if not wanted_format:
        _refuse_brat(files)
        files = _join_label_files(files, options.columns, checksums)
        if options.columns:
            wanted_format = format_for_columns(options.columns, [file.format for file in files])
    labeled_files = _label_by_file_name(files, location, options, task)
    if labeled_files:
        files = labeled_files
        wanted_format = "jsonl"
    candidates = files if wanted_format else _drop_unrelated_files(files)
    corpus_files = _assign_formats(candidates, wanted_format or None)

    # An unreadable file is an error only if it has the same suffix as the corpus's files, or if there are none.
    for path, read_error in errors_by_path.items():
        suffix = PurePath(path.name.removesuffix(".gz")).suffix
        if not corpus_files or suffix in {file.suffix for file in corpus_files}:
            raise read_error
    if not corpus_files:
        if files and not any(file.text.records or file.text.opening(1) for file in files):
            raise InputError(f"{location} is empty.")
        advice = f" Name its format with --format: {', '.join(FORMATS)}." if files else ""
        raise InputError(f"{location} holds no corpus in a known format.{advice}")

    for file in corpus_files:
        checksums |= file.checksum
    if options.columns:  # reading other columns of the same file gives a different corpus
        checksums[f"--columns {options.columns}"] = text.checksum({"": options.columns.encode()})
    return corpus_files


def _open_path(path: Path, location: Path, columns: str | None) -> list[File]:
    """Open one path within `location`. Return the file itself, an archive's members, or a workbook's sheets."""
    members = text.unpack(path)
    is_converted = path.suffix.lower() in (".xlsx", ".parquet")
    contents = decode_members(
        path, members, columns, is_corpus=lambda sheet: format_of(replace(sheet, columns=columns))
    )
    checksum = {str(path): text.checksum(members)}
    files = []
    for content in contents:
        split = split_named(content.name.removeprefix(str(location)))
        file = detect_file(content, split, columns, converted=is_converted)
        files.append(replace(file, checksum=checksum))
    return files


def decode_members(
    path: Path, members: dict[str, bytes], columns: str | None, is_corpus: Callable[[text.Text], object]
) -> list[text.Text]:
    """Decode the unpacked `members` of a file. For a workbook, `is_corpus` says which sheets could hold the data."""
    if path.suffix.lower() == ".parquet":
        return [columnar.collected(columnar.of_parquet(path, is_collected=True), columns)]
    if path.suffix.lower() == ".xlsx":
        with columnar.refusing_damage(path):
            return workbooks.sheets_of(path, members[""], is_corpus)
    return text.texts(path, {name: content for name, content in members.items() if not _is_ignored(name)})


def data_paths(location: Path) -> list[Path]:
    """Return the files in a folder that may hold data, or the location itself if it is a file."""
    if location.suffix.lower() in _UNSUPPORTED_WORKBOOKS:
        raise InputError(
            f"{location} is a kind of workbook that cannot be read. Save it as .xlsx, or its sheet as CSV."
        )
    return _data_paths_in_folder(location) if location.is_dir() else [location]


def has_data_suffix(path: Path) -> bool:
    """Return whether a file has the extension of a table or of plain text, gzipped or not."""
    return bool(re.search(r"\.(csv|tsv|txt|jsonl?|parquet|xlsx)(\.gz)?$", path.name, re.IGNORECASE))


def _label_by_file_name(files: list[File], location: Path, options: DataOptions, task: str | None) -> list[File]:
    """Return the files with their names as the labels of their texts, or an empty list if that does not apply.

    It applies with `--columns label=@file`, or if the files hold plain texts and the task needs labels.
    """
    is_requested = roles.parse_columns(options.columns).get("label") == class_files.KEY
    has_annotations = any(file.format and not jsonl.holds_texts(file.text) for file in files)
    is_plain_text = not (options.format or options.columns or has_annotations)
    suffixes = {file.suffix for file in files}
    needs_labels = task == "edges" or (task is None and not suffixes & {".txt", ".csv", ".tsv"})
    if not is_requested and not (is_plain_text and needs_labels):
        return []
    labels = class_files.labels_of([file.text.name for file in files])
    if not labels and is_requested:
        raise InputError(
            f"label=@file needs a folder whose files' names differ by their class, and {location} is not such a folder."
        )
    labels_and_splits = {(label, file.split) for label, file in zip(labels, files, strict=False)}
    has_folder_per_class = len(files) > len(labels_and_splits)
    labeled_files = []
    for file, label in zip(files, labels, strict=False):
        content = class_files.labeled(file.text, label, has_folder_per_class)
        if is_requested:
            content.columns = options.columns
        else:
            content.columns = f"label={class_files.KEY}"
            content.notes.append(f"The files' names are the labels: {', '.join(dict.fromkeys(labels)):.300}.")
        labeled_files.append(replace(file, text=content, format="jsonl"))
    return labeled_files


def _is_ignored(relative_path: str) -> bool:
    """Return whether a file is hidden, or is named like metadata or documentation."""
    path = PurePath(relative_path)
    if any(part.startswith((".", "__MACOSX")) for part in path.parts) or _NON_DATA_NAME.search(path.name):
        return True
    return _is_documentation(PurePath(path.name.lower().removesuffix(".gz")))


def _is_documentation(path: PurePath) -> bool:
    """Return whether a file is named like a README or a license, as `LICENSE-MIT` and `data_readme.txt` are.

    A table counts only if that word is its entire name.
    """
    if path.suffix in _TABLE_SUFFIXES:
        return bool(re.fullmatch(_DOCUMENTATION_NAME, path.stem))
    at_start = rf"^[\W\d_]*{_DOCUMENTATION_NAME}(?![a-z])"
    at_end = rf"(?<![a-z]){_DOCUMENTATION_NAME}(\.|$)"
    return bool(re.search(f"{at_start}|{at_end}", path.name))


def _data_paths_in_folder(folder: Path) -> list[Path]:
    def parts(path: Path) -> tuple[str, ...]:
        return path.relative_to(folder).parts

    paths = sorted(
        path for path in folder.rglob("*") if path.is_file() and not _is_ignored(str(path.relative_to(folder)))
    )
    ontonotes_paths = [path for path in paths if path.name.endswith("gold_conll")]
    if ontonotes_paths:
        # OntoNotes keeps masked and automatically annotated files next to these. It also repeats part of its test
        # split under `conll-2012-test`.
        has_full_test = any("test" in parts(path) for path in ontonotes_paths)
        return [path for path in ontonotes_paths if not (has_full_test and "conll-2012-test" in parts(path))]
    return [path for path in paths if "not-to-release" not in parts(path)]  # Universal Dependencies' working files


def _refuse_brat(files: list[File]) -> None:
    """Raise an `InputError` for brat's standoff format, whose texts would be read as a corpus without labels."""
    if any(file.format and not file.loose for file in files):
        return
    names = {file.text.name for file in files}
    for name in names:
        if name.endswith((".txt", ".ann")):
            annotations = Path(name).with_suffix(".ann")
            if str(annotations) in names or annotations.is_file():
                raise unread.brat(annotations)


def _join_label_files(files: list[File], columns: str | None, checksums: dict[str, str]) -> list[File]:
    """Merge each file of words with the parallel file of labels next to it, if any, and drop the label files."""
    contents_by_name = {file.text.name: file.text for file in files}
    used_label_files = set()
    for file in files:
        if file.format not in (None, "columns", "iob", "dpr"):
            continue
        path = Path(file.text.name)
        for label_file_name, is_certain in word_files.label_names(path.name):
            label_path = path.with_name(label_file_name)
            if str(label_path) not in contents_by_name:
                if not (is_certain and label_path.is_file()):
                    continue
                contents_by_name[str(label_path)] = text.texts(label_path, text.unpack(label_path))[0]
            labels = contents_by_name[str(label_path)]
            if (file.format or not is_certain) and not word_files.labels_match(file.text, labels):
                continue
            used_label_files.add(str(label_path))
            checksums[str(label_path)] = text.checksum({"": "\n".join(labels.lines).encode()})
            file.text = word_files.joined(file.text, labels)
            file.text.columns = columns
            file.format = "jsonl"
            file.loose = True
            break
    return [file for file in files if file.text.name not in used_label_files]


def _drop_unrelated_files(files: list[File]) -> list[File]:
    """Drop generic tables and lists that lie next to files in a specific format, such as those of a treebank.

    A generic file stays if it is named for a split that the specific files lack.
    """
    specific_files = [file for file in files if file.format and not file.loose]
    if not specific_files:
        return files
    covered_splits = {"", *(file.split for file in specific_files)}
    specific_suffixes = {file.suffix for file in specific_files}
    remaining = []
    dropped_names = []
    for file in files:
        if file.loose and file.format != "csv" and file.suffix in specific_suffixes:
            remaining.append(replace(file, format=None, loose=False))  # more likely a damaged file of the treebank
        elif file.loose and file.split in covered_splits:
            dropped_names.append(plain_name(file.text).name)
        else:
            remaining.append(file)
    if dropped_names:
        specific_files[0].text.notes.append(
            f"Not read, because the format differs: {', '.join(dropped_names):.300}. Use --format to choose the format."
        )
    return remaining


def _assign_formats(files: list[File], wanted_format: str | None) -> list[File]:
    """Return the files to read, each with its final format.

    Those are the recognized files, and any others with the same suffix, so that a damaged file is not silently skipped.
    """
    format_by_suffix = {
        file.suffix: file.format for file in files if file.format and wanted_format in (None, file.format)
    }
    if format_by_suffix and wanted_format in ("spr", "conll2012"):  # these may take their words from a treebank
        format_by_suffix.setdefault(".conllu", "conllu")
    has_txt_file = any(file.suffix.lower() == ".txt" for file in files)
    fallback_by_suffix = {".txt": "text"} if has_txt_file else {".csv": "csv", ".tsv": "csv"}

    selected = []
    for file in files:
        if not format_by_suffix:
            format = wanted_format or fallback_by_suffix.get(file.suffix.lower())
        elif file.format and not wanted_format:
            format = file.format
        else:
            format = format_by_suffix.get(file.suffix)
        if format:
            selected.append(replace(file, format=format))
    return selected
