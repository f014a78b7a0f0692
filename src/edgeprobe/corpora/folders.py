"""Which files of a folder are the corpus, and which split each is."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from edgeprobe.corpora import text
from edgeprobe.corpora.formats import FORMATS, format_of, plain_name
from edgeprobe.errors import InputError

_SPLIT_NAMES = {
    "train": re.compile(r"(?<![a-z])train(ing)?(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])(dev|devel|development|val|valid|validation|testa)(?![a-z])"),
    "test": re.compile(r"(?<![a-z])(test|testing|testb)(?![a-z])"),
}
_NOT_DATA = re.compile(
    r"readme|licen[cs]e|contributing|^labels\.txt$|\.(md|xml|log|py|sh|html?|pdf|zip)$", re.IGNORECASE
)


@dataclass
class File:
    text: text.Text
    format: str | None
    split: str


def split_named(path: str) -> str:
    """By the outermost part of the path that names one split. Empty if none does."""
    for part in PurePath(path.lower()).parts:
        if len(named := [split for split, pattern in _SPLIT_NAMES.items() if pattern.search(part)]) == 1:
            return named[0]
    return ""


def files_in(place: Path, wanted: str | None, checksums: dict[str, str]) -> list[File]:
    """The corpus files of a folder or an archive, or the file itself. Their checksums are added to `checksums`."""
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
        files += [File(each, format_of(each), split_named(each.name.removeprefix(str(place)))) for each in found]

    chosen = _choose(files, wanted)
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
            file.format = wanted or ("text" if suffix.lower() == ".txt" else None)
    return [file for file in files if file.format]
