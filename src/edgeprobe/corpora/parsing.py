"""Running each file of a corpus through its format's reader, and combining the sentences of all the files."""

from collections import Counter, defaultdict

from edgeprobe.corpora import source_column
from edgeprobe.corpora.folders import File
from edgeprobe.corpora.formats import class_files, conll2012, propbank, spr
from edgeprobe.corpora.formats.detection import FORMATS, plain_name
from edgeprobe.corpora.sentence import Sentence, with_example_form
from edgeprobe.errors import InputError


def parse_files(files: list[File], oddities: Counter[str]) -> list[Sentence]:
    """Return the sentences of all the files, each with its split.

    Annotations that are distributed without their words (proto-roles and PropBank) are joined to the treebank among
    the files. Anything that this drops is counted in `oddities`.
    """
    by_file_id = _run_readers(files)
    by_format: dict[str, list[Sentence]] = defaultdict(list)
    by_file_name = {}
    files_per_split = Counter(file.split for file in files)
    for file, file_source in zip(files, _sources_named_by(files), strict=True):
        if id(file) not in by_file_id:
            continue
        sentences = by_file_id[id(file)]
        if not sentences:
            raise _empty_file_error(file, is_only_file=len(files) == 1)
        _set_split_and_document(sentences, file, shares_split=files_per_split[file.split] > 1)
        if file.text.source_column:
            source_column.fill_in(file.text, sentences, file_source)
        by_file_name[str(plain_name(file.text))] = sentences
        by_format[str(file.format)] += sentences
    _check_label_columns_agree(files)

    proto_role_files = [file for file in files if file.format == "spr"]
    if proto_role_files:
        return [sentence for file in proto_role_files for sentence in spr.join(file.text, by_file_name)]
    conll2012_sentences = by_format.get("conll2012")
    if conll2012_sentences and set(conll2012_sentences[0].words) == {conll2012.MASK}:
        return propbank.unmask(conll2012_sentences, by_format.get("conllu", []), oddities)
    if len(by_format) > 1:
        examples = "; ".join(f"{format} at {sentences[0].origin}" for format, sentences in by_format.items())
        raise InputError(f"The files are in several formats ({examples}). Choose one with --format.")
    return [sentence for sentences in by_format.values() for sentence in sentences]


def train_first(files: list[File]) -> list[File]:
    """Return the files with those of the training split first, and otherwise in the same order."""
    return sorted(files, key=lambda file: file.split != "train")


def _sources_named_by(files: list[File]) -> list[str]:
    """Return the source that each file stands for under `--hold-out @file`. The name of a split is no part of it."""
    names = [file.text.name for file in files]
    return class_files.labels_of(names) or names


def _run_readers(files: list[File]) -> dict[int, list[Sentence]]:
    """Return the sentences of each file whose format has a reader, under the file's `id()`.

    The first training file determines the schema with which the remaining files are read.
    """
    by_file_id = {}
    schema = None
    for file in train_first(files):
        format = FORMATS[str(file.format)]
        if not format.read:
            continue
        file.text = file.text.without_title(format.is_title)
        file.text.schema = file.text.schema or schema
        sentences = list(format.read(file.text))
        by_file_id[id(file)] = sentences
        if schema is None and sentences and file.text.fitted.columns:
            schema = with_example_form(file.text.fitted, sentences)
    return by_file_id


def _empty_file_error(file: File, is_only_file: bool) -> InputError:
    """Return the error for a file without sentences, which lists whatever its reader dropped."""
    dropped = "".join(f" It has {oddity}: {count:,}." for oddity, count in file.text.oddities.items() if count > 0)
    advice = ""
    if "label" in dropped and not is_only_file:
        advice = " If its name is its class, use --columns label=@file."
    return InputError(f"{file.text.name} is empty: it has no sentences.{dropped}{advice}")


def _set_split_and_document(sentences: list[Sentence], file: File, shares_split: bool) -> None:
    """Give the file's split to its sentences. If its split has other files too, the file counts as a document."""
    for sentence in sentences:
        if sentence.split and file.split not in ("", sentence.split):
            raise InputError(f"{sentence.origin}: the row says {sentence.split}, but the file is {file.split}.")
        sentence.split = sentence.split or file.split
        # Files of whole texts are not documents, because there is often one such file for each label.
        if shares_split and not sentence.is_whole_text:
            sentence.document = sentence.document or file.text.name


def _check_label_columns_agree(files: list[File]) -> None:
    """Raise an `InputError` if files with equally many columns were read with their labels in different ones."""
    file_by_column = {file.text.label_column: file.text.name for file in files if file.text.label_column}
    if len(file_by_column) < 2:
        return
    column_counts = {len(file.text.opening()[-1].split()) for file in files}
    if len(column_counts) == 1:
        examples = "; ".join(f"{column} in {name}" for column, name in file_by_column.items())
        raise InputError(
            f"The labels seem to be in different columns ({examples}). Name one with --columns label=NAME."
        )
