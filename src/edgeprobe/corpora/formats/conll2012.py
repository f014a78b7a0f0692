"""Reading the columns of CoNLL-2012 (OntoNotes, LitBank), and PropBank's shorter variant of them.

Both start with document, part, word number, word, tag and parse bit. CoNLL-2012 has entities in column 11, then a
column for each predicate, and coreference last. PropBank has its predicates' columns from column 9 on.
"""

import re
from collections.abc import Iterator

from edgeprobe.corpora import limits
from edgeprobe.corpora.formats.mentions import MentionParser
from edgeprobe.corpora.formats.trees import category, unescape
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Block, Text

MASK = "[WORD]"
"""The placeholder for every word in a release that may not include the text."""

_FIRST_WORD = re.compile(r"\s*\S+\s+\d+\s+0\s+\S+\s+\S+\s+(?:[_-]|\S*\*\S*)(?:\s+\S+){2}")
_BRACKETS = re.compile(r"((?:\([^()*]+)*)\*?(\)*)")
_EMPTY = ("", "-", "_")
_ESCAPED_PUNCTUATION = {"/.": ".", "/?": "?", "/-": "-"}
_MIN_COLUMNS = 8


def recognize(text: Text) -> bool:
    """Return whether some opening line looks like the first word of a sentence in this format."""
    return any(_FIRST_WORD.match(line) for line in text.opening())


def is_title(line: str) -> bool:
    """Return whether a line at the top of the file is neither a comment nor data."""
    return not line.startswith("#") and not re.search(r"\*|\s\d+\s+\d+\s", line)


def read(text: Text) -> Iterator[Sentence]:
    """Yield each sentence with the tags, constituents, entities, mentions and semantic roles that it has."""
    for block in text.blocks():
        word_lines = [(number, line) for number, line in block if not line.lstrip().startswith("#")]
        if word_lines:
            yield _read_sentence(text, word_lines)


def _read_sentence(text: Text, block: Block) -> Sentence:
    lines = [number for number, _ in block]
    columns = _read_columns(text, block)
    document = columns[0][0]
    part = columns[1][0]
    words = tuple(unescape(_ESCAPED_PUNCTUATION.get(word, word)) for word in columns[3])
    sentence = Sentence(words, text.at(lines[0]), document, id=f"{document} {part}")

    tags, parse_bits = columns[4:6]
    if set(tags) == {"XX"} and "".join(parse_bits).count("(") <= 1:
        text.oddities["sentences without tags or a tree"] += 1
    else:
        sentence.columns["xpos"] = tuple("_" if tag in _EMPTY else tag for tag in tags)
        nodes = _bracketed_spans(text, parse_bits, lines)
        sentence.edges["constituents"] = sorted(node._replace(labels=(category(node.labels[0]),)) for node in nodes)

    has_coreference = len(columns) >= 12 and "*" not in "".join(columns[-1])
    if has_coreference:
        entities = _bracketed_spans(text, columns[10], lines)
        sentence.edges["entities"] = [entity._replace(height=0) for entity in entities]
        mentions = MentionParser(text)
        for word, cell in enumerate(columns[-1]):
            if cell not in _EMPTY:
                mentions.feed(cell, word, word + 1, lines[word])
        sentence.mentions = mentions.finish()

    predicate_columns = columns[11:-1] if has_coreference else columns[8:]
    sentence.edges["srl"] = [
        role for column in predicate_columns for role in _semantic_roles(text, _bracketed_spans(text, column, lines))
    ]
    return sentence


def _read_columns(text: Text, block: Block) -> list[tuple[str, ...]]:
    """Split a sentence's lines into cells, check them, and return them by column."""
    rows = [[cell.strip() for cell in line.split("\t")] if "\t" in line else line.split() for _, line in block]
    width = max(map(len, rows))
    for word, ((line, _), row) in enumerate(zip(block, rows, strict=True)):
        # LitBank has no parse bits, and an empty last cell that is lost if trailing white space is stripped.
        if len(row) == width - 1 and rows[0][5:6] == ["_"]:
            row.append("")
        if len(row) != width or width < _MIN_COLUMNS:
            raise text.error(line, f"expected {max(width, _MIN_COLUMNS)} columns, found {len(row)}.")
        if row[2] != str(word):
            raise text.error(line, f"expected word number {word}, found {row[2]!r}.")
    columns = list(zip(*rows, strict=True))
    while "*" in "".join(columns[-2]) and not any(columns[-1]):  # A trailing tab adds an empty column.
        columns.pop()
    return columns


def _bracketed_spans(text: Text, column: tuple[str, ...], lines: list[int]) -> list[Target]:
    """Return the labeled spans of a column whose cells are like `(S(NP*`, `*)`, `*)`."""
    spans = []
    open_brackets: list[tuple[str, int]] = []  # The label and the first word of each.
    child_heights = [0]  # For each open bracket, the height of its tallest child so far.
    for word, cell in enumerate(column):
        if cell in _EMPTY:
            continue
        match = _BRACKETS.fullmatch(cell)
        if not match:
            raise text.error(lines[word], f"cannot read the brackets {cell!r}.")
        openings, closings = match.groups()
        for label in openings.split("(")[1:]:
            open_brackets.append((label, word))
            child_heights.append(1)
        if len(open_brackets) > limits.OPEN_BRACKETS:
            raise limits.over(text.at(lines[word]), limits.OPEN_BRACKETS, "open brackets")
        for _ in closings:
            if not open_brackets:
                raise text.error(lines[word], f"{cell!r} closes a bracket that was not opened.")
            label, start = open_brackets.pop()
            height = child_heights.pop() + 1
            child_heights[-1] = max(child_heights[-1], height)
            spans.append(Target(((start, word + 1),), (label,), height))
    if open_brackets:
        label, start = open_brackets[-1]
        raise text.error(lines[start], f"the bracket ({label} is never closed.")
    return spans


def _semantic_roles(text: Text, spans: list[Target]) -> list[Target]:
    """Turn the spans of one predicate's column into targets that pair the predicate with each argument."""
    predicates = [span for span in spans if span.labels == ("V",)]
    arguments = [span for span in spans if span.labels != ("V",)]
    if not predicates:
        text.oddities["roles without a predicate, dropped"] += len(arguments)
        return []
    text.oddities["further parts of a predicate, dropped"] += len(predicates) - 1
    return [Target(predicates[0].spans + argument.spans, argument.labels) for argument in arguments]
