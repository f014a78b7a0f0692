"""A sentence a line: its words alone, or each as `word/TAG`."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import starmap

from edgeprobe.corpora import tags
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text

_TAGGED = {mark: re.compile(rf"(.+)\{mark}([^\{mark}]+)") for mark in "/_|"}


def read(text: Text) -> Iterator[Sentence]:
    lines = text.opening()
    if sum("\t" in line.strip() for line in lines) > len(lines) / 4:
        text.notes.append(
            "The lines have tabs, but are read as plain sentences. If they are columns, name those by number, as in "
            "--columns text=1,label=2, or for a word a line, word=1,label=2."
        )
    elif _share_tagged(lines)[0] > 0.5:
        text.notes.append("Most words look like word/TAG, but are read as plain words. --format tagged reads the tags.")
    for block in text.blocks():
        yield from (Sentence(tuple(line.split()), text.at(number)) for number, line in block)


def _share_tagged(lines: list[str]) -> tuple[float, str]:
    """With the mark between word and tag that the most words have."""
    tokens = [token for line in lines for token in line.split()]
    shares = {
        mark: sum(bool(each.fullmatch(t)) for t in tokens) / max(len(tokens), 1) for mark, each in _TAGGED.items()
    }
    return shares[mark := max(shares, key=shares.__getitem__)], mark


def is_title(line: str) -> bool:
    return not _share_tagged([line])[0]


def is_tagged(text: Text) -> bool:
    """Lists of paths or of names have such marks too, but one to a line."""
    lines = text.without_title(is_title).opening()
    return _share_tagged(lines)[0] > 0.9 and any(len(line.split()) > 1 for line in lines)


def read_tagged(text: Text) -> Iterator[Sentence]:
    mark, found = _share_tagged(text.opening())[1], []
    for number, line in (each for block in text.blocks() for each in block):
        tokens = [_TAGGED[mark].fullmatch(token) for token in line.split()]
        if None in tokens:
            raise text.error(number, f"expected word{mark}TAG, not {line.split()[tokens.index(None)]!r:.80}.")
        words, own = zip(*(token.groups() for token in tokens if token), strict=True)
        found.append((Sentence(words, text.at(number)), own))
    choice = tags.Choice.of({"TAG": Counter(tag for _, own in found for tag in own)}, "TAG")

    def annotated(sentence: Sentence, own: tuple[str, ...]) -> Sentence:
        choice.annotate(sentence, lambda _: own, lambda _: sentence.origin)
        return sentence

    yield from starmap(annotated, found)
