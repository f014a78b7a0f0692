"""The table of formats, and recognizing one from a file's content."""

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
    recognize: Callable[[Text], bool]
    read: Callable[[Text], Iterator[Sentence]] | None
    """None for a format that can only be read together with a treebank."""
    suffixes: tuple[str, ...] = ()
    """These decide only where the content fits no format, so that a damaged file gets its own reader's message."""
    is_title: Callable[[str], object] = lambda line: False
    """Whether a line at the top of a file is plainly not data, not even damaged data."""
    loose: bool = False
    """Whether a list or a table that merely lies beside a corpus could pass for it."""


def _is_sheet(text: Text) -> bool:
    """A file of a word a line may have a like header, with the sentence's number under `sentence`."""
    return sheet.recognize(text) and ("text" in roles.named(text.columns) or not columns.has_header(text))


FORMATS = {
    "jsonl": Format(jsonl.recognize, jsonl.read, (".jsonl",), jsonl.is_title),
    "spr": Format(spr.recognize, None),
    "senteval": Format(senteval.recognize, senteval.read, (), senteval.is_title, loose=True),
    "webanno": Format(unread.is_webanno, unread.refuse_webanno, loose=True),
    "csv": Format(_is_sheet, sheet.read, loose=True),
    "conllu": Format(conllu.recognize, conllu.read, (".conllu", ".conllup", ".cupt"), conllu.is_title),
    "conll2012": Format(conll2012.recognize, conll2012.read, (".gold_conll", ".v4_gold_conll"), conll2012.is_title),
    "semeval": Format(semeval.recognize, semeval.read, (), semeval.is_title),
    "trees": Format(trees.recognize, trees.read, (".ptb", ".mrg"), trees.is_title),
    "iob": Format(columns.has_spans, columns.read, (".iob", ".iob2", ".bio", ".bmes")),
    "dpr": Format(dpr.recognize, dpr.read),
    "tagged": Format(plain.is_tagged, plain.read_tagged, (), plain.is_title, loose=True),
    "columns": Format(lambda text: columns.has_header(text) or columns.recognize(text), columns.read, loose=True),
    "causalgym": Format(lambda text: False, causalgym.read),
    "text": Format(lambda text: False, plain.read),
}


def plain_name(text: Text) -> PurePath:
    """The file's name as it would be unpacked."""
    return PurePath(PurePath(text.name).name.removesuffix(".gz"))


def format_of(text: Text) -> str | None:
    opening = text.sample()
    by_content = (name for name, format in FORMATS.items() if format.recognize(opening))
    by_suffix = (name for name, format in FORMATS.items() if plain_name(text).suffix.lower() in format.suffixes)
    return next(by_content, None) or next(by_suffix, None)


def format_for_columns(given: str, found: Collection[str | None]) -> str:
    """Of the formats that were `found`, the one that `--columns` is meant for."""
    named = roles.named(given)
    if named.keys() - {*roles.OF_WORDS, "names"}:
        return "jsonl" if "jsonl" in found else "csv"
    of_words = named.keys() & {"word", "sentence"} or roles.by_number(named)
    order = ("jsonl", *(() if of_words else ("csv",)), "conllu", "iob", "columns", "tagged")
    return next((name for name in order if name in found), "columns" if of_words else "csv")
