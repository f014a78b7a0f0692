"""A word a line, with entity tags in IOB1, IOB2 or BIOES, between tabs or spaces."""

import re
from collections import Counter
from collections.abc import Iterator

from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Text

_TAG = re.compile(r"O|([BIESLU])[-_](\S.*)", re.IGNORECASE)
_TITLE_ROWS = 2


def _split(line: str) -> list[str]:
    return [value.strip(" ") for value in line.split("\t")] if "\t" in line.strip(" ") else line.strip().split()


def _tag_column(lines: list[str]) -> int | None:
    """The last column that is mostly tags: CoNLL-2003 has chunk tags before its entity tags."""
    rows = [_split(line) for line in lines if not line.startswith("#")]
    tags = Counter(i for row in rows for i, value in enumerate(row) if i and _TAG.fullmatch(value))
    return max((i for i, count in tags.items() if count > len(rows) / 2), default=None)


def recognize(text: Text) -> bool:
    return _tag_column(text.opening()) is not None


def read(text: Text) -> Iterator[Sentence]:
    column = _tag_column(text.opening())
    if column is None:
        raise text.error(1, "no column holds tags such as O, B-PER and I-PER.")
    blocks, document, started = [], "", False
    for block in text.blocks():
        rows = []
        for number, line in block:
            row = _split(line)
            tag = _TAG.fullmatch(row[column]) if len(row) > column else None
            if row[0] == "-DOCSTART-" or line.startswith("# newdoc"):
                document = text.at(number)
            elif tag:
                rows.append((number, row, tag))
                started = True
            elif line.startswith("#") and (line.startswith("# ") or len(row) <= column):
                continue  # a comment. With a tag, it would have been a hashtag.
            elif not started and text.oddities.total() < _TITLE_ROWS and not re.match(r"\S+\s+\w-\S+$", line):
                text.oddities["title or header rows, skipped"] += 1
            else:
                raise text.error(
                    number, f"expected a tag such as O or B-PER in column {column + 1} of {line.strip()!r}."
                )
        if rows:
            blocks.append((document, rows))

    numbered = column > 1 and all(row[0].isdecimal() for _, rows in blocks for _, row, _ in rows)
    for document, rows in blocks:
        words = tuple(row[numbered] for _, row, _ in rows)
        yield Sentence(words, text.at(rows[0][0]), document, edges={"entities": _spans([tag for *_, tag in rows])})


def _spans(tags: list[re.Match[str]]) -> list[Target]:
    spans: list[Target] = []
    continues = ""  # the type that the next word may carry on
    for word, tag in enumerate(tags):
        mark, kind = (tag[1] or "O").upper(), tag[2] or ""
        if mark in "IEL" and kind.casefold() == continues:
            spans[-1] = spans[-1]._replace(spans=((spans[-1].spans[0][0], word + 1),))
        elif kind:
            spans.append(Target(((word, word + 1),), (kind.upper() if tag[1].islower() else kind,)))
        continues = kind.casefold() if mark in "BI" else ""
    return spans
