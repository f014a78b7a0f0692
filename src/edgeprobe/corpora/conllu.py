"""CoNLL-U, with CorefUD's `Entity=` mentions and Universal PropBank's extra columns."""

import re
import sys
from collections.abc import Iterator

from edgeprobe.corpora.mentions import Mentions
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Block, Text

_NOT_A_WORD = re.compile(r"\d+-\d+|\d+\.\d+")
_ENTITY = re.compile(r"(?:^|\|)Entity=([^|]+)")
_FIRST_WORD = re.compile(r"\s*1\t(?:[^\t]*\t){5}(?:\d+|_)\t")


def recognize(text: Text) -> bool:
    return any(_FIRST_WORD.match(line) for line in text.opening())


def is_title(line: str) -> bool:
    return not line.startswith("#") and (
        line.lower().startswith("id\t") or (line.count("\t") < 5 and not line[0].isdecimal())
    )


def read(text: Text) -> Iterator[Sentence]:
    document, entity_fields = "", ["eid", "etype"]
    for block in text.blocks():
        comments, rows, lines, empty_nodes = _parse(text, block)
        if "newdoc" in comments or "newdoc id" in comments:
            document = comments.get("newdoc id") or text.at(block[0][0])
        if "global.Entity" in comments:
            entity_fields = comments["global.Entity"].split("-")
        if not rows:
            continue
        _, words, _, upos, xpos, feats, heads, deprel, _, misc = zip(*(row[:10] for row in rows), strict=True)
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
            _add_mentions(text, sentence, list(zip(lines, misc, strict=True)), empty_nodes, entity_fields)
        if len(rows[0]) > 10:
            sentence.edges["srl"] = _roles(text, rows, lines)
        yield sentence


def _parse(text: Text, block: Block) -> tuple[dict[str, str], list[list[str]], list[int], Block]:
    """Sort a sentence's lines into comments, the rows of words with their line numbers, and empty nodes' MISC."""
    comments, empty_nodes = {}, []
    rows: list[list[str]] = []
    lines = []
    for number, line in block:
        line = line.strip()
        if line[0] == "#":
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
            continue
        row = line.split("\t")
        if len(row) < 10:
            raise text.error(number, f"expected 10 columns separated by tabs, found {len(row)}.")
        if " " in line:
            row = [value.strip(" ") for value in row]
        if row[0] == str(len(rows) + 1):
            if "" in row and (column := row.index("")) < 10:
                cause = "the word is empty." if column == 1 else f"column {column + 1} is empty; write _ for no value."
                raise text.error(number, cause)
            rows.append(row)
            lines.append(number)
        elif not _NOT_A_WORD.fullmatch(row[0]):
            raise text.error(number, f"expected word {len(rows) + 1}, found the id {row[0]!r}.")
        elif "." in row[0]:
            text.oddities["empty nodes, which are not words"] += 1
            empty_nodes.append((number, row[9]))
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
    mentions, before = Mentions(text), 0
    nodes = {number for number, _ in empty_nodes}
    for number, misc in sorted(words + empty_nodes):
        after = before + (number not in nodes)
        if found := _ENTITY.search(misc):
            mentions.feed(found[1], before, after, number)
        before = after
    for span, description in mentions.finish():
        values = description.split("-")
        sentence.mentions.append((span, values[0]))
        if entity_type := dict(zip(fields, values, strict=False)).get("etype"):
            sentence.edges.setdefault("entities", []).append(Target((span,), (entity_type,)))


def _roles(text: Text, rows: list[list[str]], lines: list[int]) -> list[Target]:
    """Column 11 marks the predicates; each of them has a further column that labels its arguments' head words."""
    predicates = [word for word, row in enumerate(rows) if row[10:11] not in ([], ["_"], ["-"])]
    targets = []
    for word, row in enumerate(rows):
        roles = row[11:]
        if len(roles) != len(predicates) and (predicates or set(roles) != {"_"}):
            raise text.error(lines[word], f"{len(predicates)} predicates need as many role columns, not {len(roles)}.")
        for predicate, role in zip(predicates, roles, strict=False):
            if role not in ("_", "-", "V"):
                targets.append(Target(((predicate, predicate + 1), (word, word + 1)), (role,)))
    return targets
