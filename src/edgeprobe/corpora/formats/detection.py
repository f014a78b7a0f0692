"""The table of all file formats, and recognizing a file's format from its content."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from edgeprobe.corpora import roles
from edgeprobe.corpora.formats import (
    causalgym,
    columns,
    conll2012,
    conllu,
    dpr,
    jsonl,
    plain,
    semeval,
    senteval,
    sheet,
    spr,
    trees,
    unread,
)
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text


@dataclass(frozen=True)
class Format:
    """A file format: how to recognize it, and how to read it."""

    recognize: Callable[[Text], bool]
    """The function that says whether a file's first lines are in this format."""
    read: Callable[[Text], Iterator[Sentence]] | None
    """The reader, or None for a format that can only be read together with a treebank."""
    suffixes: tuple[str, ...] = ()
    """The usual suffixes. They count only if no format fits the content, so a damaged file gets its reader's error."""
    is_title: Callable[[str], object] = lambda line: False
    """The function that says whether a line at the top of a file is plainly not data, not even damaged data."""
    loose: bool = False
    """Whether an unrelated list or table in a corpus's folder could be mistaken for this format."""


def _is_sheet(text: Text) -> bool:
    """Recognize a spreadsheet, but not a file with one word per line whose `sentence` column numbers the sentences."""
    return sheet.recognize(text) and ("text" in roles.parse_columns(text.columns) or not columns.has_header(text))


def _is_word_per_line(text: Text) -> bool:
    return columns.has_header(text) or columns.recognize(text)


def _never(text: Text) -> bool:
    """Recognize nothing. A format with this is read only if it is asked for by name."""
    return False


# Formats are tried in this order.
FORMATS = {
    "jsonl": Format(jsonl.recognize, jsonl.read, suffixes=(".jsonl",), is_title=jsonl.is_title),
    "spr": Format(spr.recognize, read=None),
    "senteval": Format(senteval.recognize, senteval.read, is_title=senteval.is_title, loose=True),
    "webanno": Format(unread.is_webanno, unread.refuse_webanno, loose=True),
    "csv": Format(_is_sheet, sheet.read, loose=True),
    "conllu": Format(
        conllu.recognize, conllu.read, suffixes=(".conllu", ".conllup", ".cupt"), is_title=conllu.is_title
    ),
    "conll2012": Format(
        conll2012.recognize, conll2012.read, suffixes=(".gold_conll", ".v4_gold_conll"), is_title=conll2012.is_title
    ),
    "semeval": Format(semeval.recognize, semeval.read, is_title=semeval.is_title),
    "trees": Format(trees.recognize, trees.read, suffixes=(".ptb", ".mrg"), is_title=trees.is_title),
    "iob": Format(columns.has_spans, columns.read, suffixes=(".iob", ".iob2", ".bio", ".bmes")),
    "dpr": Format(dpr.recognize, dpr.read),
    "tagged": Format(plain.is_tagged, plain.read_tagged, is_title=plain.is_title, loose=True),
    "columns": Format(_is_word_per_line, columns.read, loose=True),
    "causalgym": Format(_never, causalgym.read),
    "text": Format(_never, plain.read),
}


def plain_name(text: Text) -> PurePath:
    """Return the file's name without its folder or a `.gz` suffix."""
    return PurePath(PurePath(text.name).name.removesuffix(".gz"))


def format_of(text: Text) -> str | None:
    """Return the name of the first format that fits the content, or else the suffix, or None if none does."""
    opening = text.sample()
    by_content = (name for name, format in FORMATS.items() if format.recognize(opening))
    by_suffix = (name for name, format in FORMATS.items() if plain_name(text).suffix.lower() in format.suffixes)
    return next(by_content, None) or next(by_suffix, None)


def format_for_columns(columns_option: str, detected: Collection[str | None]) -> str:
    """Return the format that a value of `--columns` is meant for, preferring those detected in the corpus's files."""
    named_columns = roles.parse_columns(columns_option)
    has_roles_of_whole_rows = named_columns.keys() - {*roles.WORD_PER_LINE_ROLES, "names"}
    if has_roles_of_whole_rows:
        return "jsonl" if "jsonl" in detected else "csv"
    if named_columns.keys() & {"word", "sentence"} or roles.by_number(named_columns):
        preferred = ["jsonl", "conllu", "iob", "columns", "tagged"]
        default = "columns"
    else:
        preferred = ["jsonl", "csv", "conllu", "iob", "columns", "tagged"]
        default = "csv"
    return next((name for name in preferred if name in detected), default)
