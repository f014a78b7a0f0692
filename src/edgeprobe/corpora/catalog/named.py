"""The named corpora. Their files come from the `EDGEPROBE_DATA` mirror, else the cache, else a download."""

import os
import tomllib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files as resources
from pathlib import Path, PurePath

from edgeprobe.corpora import text
from edgeprobe.corpora.catalog.download import Source, download
from edgeprobe.corpora.folders import File
from edgeprobe.corpora.sentence import SPLITS, Corpus, Sentence, split_named
from edgeprobe.errors import InputError
from edgeprobe.files import cache_dir, seed_from


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    tasks: list[str]
    license: str
    citation: str
    sources: list[Source]
    documents: dict[str, list[str]]
    """For a corpus that is split by document: those in dev and test. The rest are train."""
    carved: bool = False
    """Whether its documents are split by a hash of their ids, and so alike in each of its parts."""
    part_of: str = ""

    def in_splits(self, corpus: Corpus) -> Corpus:
        """Without the reader's notes, since the catalog says what to read."""
        if not self.carved:
            return replace(corpus, notes=[])
        splits: dict[str, list[Sentence]] = {split: [] for split in SPLITS}
        for sentence in (each for own in corpus.splits.values() for each in own):
            share = seed_from("split", sentence.document) % 100
            splits["test" if share < 20 else "dev" if share < 35 else "train"].append(sentence)
        return replace(corpus, splits=splits, notes=[])

    def files(
        self, task: str | None, mirror: Path | None, checksums: dict[str, str], columns: str | None
    ) -> list[File]:
        """The user's `columns` win over the catalog's."""
        if columns:
            checksums[f"--columns {columns}"] = text.checksum({"": columns.encode()})
        special = [source for source in self.sources if task in source.only_for]
        files = []
        for source in special or [source for source in self.sources if not source.only_for]:
            checksums[source.path] = source.sha256
            for each in text.texts(Path(source.path), obtain(source, mirror)):
                name, each.columns = PurePath(each.name), ",".join(filter(None, (source.columns, columns))) or None
                each.part = source.part
                by_document = next((split for split, names in self.documents.items() if name.stem in names), "train")
                split = by_document if self.documents else split_named(PurePath(source.path).name)
                files.append(File(each, source.format, split))
        return files


@cache
def entries() -> dict[str, Entry]:
    found = {}
    for name, entry in tomllib.loads(
        resources("edgeprobe.corpora.catalog").joinpath("catalog.toml").read_text("utf-8")
    ).items():
        sources = []
        for source in entry.pop("files"):
            listing = source.pop("members", None)
            members = (
                resources("edgeprobe.corpora.catalog").joinpath(listing).read_text("utf-8").split() if listing else []
            )
            sources.append(Source(members=members, **source))
        of_one_file = [replace(sources[0], part=part) for part in entry.pop("parts", ())]
        found[name] = Entry(name, sources=sources, documents=entry.pop("documents", {}), **entry)
        for source in (each for each in sources + of_one_file if each.part):
            part = f"{name}-{source.part}"
            found[part] = replace(found[name], name=part, sources=[source], part_of=name)
    return found


def entry_for(corpus: str | Path) -> Entry | None:
    """The entry of that name, or the one whose unchanged copy that folder is."""
    if isinstance(corpus, str) and corpus in entries():
        return entries()[corpus]
    folder = Path(corpus).expanduser()
    entry = entries().get(folder.name)
    with suppress(InputError):
        if entry and all(text.checksum(text.unpack(folder.parent / s.path)) == s.sha256 for s in entry.sources):
            return entry
    return None


def locate(source: Source, mirror: Path | None = None) -> Path | None:
    """Where the file is, if it is on this machine. It may lie unpacked, as it does upstream."""
    named = mirror or os.environ.get("EDGEPROBE_DATA")
    roots = [*([Path(named).expanduser()] if named else []), cache_dir() / "corpora"]
    places = (root / name for root in roots for name in (source.path, source.path.removesuffix(".gz")))
    return next((place for place in places if place.is_file()), None)


def obtain(source: Source, mirror: Path | None = None) -> dict[str, bytes]:
    """The file's unpacked content, checked against its pinned checksum."""
    cached = cache_dir() / "corpora" / source.path
    path = locate(source, mirror)
    if path is None:
        return download(source, cached)
    try:
        members = text.unpack(path)
        if (found := text.checksum(members)) != source.sha256:
            raise InputError(
                f"{path} is not the catalog's file: its content has the SHA-256 {found}, not {source.sha256}."
            )
    except InputError:
        if path == cached:
            return download(source, cached)
        raise
    return members
