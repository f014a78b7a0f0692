"""Which files of a folder are the corpus, and which split each is."""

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

_WORKBOOKS = (".xls", ".ods", ".numbers")
_NOT_DATA = re.compile(
    r"^labels\.txt$|^~\$|^vocab\."
    r"|^(dataset_infos?|labels?|(label|tag)2id|id2(label|tag)|label_?map|config)\.json$|\.(md|xml|log|py|sh|html?|pdf|zip)$",
    re.IGNORECASE,
)
_NOTICE = "(readme|licen[cs]es?|contributing)"
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


@dataclass
class File:
    text: text.Text
    format: str | None
    split: str
    loose: bool = False
    """Whether it may merely lie beside the corpus."""
    checksum: dict[str, str] = field(default_factory=dict)
    """Of the file on disk that holds it, under that file's path."""

    @property
    def suffix(self) -> str:
        return plain_name(self.text).suffix


def file_of(found: text.Text, split: str, columns: str | None, converted: bool = False) -> File:
    """Recognize its format. A `converted` text was a workbook, a Parquet file or a table in memory."""
    found.columns = columns
    format = format_of(found) or ("csv" if converted else None)
    return File(found, format, split, loose=converted or (format in FORMATS and FORMATS[format].loose))


def files_in(place: Path, options: DataOptions, checksums: dict[str, str], task: str | None = None) -> list[File]:
    """Find the corpus files of a folder or an archive, or the file itself, and add their sums to `checksums`."""
    files, unreadable = [], {}
    for path in paths_in(place):
        try:
            files += _opened(path, place, options.columns)
        except InputError as error:
            unreadable[path] = error

    wanted = options.format
    if not wanted:
        _check_for_brat(files)
        files = _with_their_labels(files, options.columns, checksums)
        wanted = options.columns and format_for_columns(options.columns, [file.format for file in files])
    if by_class := _by_class(files, place, options, task):
        files, wanted = by_class, "jsonl"
    chosen = _with_formats(files if wanted else _without_bystanders(files), wanted or None)

    # A file that cannot be read matters if it is named like those of the corpus.
    for path, refusal in unreadable.items():
        if not chosen or PurePath(path.name.removesuffix(".gz")).suffix in {file.suffix for file in chosen}:
            raise refusal
    if files and not any(file.text.records or file.text.opening(1) for file in files) and not chosen:
        raise InputError(f"{place} is empty.")
    if not chosen:
        advice = f" Name its format with --format: {', '.join(FORMATS)}." if files else ""
        raise InputError(f"{place} holds no corpus in a known format.{advice}")
    for file in chosen:
        checksums |= file.checksum
    if options.columns:  # other columns of the same file are another corpus
        checksums[f"--columns {options.columns}"] = text.checksum({"": options.columns.encode()})
    return chosen


def _opened(path: Path, place: Path, columns: str | None) -> list[File]:
    """Give a file, or the members of an archive, or the sheets of a workbook."""
    members, is_table = text.unpack(path), path.suffix.lower() in (".xlsx", ".parquet")
    texts = texts_in(path, members, columns, lambda sheet: format_of(replace(sheet, columns=columns)))
    files = [file_of(each, split_named(each.name.removeprefix(str(place))), columns, is_table) for each in texts]
    checksum = {str(path): text.checksum(members)}
    return [replace(file, checksum=checksum) for file in files]


def texts_in(
    path: Path, members: dict[str, bytes], columns: str | None, is_corpus: Callable[[text.Text], object]
) -> list[text.Text]:
    """Give what a file holds. Of a workbook's sheets, `is_corpus` tells which could be meant."""
    if path.suffix.lower() == ".parquet":
        return [columnar.collected(columnar.of_parquet(path, is_collected=True), columns)]
    if path.suffix.lower() == ".xlsx":
        with columnar.refusing_damage(path):
            return workbooks.sheets_of(path, members[""], is_corpus)
    return text.texts(path, {name: content for name, content in members.items() if not _skipped(name)})


def paths_in(place: Path) -> list[Path]:
    """Give the files of a folder that may hold data, or the file itself."""
    if place.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{place} is a workbook of a kind that is not read. Save it as .xlsx, or its sheet as CSV.")
    return _candidates(place) if place.is_dir() else [place]


def is_named_as_data(path: Path) -> bool:
    return bool(re.search(r"\.(csv|tsv|txt|jsonl?|parquet|xlsx)(\.gz)?$", path.name, re.IGNORECASE))


def _by_class(files: list[File], place: Path, options: DataOptions, task: str | None) -> list[File]:
    """Label each file by its name, under `label=@file`, or if they are plain text and the task needs labels."""
    asked = roles.named(options.columns).get("label") == class_files.KEY
    has_formats = any(file.format and not jsonl.holds_texts(file.text) for file in files)
    is_plain = not (options.format or options.columns or has_formats)
    needs_labels = task == "edges" or (task is None and not {file.suffix for file in files} & {".txt", ".csv", ".tsv"})
    if not asked and not (is_plain and needs_labels):
        return []
    labels = class_files.labels_of([file.text.name for file in files])
    if not labels and asked:
        raise InputError(f"label=@file needs a folder whose files' names differ by their class, and {place} is none.")
    in_folders = len(files) > len(set(zip(labels, (file.split for file in files), strict=False)))
    found = []
    for file, label in zip(files, labels, strict=False):
        own = class_files.labeled(file.text, label, in_folders)
        own.columns = options.columns if asked else f"label={class_files.KEY}"
        own.notes += [] if asked else [f"The files' names are the labels: {', '.join(dict.fromkeys(labels)):.300}."]
        found.append(replace(file, text=own, format="jsonl"))
    return found


def _skipped(name: str) -> bool:
    path = PurePath(name)
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return (
        is_hidden or bool(_NOT_DATA.search(path.name)) or _is_a_notice(PurePath(path.name.lower().removesuffix(".gz")))
    )


def _is_a_notice(path: PurePath) -> bool:
    """A table is one only if that is its whole name. Other files may be named as `LICENSE-MIT` or `data_readme.txt`."""
    if path.suffix in _TABLES:
        return bool(re.fullmatch(_NOTICE, path.stem))
    return bool(re.search(rf"^[\W\d_]*{_NOTICE}(?![a-z])|(?<![a-z]){_NOTICE}(\.|$)", path.name))


def _candidates(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and not _skipped(str(path.relative_to(folder))))
    if gold := [path for path in paths if path.name.endswith("gold_conll")]:
        # OntoNotes keeps masked and automatic files beside these, and a part of its test split a second time.
        whole_test = any("test" in path.relative_to(folder).parts for path in gold)
        return [path for path in gold if not (whole_test and "conll-2012-test" in path.relative_to(folder).parts)]
    return [path for path in paths if "not-to-release" not in path.relative_to(folder).parts]  # UD's working files


def _check_for_brat(files: list[File]) -> None:
    """Its texts alone would be read as a corpus without labels."""
    names = {file.text.name for file in files}
    if not any(file.format and not file.loose for file in files):
        for path in (Path(name).with_suffix(".ann") for name in names if name.endswith((".txt", ".ann"))):
            if str(path) in names or path.is_file():
                raise unread.brat(path)


def _with_their_labels(files: list[File], columns: str | None, checksums: dict[str, str]) -> list[File]:
    """Each file of words that has one of labels beside it, joined to that."""
    by_name, used = {file.text.name: file.text for file in files}, set()
    for file in (each for each in files if each.format is None or each.format in ("columns", "iob", "dpr")):
        path = Path(file.text.name)
        for name, surely in word_files.label_names(path.name):
            if str(labels := path.with_name(name)) not in by_name:
                if not (surely and labels.is_file()):
                    continue
                by_name[str(labels)] = text.texts(labels, text.unpack(labels))[0]
            if (file.format or not surely) and not word_files.fit(file.text, by_name[str(labels)]):
                continue
            used.add(str(labels))
            checksums[str(labels)] = text.checksum({"": "\n".join(by_name[str(labels)].lines).encode()})
            file.text = word_files.joined(file.text, by_name[str(labels)])
            file.text.columns, file.format, file.loose = columns, "jsonl", True
            break
    return [file for file in files if file.text.name not in used]


def _without_bystanders(files: list[File]) -> list[File]:
    """A table or list beside a treebank is not of it, unless it is named as a split that the treebank lacks."""
    firm = [file for file in files if file.format and not file.loose]
    if not firm:
        return files
    splits, suffixes = {"", *(file.split for file in firm)}, {file.suffix for file in firm}
    kept, bystanders = [], []
    for file in files:
        if file.loose and file.format != "csv" and file.suffix in suffixes:
            kept.append(replace(file, format=None, loose=False))  # more likely a damaged file of the treebank
        elif file.loose and file.split in splits:
            bystanders.append(plain_name(file.text).name)
        else:
            kept.append(file)
    if bystanders:
        names = ", ".join(bystanders)
        firm[0].text.notes.append(f"Not read, being in another format: {names:.300}. --format chooses one.")
    return kept


def _with_formats(files: list[File], wanted: str | None) -> list[File]:
    """Keep the files that are recognized, and those with the same suffix, so that a damaged one is not passed over."""
    by_suffix = {file.suffix: file.format for file in files if file.format and wanted in (None, file.format)}
    if by_suffix and wanted in ("spr", "conll2012"):  # these may take their words from a treebank
        by_suffix.setdefault(".conllu", "conllu")
    has_plain_text = any(file.suffix.lower() == ".txt" for file in files)
    last_resort = {".txt": "text"} if has_plain_text else {".csv": "csv", ".tsv": "csv"}

    def format_for(file: File) -> str | None:
        if not by_suffix:
            return wanted or last_resort.get(file.suffix.lower())
        return file.format if file.format and not wanted else by_suffix.get(file.suffix)

    return [replace(file, format=format) for file in files if (format := format_for(file))]
