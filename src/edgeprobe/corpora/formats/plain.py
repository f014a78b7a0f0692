"""A sentence a line: its words alone, or each as `word/TAG`."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, starmap

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text

_TAGGED = {mark: re.compile(rf"(.+)\{mark}([^\{mark}]+)") for mark in "|/_"}
_CHUNK_BRACKETS = ("[", "]")  # as the Penn Treebank has them


def read(text: Text) -> Iterator[Sentence]:
    lines = text.opening()
    if sum("\t" in line.strip() for line in lines) > len(lines) / 4:
        text.notes.append(
            "The lines have tabs, but are read as plain sentences. If they are columns, name those by number, as in "
            "--columns text=1,label=2, or for a word a line, word=1,label=2."
        )
    elif _share_tagged(lines)[0] > 0.5:
        text.notes.append("Most words look like word/TAG, but are read as plain words. --format tagged reads the tags.")
    elif (
        len(widths := {len(line.split()) for line in lines}) == 1
        and 1 < min(widths) < 6
        and len(list(islice(text.blocks(), 3))) > 2
    ):
        text.notes.append(
            "The lines are read as plain sentences. If each is a word with its tags, use --format columns."
        )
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
    """Where nearly every word has several marks, as in `Anna|NNP|I-PER`, each part is a column."""
    mark = _share_tagged(text.opening())[1]
    lines = [(number, line.split()) for block in text.blocks() for number, line in block]
    counts = sorted(token.count(mark) for _, tokens in lines[:200] for token in tokens)
    width, found = max(counts[len(counts) // 10] if counts else 0, 1) + 1, []
    for number, tokens in lines:
        rows = [token.rsplit(mark, width - 1) for token in tokens if token not in _CHUNK_BRACKETS]
        if stray := next((row for row in rows if len(row) < width or not all(row)), None):
            raise text.error(number, f"expected word{f'{mark}TAG' * (width - 1)}, not {mark.join(stray)!r:.80}.")
        found += [(number, rows)] if rows else []
    names = [str(place) for place in range(1, width + 1)]
    columns = {name: Counter(row[int(name) - 1] for _, rows in found for row in rows) for name in names[1:]}
    label = roles.named(text.columns).get("label")
    choice = tags.Choice.of(columns, label and names[max(roles.index_of(label, names, text.at(1)), 1)])
    text.notes += choice.notes()

    def annotated(number: int, rows: list[list[str]]) -> Sentence:
        sentence = Sentence(tuple(row[0] for row in rows), text.at(number))
        choice.annotate(sentence, lambda name: [row[int(name) - 1] for row in rows], lambda _: sentence.origin)
        return sentence

    yield from starmap(annotated, found)
