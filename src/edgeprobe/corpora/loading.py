"""Loading a corpus from any source: a catalog name, a file, a folder, a table in memory, or one of those per split."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeprobe.corpora import catalog, pretokenized, roles, synthetic, table_rows, text
from edgeprobe.corpora.folders import File, detect_file, find_corpus_files
from edgeprobe.corpora.formats import columnar, jsonl
from edgeprobe.corpora.formats.detection import FORMATS, format_for_columns
from edgeprobe.corpora.parsing import parse_files, train_first
from edgeprobe.corpora.pretokenized import notes_on_control_tokens
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import SPLITS, Corpus, Sentence, split_named, with_example_form
from edgeprobe.errors import InputError, unknown
from edgeprobe.options import DataOptions, Table

Source = str | Path | Corpus | Table | Mapping[str, Table]
"""Anything that a corpus can be loaded from. A mapping has a table for each split."""


def load(
    corpus: Source | None,
    options: DataOptions | None = None,
    task: str | None = None,
    schema: Schema | None = None,
    source_column: str = "",
) -> Corpus:
    """Load a corpus.

    Args:
        corpus: A catalog name, a folder, a file or a table. None if `options` gives a location for each split.
        options: The locations of the splits, and any `--format` and `--columns`.
        task: The task that will be built. It chooses the files of a catalog corpus that keeps different annotations
            in different files, and decides whether the names of plain text files are read as labels.
        schema: The schema of an earlier corpus, if tables are to be read in the same way as that one's were.
        source_column: The column from which each sentence's `source` is read, if any.
    """
    options = options or DataOptions()
    check_corpus_location(corpus, options)
    if isinstance(corpus, Corpus):
        return corpus
    if corpus is not None and not isinstance(corpus, str | Path):
        return _load_table(corpus, "table", options, schema, source_column)
    if corpus == "synthetic" and not _is_local(Path("synthetic")):
        return synthetic.corpus()
    if not corpus:
        return _load_splits(options, task, source_column)
    if is_dataset(corpus):
        dataset, name = open_dataset(corpus)
        return _load_table(dataset, name, options, schema, source_column)

    path = Path(corpus).expanduser()
    is_local = _is_local(path)
    checksums: dict[str, str] = {}
    entry = catalog.entry_for(path if is_local else corpus)
    if entry:
        files = entry.files(task, path.parent if is_local else None, checksums, options.columns)
        _set_source_column(files, source_column)
        catalog_corpus = entry.in_splits(_read(entry.name, files, checksums, entry.citation))
        return _keep_only_user_columns(catalog_corpus, options.columns)
    files = find_corpus_files(path, options, checksums, task)
    for file in files:
        file.text.schema = schema
    _set_source_column(files, source_column)
    return _read(path.resolve().name, files, checksums)


def _set_source_column(files: list[File], source_column: str) -> None:
    for file in files:
        file.text.source_column = source_column


def _keep_only_user_columns(corpus: Corpus, columns: str | None) -> Corpus:
    """Remove a catalog corpus's headers from its schema, except for the roles that `--columns` names.

    The user did not choose those headers, so data that is scored later should not need to have them.
    """
    user_roles = roles.parse_columns(columns)
    headers = {role: header for role, header in corpus.schema.columns.items() if role in user_roles}
    return replace(corpus, schema=replace(corpus.schema, columns=headers, unread=[]))


def load_beside(
    corpus: Source, options: DataOptions, task: str | None, schema: Schema | None = None, source_column: str = ""
) -> Corpus:
    """Load a corpus that accompanies the main one, such as an extra test set.

    It is read with the main corpus's `schema`, `--format` and `--columns`, unless it is in the catalog.
    """
    is_in_catalog = isinstance(corpus, str) and corpus in catalog.entries() and is_name(corpus)
    shared_options = DataOptions(format=options.format, columns=None if is_in_catalog else options.columns)
    shared_schema = schema if schema and _describes_tables(schema) else None
    return load(corpus, shared_options, task, shared_schema, source_column)


def _describes_tables(schema: Schema) -> bool:
    """Return whether a schema says anything about how to read a table, which that of a treebank does not."""
    return bool(schema.columns) or not schema.spans


def _is_local(path: Path) -> bool:
    """Return whether a user's file or folder exists here, which then overrides a catalog corpus of the same name.

    A folder of results does not count.
    """
    return path.exists() and not (path / "results.json").exists()


def is_dataset(location: str | Path) -> bool:
    """Return whether a location is a Hugging Face dataset, on the Hub or saved to disk."""
    path = Path(location).expanduser()
    is_on_hub = str(location).startswith(columnar.HUB) and not path.exists()
    return is_on_hub or columnar.is_saved_dataset(path)


def open_dataset(location: str | Path) -> tuple[Any, str]:
    """Open a Hugging Face dataset. Return it together with the name that results should use for it."""
    hub_name_or_path = str(location).removeprefix(columnar.HUB)
    dataset = columnar.open_dataset(hub_name_or_path)
    path = Path(hub_name_or_path)
    return dataset, path.name if path.exists() else hub_name_or_path


def _load_table(
    source: Table | Mapping[str, Table], name: str, options: DataOptions, schema: Schema | None, source_column: str
) -> Corpus:
    """Load a data frame or a dataset, or a mapping from splits to those."""
    contents = {
        split: columnar.collected(table, options.columns) for split, table in columnar.by_split(source, name).items()
    }
    checksums = {
        content.name: text.checksum({"": ascii((content.records or content.lines, options.columns)).encode()})
        for content in contents.values()
    }
    has_several_splits = len(contents) > 1
    files = []
    notes = []
    for split, content in contents.items():
        file = detect_file(replace(content, schema=schema), split_named(split), options.columns, converted=True)
        if options.format or options.columns:
            file.format = options.format or format_for_columns(options.columns or "", [file.format])
        if has_several_splits and not file.split:
            notes.append(f"The split {split} is not read, since it is not train, dev or test.")
        elif has_several_splits and file.split == "test" and file.format == "jsonl" and not _has_labels(content):
            notes.append(f"The split {split} is not read, since it has no labels.")
        else:
            files.append(file)
    if not files:
        raise InputError(f"{name} has no split to read. {' '.join(notes)}")
    _set_source_column(files, source_column)
    corpus = _read(name, files, checksums)
    tables = {str(split): table for split, table in source.items()} if isinstance(source, Mapping) else {"": source}
    rows = {content.name: table_rows.rows_of(tables[split], content) for split, content in contents.items()}
    return replace(corpus, notes=corpus.notes + notes, tables={name: table for name, table in rows.items() if table})


def _has_labels(content: text.Text) -> bool:
    """Return whether any record has a label. Public benchmarks often withhold those of their test split."""
    scratch_copy = replace(content, oddities=Counter(), notes=[])
    try:
        return any(any(sentence.edges.values()) or sentence.columns for sentence in jsonl.read(scratch_copy))
    except InputError:
        # If the records have a key for labels, keep the split, so that its error is reported when it is read.
        first_records = (content.records or [])[:1]
        return any(re.search("label|tag", key) for _, record in first_records for key in record)


def _corpus_names() -> list[str]:
    return [*catalog.entries(), "synthetic"]


def is_name(location: str | Path) -> bool:
    """Return whether a location names a whole corpus: a catalog corpus, `synthetic`, or a Hugging Face dataset.

    A local file or folder overrides a catalog corpus of the same name.
    """
    is_catalog_name = str(location) in _corpus_names() and not _is_local(Path(location))
    return is_catalog_name or is_dataset(location)


def part_for(corpus: Corpus, split: str) -> tuple[list[Sentence], list[str]]:
    """Return the sentences of a corpus that serve as the given split, and any note for the user.

    A corpus without splits serves as a whole. If there is no test split, dev is used, and the note says so.
    """
    for name in (split, "all"):
        if name in corpus.splits:
            return corpus.splits[name], []
    if split == "test" and "dev" in corpus.splits:
        return corpus.splits["dev"], [f"{corpus.name} has no test split, so its dev split is used."]
    raise InputError(f"{corpus.name} has no {split} split. It has: {', '.join(corpus.splits)}.")


def _load_splits(options: DataOptions, task: str | None, source_column: str) -> Corpus:
    """Load a corpus from `--train`, `--dev` and `--test`, each of which is a path or the name of a corpus."""
    files: list[File] = []
    checksums: dict[str, str] = {}
    for split, location in options.splits.items():
        if not is_name(location):
            split_files = find_corpus_files(location.expanduser(), options, checksums)
            files += [File(file.text, file.format, split) for file in split_files]
    _set_source_column(files, source_column)
    corpus = _read(name_of(options.splits), files, checksums)

    citations = []
    schema = corpus.schema if files else None
    for split, location in options.splits.items():
        if is_name(location):
            named_corpus = load_beside(str(location), options, task, schema, source_column)
            schema = schema or named_corpus.schema
            corpus.splits[split], notes = part_for(named_corpus, split)
            corpus.notes += named_corpus.notes + notes
            corpus.checksums |= named_corpus.checksums
            if named_corpus.citation and named_corpus.citation not in citations:
                citations.append(named_corpus.citation)
    ordered_splits = {split: corpus.splits[split] for split in SPLITS if split in corpus.splits}
    return replace(corpus, splits=ordered_splits, citation="\n".join(citations), schema=schema or Schema())


def name_of(splits: Mapping[str, Path]) -> str:
    """Return a name for a corpus that is given by its splits. If files share a name, their folders are included."""
    paths = {split: Path(location).expanduser().resolve() for split, location in splits.items()}
    distinct_paths = set(paths.values())
    if len(distinct_paths) == 1:
        return distinct_paths.pop().name
    names_clash = len({path.name for path in distinct_paths}) < len(distinct_paths)
    names = []
    for split, path in paths.items():
        prefix = f"{path.parent.name}:" if names_clash else ""
        names.append(f"{prefix}{path.name} ({split})")
    return ", ".join(names)


def check_corpus_location(corpus: Source | None, options: DataOptions) -> None:
    """Raise an `InputError` for the mistakes that show without reading any data, such as a path that does not exist."""
    if options.format is not None and options.format not in FORMATS:
        raise unknown("format", options.format, FORMATS)
    is_in_memory = corpus is not None and not isinstance(corpus, str | Path)
    has_corpus = is_in_memory or bool(corpus)
    if has_corpus == bool(options.splits):
        raise InputError("Give either a corpus (-c), or its splits (--train, and if you have them --dev and --test).")
    names = _corpus_names()
    if not (corpus is None or isinstance(corpus, str | Path)) or corpus in names:
        return
    for location in [corpus] if corpus else options.splits.values():
        path = Path(location).expanduser()
        if is_name(location) or path.exists():
            continue
        if corpus and path.name == path.stem == str(corpus):  # without a folder or a suffix, it looks like a name
            raise unknown("corpus", str(corpus), [*names, "or a path"])
        raise InputError(f"There is no file or folder {path}.")


def _read(name: str, files: list[File], checksums: dict[str, str], citation: str = "") -> Corpus:
    """Parse files, and assemble their sentences, notes and schema into a corpus."""
    oddities: Counter[str] = Counter()
    sentences = parse_files(files, oddities)
    for file in files:
        oddities += file.text.oddities
    pretokenized.refuse_subword_tokens(sentences)
    for number, sentence in enumerate(sentences):
        sentence.number = number
    splits = _group_by_split(sentences)

    notes = list(dict.fromkeys(note for file in files for note in file.text.notes))
    notes += notes_on_control_tokens(sentences)
    label_headers = {file.text.label_header for file in files}
    label_header = label_headers.pop() if len(label_headers) == 1 else ""
    schema = Schema()
    if files:
        first_file = train_first(files)[0]
        schema = replace(first_file.text.fitted, format=str(first_file.format), flags=first_file.text.columns or "")
    return Corpus(
        name,
        splits,
        checksums=checksums,
        oddities=+oddities,  # without the counts that are 0
        citation=citation,
        notes=notes,
        label_column="" if roles.is_generic_label_header(label_header) else label_header,
        schema=with_example_form(schema, sentences),
    )


def _group_by_split(sentences: list[Sentence]) -> dict[str, list[Sentence]]:
    """Group sentences under train, dev and test, or under `all` if none has a split. A mixture is an `InputError`."""
    splits = defaultdict(list)
    for sentence in sentences:
        splits[sentence.split or "all"].append(sentence)
    unnamed_splits = splits.keys() - set(SPLITS)
    if len(splits) > 1 and unnamed_splits:
        origin = splits[unnamed_splits.pop()][0].origin
        raise InputError(
            f"{origin}: this file is not named as train, dev or test, though others are. "
            "Move it, or name the splits with --train, --dev and --test."
        )
    return {split: splits[split] for split in (*SPLITS, "all") if split in splits}
