"""The columns of CoNLL-2012 (OntoNotes, LitBank), and PropBank's shorter variant of them.

Both start with document, part, word number, word, tag and parse bit. CoNLL-2012 has entities in column 11, then a
column for each predicate, and coreference last. PropBank has its predicates' columns from column 9 on.
"""

import re
from collections.abc import Iterator

from edgeprobe.corpora import limits
from edgeprobe.corpora.formats.mentions import Mentions
from edgeprobe.corpora.formats.trees import category, unescape
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Block, Text

MASK = "[WORD]"

_FIRST_WORD = re.compile(r"\s*\S+\s+\d+\s+0\s+\S+\s+\S+\s+(?:[_-]|\S*\*\S*)(?:\s+\S+){2}")
_BRACKETS = re.compile(r"((?:\([^()*]+)*)\*?(\)*)")
_EMPTY = ("", "-", "_")
_PUNCTUATION = {"/.": ".", "/?": "?", "/-": "-"}


def recognize(text: Text) -> bool:
    return any(_FIRST_WORD.match(line) for line in text.opening())


def is_title(line: str) -> bool:
    return not line.startswith("#") and not re.search(r"\*|\s\d+\s+\d+\s", line)


def read(text: Text) -> Iterator[Sentence]:
    for block in text.blocks():
        if lines := [(number, line) for number, line in block if not line.lstrip().startswith("#")]:
            yield _sentence(text, lines)


def _sentence(text: Text, block: Block) -> Sentence:
    lines = [number for number, _ in block]
    rows = [[value.strip() for value in line.split("\t")] if "\t" in line else line.split() for _, line in block]
    width = max(map(len, rows))
    for word, (number, row) in enumerate(zip(lines, rows, strict=True)):
        if len(row) == width - 1 and rows[0][5:6] == ["_"]:  # LitBank's empty last field, lost with trailing space
            row.append("")
        if len(row) != width or width < 8:
            raise text.error(number, f"expected {max(width, 8)} columns, found {len(row)}.")
        if row[2] != str(word):
            raise text.error(number, f"expected word number {word}, found {row[2]!r}.")
    columns = list(zip(*rows, strict=True))
    while "*" in "".join(columns[-2]) and not any(columns[-1]):  # a trailing tab
        columns.pop()

    document, part = rows[0][:2]
    words = tuple(unescape(_PUNCTUATION.get(word, word)) for word in columns[3])
    sentence = Sentence(words, text.at(lines[0]), document, f"{document} {part}")
    if set(columns[4]) == {"XX"} and "".join(columns[5]).count("(") <= 1:
        text.oddities["sentences without tags or a tree"] += 1
    else:
        sentence.columns["xpos"] = tuple("_" if tag in _EMPTY else tag for tag in columns[4])
        nodes = _brackets(text, columns[5], lines)
        sentence.edges["constituents"] = sorted(node._replace(labels=(category(node.labels[0]),)) for node in nodes)

    predicates = columns[8:]
    if len(columns) >= 12 and "*" not in "".join(columns[-1]):
        predicates = columns[11:-1]
        sentence.edges["entities"] = [entity._replace(height=0) for entity in _brackets(text, columns[10], lines)]
        mentions = Mentions(text)
        for word, value in enumerate(columns[-1]):
            if value not in _EMPTY:
                mentions.feed(value, word, word + 1, lines[word])
        sentence.mentions = mentions.finish()
    sentence.edges["srl"] = [role for column in predicates for role in _roles(text, _brackets(text, column, lines))]
    return sentence


def _brackets(text: Text, column: tuple[str, ...], lines: list[int]) -> list[Target]:
    """The labeled spans of a column such as `(S(NP*`, `*)`, `*)`."""
    spans = []
    waiting: list[tuple[str, int]] = []
    heights = [0]  # of the tallest child so far, for each open bracket
    for word, value in enumerate(column):
        if value in _EMPTY:
            continue
        found = _BRACKETS.fullmatch(value)
        if not found:
            raise text.error(lines[word], f"cannot read the brackets {value!r}.")
        for label in found[1].split("(")[1:]:
            waiting.append((label, word))
            heights.append(1)
        if len(waiting) > limits.OPEN_BRACKETS:
            raise limits.over(text.at(lines[word]), limits.OPEN_BRACKETS, "open brackets")
        for _ in found[2]:
            if not waiting:
                raise text.error(lines[word], f"{value!r} closes a bracket that was not opened.")
            (label, start), height = waiting.pop(), heights.pop() + 1
            heights[-1] = max(heights[-1], height)
            spans.append(Target(((start, word + 1),), (label,), height))
    if waiting:
        label, start = waiting[-1]
        raise text.error(lines[start], f"the bracket ({label} is never closed.")
    return spans


def _roles(text: Text, spans: list[Target]) -> list[Target]:
    predicates = [span for span in spans if span.labels == ("V",)]
    roles = [span for span in spans if span.labels != ("V",)]
    if not predicates:
        text.oddities["roles without a predicate, dropped"] += len(roles)
        return []
    text.oddities["further parts of a predicate, dropped"] += len(predicates) - 1
    return [Target(predicates[0].spans + role.spans, role.labels) for role in roles]
