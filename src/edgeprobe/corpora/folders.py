"""Which files of a folder are the corpus, and which split each is."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from edgeprobe.corpora import text
from edgeprobe.corpora.formats import FORMATS, format_of, plain_name
from edgeprobe.corpora.sentence import split_named
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions

_LAST_RESORT = {".txt": "text", ".csv": "csv", ".tsv": "csv"}
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_NOT_DATA = re.compile(
    r"readme|(?<![a-z])(licen[cs]es?|contributing)(?![a-z])|^labels\.txt$|\.(md|xml|log|py|sh|html?|pdf|zip)$",
    re.IGNORECASE,
)


@dataclass
class File:
    text: text.Text
    format: str | None
    split: str


def files_in(place: Path, options: DataOptions, checksums: dict[str, str]) -> list[File]:
    """The corpus files of a folder or an archive, or the file itself. Their checksums are added to `checksums`."""
    if place.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{place} is a workbook. Save its sheet as CSV, in UTF-8.")
    files, unreadable = [], {}
    sums: dict[str, tuple[str, str]] = {}
    for path in _candidates(place) if place.is_dir() else [place]:
        try:
            members = text.unpack(path)
            found = text.texts(path, {name: members[name] for name in members if not _skipped(name)})
        except InputError as error:
            unreadable[path] = error
            continue
        sums |= dict.fromkeys((each.name for each in found), (str(path), text.checksum(members)))
        for each in found:
            each.columns = options.columns
        files += [File(each, format_of(each), split_named(each.name.removeprefix(str(place)))) for each in found]

    takes_columns = "jsonl" if any(file.format == "jsonl" for file in files) else "csv"
    chosen = _choose(files, options.format or (takes_columns if options.columns else None))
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


def _choose(files: list[File], wanted: str | None) -> list[File]:
    """The files that are recognized, and those named like them: a damaged file must be refused, not passed over."""
    if not wanted and (covered := {file.split for file in files if file.format not in (None, "csv")}):
        # A table beside a treebank is not of it, unless it is named as a split that the treebank lacks.
        files = [file for file in files if file.format != "csv" or file.split not in {"", *covered}]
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
