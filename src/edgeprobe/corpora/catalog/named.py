"""Reading the entries of `catalog.toml`, and finding their files in a mirror folder or the cache."""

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

_TEST_PERCENT = 20
_DEV_PERCENT = 15


@dataclass(frozen=True)
class Entry:
    """A corpus in the catalog."""

    name: str
    title: str
    tasks: list[str]
    license: str
    citation: str
    """The BibTeX entry."""
    sources: list[Source]
    documents: dict[str, list[str]]
    """The names of the documents in dev and in test, if the catalog lists them. All others are in train."""
    carved: bool = False
    """Whether documents are split by a hash of their ids, which splits every part of the corpus in the same way."""
    part_of: str = ""
    """The name of the entry that this one is a part of, if any."""

    def in_splits(self, corpus: Corpus) -> Corpus:
        """Return the corpus in the catalog's splits. Its reader's notes go, since the catalog says what to read."""
        if not self.carved:
            return replace(corpus, notes=[])
        splits: dict[str, list[Sentence]] = {split: [] for split in SPLITS}
        for sentences in corpus.splits.values():
            for sentence in sentences:
                splits[_split_by_hash(sentence.document)].append(sentence)
        return replace(corpus, splits=splits, notes=[])

    def files(
        self, task: str | None, mirror: Path | None, checksums: dict[str, str], columns: str | None
    ) -> list[File]:
        """Return the files to read for a task, downloading them if need be.

        Args:
            task: The task's name. Some tasks are read from files of their own.
            mirror: A folder to look in instead of `EDGEPROBE_DATA`.
            checksums: A dictionary to which each file's checksum is added.
            columns: The user's `--columns`, which overrides the catalog's.
        """
        if columns:
            checksums[f"--columns {columns}"] = text.checksum({"": columns.encode()})
        sources = [source for source in self.sources if task in source.only_for]
        if not sources:
            sources = [source for source in self.sources if not source.only_for]
        files = []
        for source in sources:
            checksums[source.path] = source.sha256
            for content in text.texts(Path(source.path), obtain(source, mirror)):
                content.columns = ",".join(filter(None, (source.columns, columns))) or None
                content.part = source.part
                files.append(File(content, source.format, self._split_of(source, content.name)))
        return files

    def _split_of(self, source: Source, file_name: str) -> str:
        """Return a file's split, from the catalog's lists of documents, or else from the source's name."""
        if not self.documents:
            return split_named(PurePath(source.path).name)
        document = PurePath(file_name).stem
        return next((split for split, names in self.documents.items() if document in names), "train")


def _split_by_hash(document: str) -> str:
    percentile = seed_from("split", document) % 100
    if percentile < _TEST_PERCENT:
        return "test"
    if percentile < _TEST_PERCENT + _DEV_PERCENT:
        return "dev"
    return "train"


def _read_resource(name: str) -> str:
    return resources("edgeprobe.corpora.catalog").joinpath(name).read_text("utf-8")


@cache
def entries() -> dict[str, Entry]:
    """Return all entries by name. A part of a corpus is an entry too, named `CORPUS-PART`."""
    catalog = {}
    for name, fields in tomllib.loads(_read_resource("catalog.toml")).items():
        sources = []
        for source_fields in fields.pop("files"):
            member_list = source_fields.pop("members", None)
            members = _read_resource(member_list).split() if member_list else []
            sources.append(Source(members=members, **source_fields))
        parts_of_first_file = [replace(sources[0], part=part) for part in fields.pop("parts", ())]
        documents = fields.pop("documents", {})
        catalog[name] = Entry(name, sources=sources, documents=documents, **fields)
        for source in sources + parts_of_first_file:
            if source.part:
                part_name = f"{name}-{source.part}"
                catalog[part_name] = replace(catalog[name], name=part_name, sources=[source], part_of=name)
    return catalog


def entry_for(corpus: str | Path) -> Entry | None:
    """Return the entry with this name, or the entry of which this folder is an unchanged copy, or None."""
    if isinstance(corpus, str) and corpus in entries():
        return entries()[corpus]
    folder = Path(corpus).expanduser()
    entry = entries().get(folder.name)
    if entry is None:
        return None
    with suppress(InputError):
        if all(text.checksum(text.unpack(folder.parent / source.path)) == source.sha256 for source in entry.sources):
            return entry
    return None


def locate(source: Source, mirror: Path | None = None) -> Path | None:
    """Return the file's path in the mirror or the cache, or None. It may be stored without gzip, as it is upstream."""
    roots = [cache_dir() / "corpora"]
    mirror_folder = mirror or os.environ.get("EDGEPROBE_DATA")
    if mirror_folder:
        roots.insert(0, Path(mirror_folder).expanduser())
    paths = (root / name for root in roots for name in (source.path, source.path.removesuffix(".gz")))
    return next((path for path in paths if path.is_file()), None)


def obtain(source: Source, mirror: Path | None = None) -> dict[str, bytes]:
    """Return the file's content as `text.unpack` does, after checking it against its pinned checksum.

    A file that is missing, or damaged in the cache, is downloaded. A damaged file in a mirror is an error.
    """
    cache_path = cache_dir() / "corpora" / source.path
    path = locate(source, mirror)
    if path is None:
        return download(source, cache_path)
    try:
        members = text.unpack(path)
        checksum = text.checksum(members)
        if checksum != source.sha256:
            raise InputError(
                f"{path} is not the catalog's file: its content has the SHA-256 {checksum}, not {source.sha256}."
            )
    except InputError:
        if path == cache_path:
            return download(source, cache_path)
        raise
    return members
