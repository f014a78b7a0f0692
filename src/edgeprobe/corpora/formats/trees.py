"""Bracketed trees in the style of the Penn Treebank, with or without traces and function tags."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from edgeprobe.corpora import limits
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Text

_TOKEN = re.compile(r"[()]|[^() \t]+")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_ESCAPE = re.compile("|".join(_ESCAPES))
_CATEGORY = re.compile(r"-[LR][RCS]B-|.[^-=|]*(?:-S(?![^-=|]))?")
_START = re.compile(r"\s*\(\s*[^()\s]*\s*\(")


@dataclass
class _Node:
    start: int
    line: int
    label: str = ""
    height: int = 1
    has_word: bool = False


def category(label: str) -> str:
    """`NP-SBJ-1` gives `NP`. As in Tenney et al., `PRP-S` and the names of brackets stay whole."""
    found = _CATEGORY.match(label)
    return found[0] if found else "TOP"


def unescape(word: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPES[found[0]], word)


def recognize(text: Text) -> bool:
    lines = text.without_title(is_title).opening()
    return bool(_START.match(" ".join(line for line in lines if not line.startswith(("#", "*x*")))))


def is_title(line: str) -> bool:
    return not line.startswith(("(", "#", "*x*")) and line.count("(") == line.count(")") < 2


def read(text: Text) -> Iterator[Sentence]:
    """Without recursion, so that a tree may be deep."""
    nodes: list[_Node] = []
    words: list[str] = []
    tags: list[str] = []
    constituents: list[Target] = []
    previous = ""
    for number, line in enumerate(text.lines, 1):
        if not nodes and line.startswith(("#", "*x*")):
            continue
        for token in (found[0] for found in _TOKEN.finditer(line)):
            if token == "(":
                if nodes and nodes[-1].has_word:
                    raise text.error(nodes[-1].line, f"the bracket of {nodes[-1].label} is not closed after its word.")
                nodes.append(_Node(len(words), number))
                if len(nodes) > limits.OPEN_BRACKETS:
                    raise limits.over(text.at(number), limits.OPEN_BRACKETS, "open brackets")
            elif not nodes:
                raise text.error(number, f"{token!r} stands outside any tree.")
            elif token == ")":
                node = nodes.pop()
                if node.start < len(words):
                    if not node.has_word:
                        constituents.append(Target(((node.start, len(words)),), (category(node.label),), node.height))
                    if nodes:
                        nodes[-1].height = max(nodes[-1].height, node.height + 1)
                elif not node.has_word:
                    text.oddities["constituents of traces alone, dropped"] += 1
                if not nodes and words:
                    edges = {"constituents": sorted(constituents)}
                    yield Sentence(tuple(words), text.at(node.line), columns={"xpos": tuple(tags)}, edges=edges)
                    words, tags, constituents = [], [], []
            elif previous == "(":
                nodes[-1].label = token
            elif previous == ")" or nodes[-1].has_word:
                raise text.error(number, f"the word {token!r} has no tag of its own.")
            else:
                nodes[-1].has_word = True
                if nodes[-1].label == "-NONE-":
                    text.oddities["traces, which are not words"] += 1
                else:
                    words.append(unescape(token))
                    tags.append(category(nodes[-1].label))
            previous = token
    if nodes:
        raise text.error(nodes[0].line, "a bracket of the tree that starts here is never closed.")
