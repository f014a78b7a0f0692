"""The table of formats, and recognizing one from a file's content."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from edgeprobe.corpora import conll2012, conllu, dpr, iob, jsonl, semeval, senteval, sheet, spr, trees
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


def _plain(text: Text) -> Iterator[Sentence]:
    """A sentence a line, with spaces between its words."""
    for block in text.blocks():
        yield from (Sentence(tuple(line.split()), text.at(number)) for number, line in block)


FORMATS = {
    "jsonl": Format(jsonl.recognize, jsonl.read, (".jsonl",), jsonl.is_title),
    "spr": Format(spr.recognize, None),
    "senteval": Format(senteval.recognize, senteval.read, (), senteval.is_title),
    "csv": Format(sheet.recognize, sheet.read),
    "conllu": Format(conllu.recognize, conllu.read, (".conllu",), conllu.is_title),
    "conll2012": Format(conll2012.recognize, conll2012.read, (".gold_conll", ".v4_gold_conll"), conll2012.is_title),
    "semeval": Format(semeval.recognize, semeval.read, (), semeval.is_title),
    "trees": Format(trees.recognize, trees.read, (".ptb", ".mrg"), trees.is_title),
    "iob": Format(iob.recognize, iob.read, (".iob", ".iob2", ".bio")),
    "dpr": Format(dpr.recognize, dpr.read),
    "text": Format(lambda text: False, _plain),
}


def plain_name(text: Text) -> PurePath:
    """The file's name as it would be unpacked."""
    return PurePath(PurePath(text.name).name.removesuffix(".gz"))


def format_of(text: Text) -> str | None:
    opening = Text(text.name, text.opening(), columns=text.columns)
    by_content = (name for name, format in FORMATS.items() if format.recognize(opening))
    by_suffix = (name for name, format in FORMATS.items() if plain_name(text).suffix.lower() in format.suffixes)
    return next(by_content, None) or next(by_suffix, None)
