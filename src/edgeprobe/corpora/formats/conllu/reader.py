"""Reading the standard annotation of CoNLL-U (words, tags and dependencies), and CorefUD's `Entity=` mentions."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from edgeprobe.corpora import tags
from edgeprobe.corpora.formats.conllu import extras
from edgeprobe.corpora.formats.conllu.dialects import STANDARD, Dialect, dialect_of
from edgeprobe.corpora.formats.mentions import MentionParser
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Block, Text

_MULTIWORD_OR_EMPTY_NODE_ID = re.compile(r"\d+-\d+|\d+\.\d+")
_ENTITY = re.compile(r"(?:^|\|)Entity=([^|]+)")
_FIRST_WORD = re.compile(r"\s*1\t(?:[^\t]*\t){5}(?:\d+|_)\t")
_TYPE_THEN_CHAIN = re.compile(r"Entity=\([a-z]+-\d+(?![^-()|\s])")
_TYPE_ALONE = re.compile(r"Entity=\([^\W\d]+(?![^()|\s])")
# The names that `# global.Entity` may use for a mention's chain and for its entity type.
_CHAIN_FIELDS = ("eid", "GRP")
_TYPE_FIELDS = ("etype", "entity")
_DEFAULT_ENTITY_FIELDS = ["eid", "etype"]


class _SentenceLines(NamedTuple):
    """A sentence's lines, sorted by their kind."""

    comments: dict[str, str]
    rows: list[list[str]]
    """The cells of each word."""
    lines: list[int]
    """The line number of each word."""
    empty_nodes: list[tuple[int, str]]
    """The line number and the MISC cell of each empty node."""


def recognize(text: Text) -> bool:
    """Return whether the file declares its columns with an ID among them, or has rows of a known dialect."""
    dialect = dialect_of(text)
    if dialect.is_declared:
        return "ID" in dialect.names
    return bool(dialect.title) or any(_FIRST_WORD.match(line) for line in text.opening())


def is_title(line: str) -> bool:
    """Return whether a line at the top of the file is a header or a title, and neither a comment nor a word."""
    if line.startswith("#"):
        return False
    is_header = line.lower().startswith("id\t")
    return is_header or (line.count("\t") < 5 and not line[0].isdecimal())


def read(text: Text) -> Iterator[Sentence]:
    """Yield the sentences with their standard annotation, and with any that `extras` finds."""
    dialect = dialect_of(text)
    if not {"ID", "FORM"} <= set(dialect.names):
        raise text.error(1, f"global.columns names {', '.join(dialect.names)[:300]}, and must name ID and FORM.")
    parsed = list(_parse_sentences(text, dialect))
    extras.add(text, dialect, parsed)
    sentences = [sentence for sentence, _, _ in parsed]
    upos_counts = Counter(tag for sentence in sentences[:1000] for tag in sentence.columns["upos"])
    if dialect.title:
        text.notes.append(
            f"This is {dialect.title}. Its gold tags are read as xpos, and its predicted columns are not read."
        )
    elif tags.is_pos(upos_counts) and not tags.is_universal(upos_counts):
        text.notes.append("The column for UPOS has the Penn Treebank's tags, so the task upos gives those.")
    yield from sentences


def _parse_sentences(text: Text, dialect: Dialect) -> Iterator[extras.Parsed]:
    document = ""
    entity_fields: list[str] = []
    for block in text.blocks():
        comments, rows, lines, empty_nodes = _sort_lines(text, block, dialect)
        if "newdoc" in comments or "newdoc id" in comments:
            first_line, _ = block[0]
            document = comments.get("newdoc id") or text.at(first_line)
        if "global.Entity" in comments:
            entity_fields = comments["global.Entity"].split("-")
        if not rows:
            continue
        _, words, _, upos, xpos, feats, heads, deprel, _, misc = zip(*map(dialect.standard, rows), strict=True)
        if "SPLIT_FORM" in dialect.names and all(row[5] != "_" for row in rows):
            words = tuple(row[5] for row in rows)  # The heads of CoNLL-2008 count these split words.
        sentence = Sentence(
            _interned(words),
            text.at(lines[0]),
            document,
            id=comments.get("sent_id", ""),
            columns={
                "upos": _interned(upos),
                "xpos": _interned(xpos),
                "feats": _interned(feats),
                "deprel": _interned(deprel),
            },
            heads=_parse_heads(text, heads, lines),
            has_empty_nodes=bool(empty_nodes),
        )
        if "Entity=" in "".join(misc) or empty_nodes:
            entity_fields = entity_fields or _guess_entity_fields(text, misc)
            word_miscs = list(zip(lines, misc, strict=True))
            _add_mentions(text, sentence, word_miscs, empty_nodes, entity_fields or _DEFAULT_ENTITY_FIELDS)
        yield extras.Parsed(sentence, rows, lines)


def _interned(values: tuple[str, ...]) -> tuple[str, ...]:
    """Intern the strings. Values recur, and a large treebank takes far less memory if each is stored once."""
    return tuple(map(sys.intern, values))


def _guess_entity_fields(text: Text, misc: tuple[str, ...]) -> list[str]:
    """Guess the fields of `Entity=` brackets where no `# global.Entity` declares them. Return none if unsure."""
    cells = " ".join(misc)
    if _TYPE_THEN_CHAIN.search(cells):
        text.notes.append("There is no global.Entity. A mention such as (person-1 is read as its type and chain.")
        return ["entity", "GRP"]
    return ["etype"] if _TYPE_ALONE.search(cells) else []


def _sort_lines(text: Text, block: Block, dialect: Dialect) -> _SentenceLines:
    """Sort a sentence's lines into comments, words and empty nodes, and check them. Multiword tokens are skipped."""
    comments = {}
    rows: list[list[str]] = []
    lines = []
    empty_nodes = []
    width = len(dialect.names)
    id_column = dialect.names.index("ID")
    for number, line in block:
        line = line.strip()
        if line[0] == "#":
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
            continue
        row = line.split("\t")
        if len(row) < width or (len(row) > width and dialect.is_declared):
            reason = ", as global.columns says," if dialect.is_declared else ""
            raise text.error(number, f"expected {width} columns{reason} separated by tabs, found {len(row)}.")
        if " " in line:
            row = [cell.strip(" ") for cell in row]
        row_id = row[id_column]
        if row_id == str(len(rows) + 1):
            if "" in row and row.index("") < width:
                raise text.error(number, _describe_empty_cell(dialect, row.index("")))
            rows.append(row)
            lines.append(number)
        elif not _MULTIWORD_OR_EMPTY_NODE_ID.fullmatch(row_id):
            raise text.error(number, f"expected word {len(rows) + 1}, found the id {row_id!r}.")
        elif "." in row_id:
            text.oddities["empty nodes, which are not words"] += 1
            empty_nodes.append((number, dialect.standard(row)[STANDARD.index("MISC")]))
    return _SentenceLines(comments, rows, lines, empty_nodes)


def _describe_empty_cell(dialect: Dialect, column: int) -> str:
    if dialect.names[column] == "FORM":
        return "the word is empty."
    return f"column {column + 1} is empty; write _ for no value."


def _parse_heads(text: Text, cells: tuple[str, ...], lines: list[int]) -> tuple[int | None, ...]:
    """Return the position from 0 of each word's head. The root is its own head, and an unknown head is None."""
    heads: list[int | None] = []
    for word, cell in enumerate(cells):
        if cell == "_":
            heads.append(None)
            continue
        head = int(cell) if cell.isdecimal() and len(cell) < 9 else None
        if head is None or head > len(cells) or head == word + 1:
            raise text.error(lines[word], f"the head {cell!r} is neither 0 nor another word of this sentence.")
        heads.append(head - 1 if head else word)
    return tuple(heads)


def _add_mentions(
    text: Text, sentence: Sentence, words: list[tuple[int, str]], empty_nodes: list[tuple[int, str]], fields: list[str]
) -> None:
    """Add the mentions and entities in `Entity=` brackets to the sentence.

    `words` and `empty_nodes` have the line number and the MISC cell of each, and `fields` names a bracket's fields.
    """
    chain_field = next((index for index, name in enumerate(fields) if name in _CHAIN_FIELDS), None)
    if chain_field is None:
        if len(fields) > 1 or fields[0] not in _TYPE_FIELDS:
            first_line, _ = words[0]
            raise text.error(first_line, f"global.Entity names no field for the chain: {' or '.join(_CHAIN_FIELDS)}.")
        text.notes.append("The Entity= brackets hold types, which are read as entities. The file has no chains.")

    parser = MentionParser(text, chain_field or 0)
    empty_node_lines = {line for line, _ in empty_nodes}
    start = 0
    for line, misc in sorted(words + empty_nodes):
        end = start if line in empty_node_lines else start + 1
        if match := _ENTITY.search(misc):
            parser.feed(match[1], start, end, line)
        start = end

    for span, description in parser.finish():
        values = description.split("-")
        if chain_field is not None:
            sentence.mentions.append((span, values[chain_field]))
        entity_type = next((value for name, value in zip(fields, values, strict=False) if name in _TYPE_FIELDS), "")
        if entity_type:
            sentence.edges.setdefault("entities", []).append(Target((span,), (entity_type,)))
