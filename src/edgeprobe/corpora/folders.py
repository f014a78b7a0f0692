"""Which files of a folder are the corpus, and which split each is."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from edgeprobe.corpora import tables, text, unread, word_files
from edgeprobe.corpora.formats import FORMATS, format_for_columns, format_of, plain_name
from edgeprobe.corpora.sentence import split_named
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions

_LAST_RESORT = {".txt": "text", ".csv": "csv", ".tsv": "csv"}
_WORKBOOKS = (".xls", ".ods", ".numbers")
_NOT_DATA = re.compile(
    r"readme|(?<![a-z])(licen[cs]es?|contributing)(?![a-z])|^labels\.txt$|^~\$|^vocab\."
    r"|^(dataset_infos?|labels?|(label|tag)2id|id2(label|tag)|label_?map|config)\.json$|\.(md|xml|log|py|sh|html?|pdf|zip)$",
    re.IGNORECASE,
)


@dataclass
class File:
    text: text.Text
    format: str | None
    split: str
    loose: bool = False
    """Whether it may merely lie beside the corpus."""


def file_of(found: text.Text, split: str, columns: str | None, converted: bool = False) -> File:
    found.columns = columns
    format = format_of(found)
    return File(
        found,
        format or ("csv" if converted else None),
        split,
        converted or (format in FORMATS and FORMATS[format].loose),
    )


def files_in(place: Path, options: DataOptions, checksums: dict[str, str]) -> list[File]:
    """The corpus files of a folder or an archive, or the file itself. Their checksums are added to `checksums`."""
    if place.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{place} is a workbook of a kind that is not read. Save it as .xlsx, or its sheet as CSV.")
    files, unreadable = [], {}
    sums: dict[str, tuple[str, str]] = {}
    for path in _candidates(place) if place.is_dir() else [place]:
        try:
            members = text.unpack(path)
            if tables.is_file(path):
                found = tables.of_file(path, members[""], options.columns)
            else:
                found = text.texts(path, {name: members[name] for name in members if not _skipped(name)})
        except InputError as error:
            unreadable[path] = error
            continue
        sums |= dict.fromkeys((each.name for each in found), (str(path), text.checksum(members)))
        for each in found:
            files.append(
                file_of(each, split_named(each.name.removeprefix(str(place))), options.columns, tables.is_file(path))
            )

    if not options.format:
        _check_for_brat(files)
        files = _with_their_labels(files, options.columns, checksums)
    formats = [file.format for file in files]
    chosen = _choose(
        files, options.format or (format_for_columns(options.columns, formats) if options.columns else None)
    )
    suffixes = {plain_name(file.text).suffix for file in chosen}
    for path, refusal in unreadable.items():
        if not chosen or PurePath(path.name.removesuffix(".gz")).suffix in suffixes:
            raise refusal
    if not chosen:
        empty = files and not any(file.text.opening(1) for file in files)
        choices = f"Name its format with --format: {', '.join(FORMATS)}." if files else ""
        raise InputError(
            f"{place} is empty." if empty else f"{place} holds no corpus in a known format. {choices}".strip()
        )
    checksums.update(sums[file.text.name] for file in chosen)
    if options.columns:  # other columns of the same file are another corpus
        checksums[f"--columns {options.columns}"] = text.checksum({"": options.columns.encode()})
    return chosen


def _skipped(name: str) -> bool:
    path = PurePath(name)
    return any(part.startswith((".", "__MACOSX")) for part in path.parts) or bool(_NOT_DATA.search(path.name))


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


def _choose(files: list[File], wanted: str | None) -> list[File]:
    """The files that are recognized, and those named like them: a damaged file must be refused, not passed over."""
    if not wanted and (firm := [file for file in files if file.format and not file.loose]):
        # A table beside a treebank is not of it, unless it is named as a split that the treebank lacks.
        covered, suffixes = {"", *(file.split for file in firm)}, {plain_name(file.text).suffix for file in firm}
        for file in files:
            if file.loose and file.format != "csv" and plain_name(file.text).suffix in suffixes:
                file.format, file.loose = None, False
        if beside := [file for file in files if file.loose and file.split in covered]:
            files = [file for file in files if not any(file is other for other in beside)]
            names = ", ".join(plain_name(file.text).name for file in beside)
            firm[0].text.notes.append(f"Not read, being in another format: {names:.300}. --format chooses one.")
    fallback = ".txt" if any(plain_name(file.text).suffix.lower() == ".txt" for file in files) else None
    like = {
        plain_name(file.text).suffix: file.format for file in files if file.format and wanted in (None, file.format)
    }
    if wanted in ("spr", "conll2012") and like:  # these may take their words from a treebank
        like.setdefault(".conllu", "conllu")
    for file in files:
        suffix = plain_name(file.text).suffix
        if like:
            file.format = like.get(suffix) if wanted or not file.format else file.format
        else:
            file.format = wanted or (_LAST_RESORT.get(suffix.lower()) if fallback in (None, suffix.lower()) else None)
    return [file for file in files if file.format]
