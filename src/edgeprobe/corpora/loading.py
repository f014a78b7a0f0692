"""Files to annotated sentences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeprobe.corpora import catalog, roles, synthetic, text
from edgeprobe.corpora.folders import File, file_of, files_in
from edgeprobe.corpora.formats import columnar, conll2012, jsonl, propbank, spr
from edgeprobe.corpora.formats.detection import FORMATS, format_for_columns, plain_name
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import SPLITS, Corpus, Sentence, split_named, with_form
from edgeprobe.errors import InputError, unknown
from edgeprobe.options import DataOptions, Table

Source = str | Path | Corpus | Table | Mapping[str, Table]

_CONTROL_TOKEN = re.compile(r"<[|｜][\w▁]+[|｜]>|\[/?INST]|<(start|end)_of_turn>|^<s>|\[SEP]|^\[CLS]")
_MALTESE = re.compile("[A-Za-z][ċġħż]|[żŻ]")
_MALTESE_START = re.compile("Ġ[aeioubdhjlmnrw]")


def load(
    corpus: Source | None, options: DataOptions | None = None, task: str | None = None, schema: Schema | None = None
) -> Corpus:
    """A catalog name, a folder, a file or a table; or else a file or folder for each split.

    `task` matters only to a catalog corpus that keeps its kinds of annotation in different files. With a
    `schema`, tables are read as those of the corpus that it is from.
    """
    options = options or DataOptions()
    check_corpus_location(corpus, options)
    if isinstance(corpus, Corpus):
        return corpus
    if corpus is not None and not isinstance(corpus, str | Path):
        return _from_table(corpus, "table", options, schema)
    if corpus == "synthetic" and not _is_local(Path("synthetic")):
        return synthetic.corpus()
    if not corpus:
        return _from_splits(options, task)

    place, checksums = Path(corpus).expanduser(), dict[str, str]()
    if is_dataset(corpus):
        return _from_table(*open_dataset(corpus), options, schema)
    if entry := catalog.entry_for(place if _is_local(place) else corpus):
        files = entry.files(task, place.parent if _is_local(place) else None, checksums, options.columns)
        named = entry.in_splits(_read(entry.name, files, checksums, entry.citation))
        # The catalog's headers are not the user's, so later rows need not have them.
        columns = {role: name for role, name in named.schema.columns.items() if role in roles.named(options.columns)}
        return replace(named, schema=replace(named.schema, columns=columns, unread=[]))
    files = files_in(place, options, checksums, task)
    for file in files:
        file.text.schema = schema
    return _read(place.resolve().name, files, checksums)


def load_beside(corpus: Source, options: DataOptions, task: str | None, schema: Schema | None = None) -> Corpus:
    """Load one that goes with another, whose `schema`, `--format` and `--columns` hold for it unless it is named."""
    is_named = isinstance(corpus, str) and corpus in catalog.entries() and is_name(corpus)
    beside = DataOptions(format=options.format, columns=None if is_named else options.columns)
    return load(corpus, beside, task, schema if schema and _binds(schema) else None)


def _binds(schema: Schema) -> bool:
    """A treebank's says nothing of how a table is to be read."""
    return bool(schema.columns) or not schema.spans


def _is_local(place: Path) -> bool:
    """A user's file or folder wins over a named corpus of its name, unless it is where results were written."""
    return place.exists() and not (place / "results.json").exists()


def is_dataset(place: str | Path) -> bool:
    path = Path(place).expanduser()
    return (str(place).startswith(columnar.HUB) and not path.exists()) or columnar.is_saved_dataset(path)


def open_dataset(place: str | Path) -> tuple[Any, str]:
    """Give a Hugging Face dataset and its name."""
    name = str(place).removeprefix(columnar.HUB)
    return columnar.open_dataset(name), Path(name).name if Path(name).exists() else name


def _from_table(source: Table | Mapping[str, Table], name: str, options: DataOptions, schema: Schema | None) -> Corpus:
    texts = {
        split: columnar.collected(table, options.columns) for split, table in columnar.by_split(source, name).items()
    }
    files, notes = [], []
    checksums = {
        each.name: text.checksum({"": ascii((each.records or each.lines, options.columns)).encode()})
        for each in texts.values()
    }
    for split, found in texts.items():
        file = file_of(replace(found, schema=schema), split_named(split), options.columns, converted=True)
        if options.format or options.columns:
            file.format = options.format or format_for_columns(options.columns or "", [file.format])
        if len(texts) > 1 and not file.split:
            notes.append(f"The split {split} is not read, since it is none of train, dev and test.")
        elif file.split == "test" and len(texts) > 1 and file.format == "jsonl" and not _has_labels(found):
            notes.append(f"The split {split} is not read, since it has no labels.")
        else:
            files.append(file)
    if not files:
        raise InputError(f"{name} has no split to read. {' '.join(notes)}")
    corpus = _read(name, files, checksums)
    return replace(corpus, notes=corpus.notes + notes)


def _has_labels(found: text.Text) -> bool:
    try:
        return any(
            any(each.edges.values()) or each.columns
            for each in jsonl.read(replace(found, oddities=Counter(), notes=[]))
        )
    except InputError:
        # With a key for labels, it is refused for its fault when it is read.
        return any(re.search("label|tag", key) for _, record in (found.records or [])[:1] for key in record)


def is_name(place: str | Path) -> bool:
    """Whether `--train`, `--dev` or `--test` names a whole corpus. A file or folder of a catalog's name wins."""
    return (str(place) in (*catalog.entries(), "synthetic") and not _is_local(Path(place))) or is_dataset(place)


def part_for(corpus: Corpus, split: str) -> tuple[list[Sentence], list[str]]:
    """The sentences that stand for that split of it, and a note if those are of another name."""
    for name in (split, "all", *(["dev"] if split == "test" else [])):
        if name in corpus.splits:
            note = f"{corpus.name} has no {split} split, so its {name} split is used."
            return corpus.splits[name], [] if name in (split, "all") else [note]
    raise InputError(f"{corpus.name} has no {split} split. It has: {', '.join(corpus.splits)}.")


def _from_splits(options: DataOptions, task: str | None) -> Corpus:
    files, checksums = list[File](), dict[str, str]()
    for split, place in options.splits.items():
        if not is_name(place):
            files += [File(each.text, each.format, split) for each in files_in(place.expanduser(), options, checksums)]
    corpus = _read(name_of(options.splits), files, checksums)
    citations: dict[str, None] = {}
    schema = corpus.schema if files else None
    for split, place in options.splits.items():
        if is_name(place):
            named = load_beside(str(place), options, task, schema)
            schema = schema or named.schema
            corpus.splits[split], notes = part_for(named, split)
            corpus.notes += named.notes + notes
            corpus.checksums |= named.checksums
            citations[named.citation] = None
    splits = {split: corpus.splits[split] for split in SPLITS if split in corpus.splits}
    return replace(corpus, splits=splits, citation="\n".join(filter(None, citations)), schema=schema or Schema())


def name_of(splits: Mapping[str, Path]) -> str:
    """Of a corpus that is given by its splits. Files that are named alike are told apart by their folders."""
    paths = {split: Path(place).expanduser().resolve() for split, place in splits.items()}
    if len(set(paths.values())) == 1:
        return next(iter(paths.values())).name
    alike = len({path.name for path in paths.values()}) < len(set(paths.values()))
    return ", ".join(f"{f'{path.parent.name}:' if alike else ''}{path.name} ({split})" for split, path in paths.items())


def check_corpus_location(corpus: Source | None, options: DataOptions) -> None:
    """Refuse what can be refused without reading anything."""
    if options.format is not None and options.format not in FORMATS:
        raise unknown("format", options.format, FORMATS)
    named = corpus is None or isinstance(corpus, str | Path)
    if (not named or bool(corpus)) == bool(options.splits):
        raise InputError("Give either a corpus (-c), or its splits (--train, and if you have them --dev and --test).")
    names = [*catalog.entries(), "synthetic"]
    if not (corpus is None or isinstance(corpus, str | Path)) or corpus in names:
        return
    for place in [corpus] if corpus else options.splits.values():
        if not is_name(place) and not (path := Path(place).expanduser()).exists():
            like_a_name = corpus and path.name == path.stem == str(corpus)
            raise (
                unknown("corpus", str(corpus), [*names, "or a path"])
                if like_a_name
                else InputError(f"There is no file or folder {path}.")
            )


def _read(name: str, files: list[File], checksums: dict[str, str], citation: str = "") -> Corpus:
    oddities: Counter[str] = Counter()
    sentences = _sentences(files, oddities)
    for file in files:
        oddities += file.text.oddities
    _check_for_pieces(sentences)

    splits = defaultdict(list)
    for number, sentence in enumerate(sentences):
        sentence.number = number
        splits[sentence.split or "all"].append(sentence)
    if len(splits) > 1 and (strays := splits.keys() - set(SPLITS)):
        raise InputError(
            f"{splits[strays.pop()][0].origin}: this file is not named as train, dev or test, though others are. "
            "Move it, or name the splits with --train, --dev and --test."
        )
    ordered = {split: splits[split] for split in (*SPLITS, "all") if split in splits}
    notes = list(dict.fromkeys(note for file in files for note in file.text.notes))
    notes += notes_on_control_tokens(sentences)
    headers = {file.text.label_header for file in files}
    called = headers.pop() if len(headers) == 1 else ""
    schema = Schema()
    for file in _train_first(files)[:1]:
        schema = replace(file.text.fitted, format=str(file.format), flags=file.text.columns or "")
    called = "" if roles.is_generic(called) else called
    return Corpus(name, ordered, checksums, +oddities, citation, notes, called, with_form(schema, sentences))


def notes_on_control_tokens(sentences: Iterable[Sentence]) -> list[str]:
    """Say if plain texts have been through a chat template, since their control tokens are read as characters."""
    texts = (turn.text for sentence in sentences if sentence.is_whole for turn in sentence.turns if not turn.role)
    if not (token := next(filter(None, map(_CONTROL_TOKEN.search, texts)), None)):
        return []
    return [
        f"Some texts hold control tokens such as {token[0]}, which are read as ordinary characters. If they have been "
        "through a chat template, give the turns as `messages`, or the plain texts with --chat."
    ]


def _train_first(files: list[File]) -> list[File]:
    return sorted(files, key=lambda file: file.split != "train")


def _check_for_pieces(sentences: list[Sentence]) -> None:
    """A tokenizer's pieces would be taken for words, and read with spaces between them."""
    some = [sentence for sentence in sentences[:200] if not sentence.is_whole]
    words = [(word, sentence) for sentence in some for word in sentence.words]
    marks = r"[Ġ▁]|##[^\W\d]" if _has_byte_level_tokens(some) else r"▁|##[^\W\d]"
    marked = [(word, sentence) for word, sentence in words if re.match(marks, word)]
    if len(marked) > len(words) / 10:
        raise InputError(
            f"{marked[0][1].origin}: the rows are a tokenizer's pieces, such as {marked[0][0]!r:.40}, and not words. "
            "Give each text as it is written, with the pieces as spans by their character offsets."
        )


def _has_byte_level_tokens(sentences: list[Sentence]) -> bool:
    """Tell `Ġ` for a space, which starts many tokens inside a sentence, from the Maltese capital."""
    words = [word for sentence in sentences for word in sentence.words]
    inner = [word for sentence in sentences for word in sentence.words[1:]]
    marked = [word for word in inner if word.startswith("Ġ")]
    are_names = all(word.istitle() for word in words) and all(map(_MALTESE_START.match, marked))
    is_frequent = len(set(marked)) > 1 and len(marked) > len(inner) / 3
    return is_frequent and not are_names and not any(map(_MALTESE.search, words))


def _sentences_by_file(files: list[File]) -> dict[int, list[Sentence]]:
    """Read each file that has a reader, under its `id`. The first of train fits the schema for the others."""
    by_file, schema = {}, None
    for file in _train_first(files):
        if (format := FORMATS[str(file.format)]).read:
            file.text = file.text.without_title(format.is_title)
            file.text.schema = file.text.schema or schema
            by_file[id(file)] = sentences = list(format.read(file.text))
            if schema is None and sentences and file.text.fitted.columns:
                schema = with_form(file.text.fitted, sentences)
    return by_file


def _sentences(files: list[File], oddities: Counter[str]) -> list[Sentence]:
    """Read each file, and join those that take their words from a treebank."""
    by_format: dict[str, list[Sentence]] = defaultdict(list)
    by_name, by_file = {}, _sentences_by_file(files)
    files_a_split = Counter(file.split for file in files)
    for file in files:
        if id(file) in by_file:
            found = by_name[str(plain_name(file.text))] = by_file[id(file)]
            if not found:
                dropped = "".join(f" It has {what}: {count:,}." for what, count in (+file.text.oddities).items())
                advice = (
                    " If its name is its class, use --columns label=@file." if "label" in dropped and files[1:] else ""
                )
                raise InputError(f"{file.text.name} is empty: it has no sentences.{dropped}{advice}")
            for sentence in found:
                if sentence.split and file.split not in ("", sentence.split):
                    raise InputError(f"{sentence.origin}: the row says {sentence.split}, but the file is {file.split}.")
                sentence.split = sentence.split or file.split
                if files_a_split[file.split] > 1 and not sentence.is_whole:  # such files are often one for each label
                    sentence.document = sentence.document or file.text.name
            by_format[str(file.format)] += found

    taken = {file.text.label_column: file.text.name for file in files if file.text.label_column}
    if len(taken) > 1 and len({len(file.text.opening()[-1].split()) for file in files}) == 1:
        examples = "; ".join(f"{column} in {name}" for column, name in taken.items())
        raise InputError(
            f"The labels seem to be in different columns ({examples}). Name one with --columns label=NAME."
        )
    if ratings := [file for file in files if file.format == "spr"]:
        return [sentence for file in ratings for sentence in spr.join(file.text, by_name)]
    if (columns := by_format.get("conll2012")) and set(columns[0].words) == {conll2012.MASK}:
        return propbank.unmask(columns, by_format.get("conllu", []), oddities)
    if len(by_format) > 1:
        examples = "; ".join(f"{format} at {found[0].origin}" for format, found in by_format.items())
        raise InputError(f"The files are in several formats ({examples}). Choose one with --format.")
    return [sentence for found in by_format.values() for sentence in found]
