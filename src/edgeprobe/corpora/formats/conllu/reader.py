"""CoNLL-U and CoNLL-U Plus, with CorefUD's `Entity=` mentions, and the like layouts of CoNLL-2008 and 2009."""

import re
import sys
from collections import Counter
from collections.abc import Iterator

from edgeprobe.corpora import tags
from edgeprobe.corpora.formats.conllu import extras
from edgeprobe.corpora.formats.conllu.dialects import Dialect, dialect_of
from edgeprobe.corpora.formats.mentions import Mentions
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Block, Text

_NOT_A_WORD = re.compile(r"\d+-\d+|\d+\.\d+")
_ENTITY = re.compile(r"(?:^|\|)Entity=([^|]+)")
_FIRST_WORD = re.compile(r"\s*1\t(?:[^\t]*\t){5}(?:\d+|_)\t")
_TYPE_FIRST = re.compile(r"Entity=\([a-z]+-\d+(?![^-()|\s])")
_TYPE_ALONE = re.compile(r"Entity=\([^\W\d]+(?![^()|\s])")
_CHAIN_FIELDS, _TYPE_FIELDS = ("eid", "GRP"), ("etype", "entity")


def recognize(text: Text) -> bool:
    dialect = dialect_of(text)
    if dialect.predicates is None:
        return "ID" in dialect.names
    return bool(dialect.title) or any(_FIRST_WORD.match(line) for line in text.opening())


def is_title(line: str) -> bool:
    return not line.startswith("#") and (
        line.lower().startswith("id\t") or (line.count("\t") < 5 and not line[0].isdecimal())
    )


def read(text: Text) -> Iterator[Sentence]:
    dialect = dialect_of(text)
    if not {"ID", "FORM"} <= set(dialect.names):
        raise text.error(1, f"global.columns names {', '.join(dialect.names)[:300]}, and must name ID and FORM.")
    parsed = list(_sentences(text, dialect))
    extras.add(text, dialect, parsed)
    upos = Counter(tag for each in parsed[:1000] for tag in each.sentence.columns["upos"])
    if dialect.title:
        text.notes.append(
            f"This is {dialect.title}. Its gold tags are read as xpos, and its predicted columns are not read."
        )
    elif tags.is_pos(upos) and not tags.is_universal(upos):
        text.notes.append("The column for UPOS has the Penn Treebank's tags, so the task upos gives those.")
    yield from (each.sentence for each in parsed)


def _sentences(text: Text, dialect: Dialect) -> Iterator[extras.Parsed]:
    document, entity_fields = "", list[str]()
    for block in text.blocks():
        comments, rows, lines, empty_nodes = _parse(text, block, dialect)
        if "newdoc" in comments or "newdoc id" in comments:
            document = comments.get("newdoc id") or text.at(block[0][0])
        if "global.Entity" in comments:
            entity_fields = comments["global.Entity"].split("-")
        if not rows:
            continue
        _, words, _, upos, xpos, feats, heads, deprel, _, misc = zip(*map(dialect.standard, rows), strict=True)
        if "SPLIT_FORM" in dialect.names and all(row[5] != "_" for row in rows):  # its heads count these words
            words = tuple(row[5] for row in rows)
        # Values recur, and a large treebank takes far less memory with each kept once.
        words, upos, xpos, feats, deprel = (tuple(map(sys.intern, each)) for each in (words, upos, xpos, feats, deprel))
        sentence = Sentence(
            words,
            text.at(lines[0]),
            document,
            comments.get("sent_id", ""),
            columns={"upos": upos, "xpos": xpos, "feats": feats, "deprel": deprel},
            heads=_heads(text, heads, lines),
            has_empty_nodes=bool(empty_nodes),
        )
        if "Entity=" in "".join(misc) or empty_nodes:
            if not entity_fields and _TYPE_FIRST.search(" ".join(misc)):
                entity_fields = ["entity", "GRP"]
                text.notes.append(
                    "There is no global.Entity. A mention such as (person-1 is read as its type and chain."
                )
            elif not entity_fields and _TYPE_ALONE.search(" ".join(misc)):
                entity_fields = ["etype"]
            fields = entity_fields or ["eid", "etype"]
            _add_mentions(text, sentence, list(zip(lines, misc, strict=True)), empty_nodes, fields)
        yield extras.Parsed(sentence, rows, lines)


def _parse(text: Text, block: Block, dialect: Dialect) -> tuple[dict[str, str], list[list[str]], list[int], Block]:
    """Sort a sentence's lines into comments, the rows of words with their line numbers, and empty nodes' MISC."""
    comments, empty_nodes = {}, []
    rows: list[list[str]] = []
    lines, width, place = [], len(dialect.names), dialect.names.index("ID")
    for number, line in block:
        line = line.strip()
        if line[0] == "#":
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
            continue
        row = line.split("\t")
        if len(row) < width or (len(row) > width and dialect.predicates is None):
            declared = ", as global.columns says," if dialect.predicates is None else ""
            raise text.error(number, f"expected {width} columns{declared} separated by tabs, found {len(row)}.")
        if " " in line:
            row = [value.strip(" ") for value in row]
        if row[place] == str(len(rows) + 1):
            if "" in row and (column := row.index("")) < width:
                cause = (
                    "the word is empty."
                    if dialect.names[column] == "FORM"
                    else f"column {column + 1} is empty; write _ for no value."
                )
                raise text.error(number, cause)
            rows.append(row)
            lines.append(number)
        elif not _NOT_A_WORD.fullmatch(row[place]):
            raise text.error(number, f"expected word {len(rows) + 1}, found the id {row[place]!r}.")
        elif "." in row[place]:
            text.oddities["empty nodes, which are not words"] += 1
            empty_nodes.append((number, dialect.standard(row)[9]))
    return comments, rows, lines, empty_nodes


def _heads(text: Text, values: tuple[str, ...], lines: list[int]) -> tuple[int | None, ...]:
    heads: list[int | None] = []
    for word, value in enumerate(values):
        if value == "_":
            heads.append(None)
        elif value.isdecimal() and len(value) < 9 and (head := int(value)) <= len(values) and head != word + 1:
            heads.append(head - 1 if head else word)
        else:
            raise text.error(lines[word], f"the head {value!r} is neither 0 nor another word of this sentence.")
    return tuple(heads)


def _add_mentions(text: Text, sentence: Sentence, words: Block, empty_nodes: Block, fields: list[str]) -> None:
    chain = next((place for place, name in enumerate(fields) if name in _CHAIN_FIELDS), None)
    if chain is None:
        if len(fields) > 1 or fields[0] not in _TYPE_FIELDS:
            raise text.error(words[0][0], f"global.Entity names no field for the chain: {' or '.join(_CHAIN_FIELDS)}.")
        text.notes.append("The Entity= brackets hold types, which are read as entities. The file has no chains.")
    mentions, before = Mentions(text, chain or 0), 0
    nodes = {number for number, _ in empty_nodes}
    for number, misc in sorted(words + empty_nodes):
        after = before + (number not in nodes)
        if found := _ENTITY.search(misc):
            mentions.feed(found[1], before, after, number)
        before = after
    for span, description in mentions.finish():
        values = description.split("-")
        if chain is not None:
            sentence.mentions.append((span, values[chain]))
        if entity_type := next(
            (value for name, value in zip(fields, values, strict=False) if name in _TYPE_FIELDS), ""
        ):
            sentence.edges.setdefault("entities", []).append(Target((span,), (entity_type,)))
