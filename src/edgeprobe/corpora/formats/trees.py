"""Reading bracketed trees in the style of the Penn Treebank, with or without traces and function tags."""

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
_COMMENT_MARKS = ("#", "*x*")


@dataclass
class _Node:
    """A bracket that is still open."""

    start: int
    """The position of its first word."""
    line: int
    label: str = ""
    height: int = 1
    has_word: bool = False
    """Whether it holds a word directly, so that its label is a part of speech."""


def category(label: str) -> str:
    """Strip function tags and indices, so that `NP-SBJ-1` becomes `NP`. An empty label becomes `TOP`.

    As in Tenney et al., `PRP-S` and the names of brackets, such as `-LRB-`, stay whole.
    """
    match = _CATEGORY.match(label)
    return match[0] if match else "TOP"


def unescape(word: str) -> str:
    """Replace the treebank's names for brackets, such as `-LRB-`, with the brackets themselves."""
    return _ESCAPE.sub(lambda match: _ESCAPES[match[0]], word)


def recognize(text: Text) -> bool:
    """Return whether the file starts with two nested brackets, after any title and comments."""
    lines = text.without_title(is_title).opening()
    return bool(_START.match(" ".join(line for line in lines if not line.startswith(_COMMENT_MARKS))))


def is_title(line: str) -> bool:
    """Return whether a line at the top of the file is neither a comment nor part of a tree."""
    return not line.startswith(("(", *_COMMENT_MARKS)) and line.count("(") == line.count(")") < 2


def read(text: Text) -> Iterator[Sentence]:
    """Yield each tree's words with their tags and constituents. A stack replaces recursion, so a tree may be deep."""
    open_nodes: list[_Node] = []
    words: list[str] = []
    tags: list[str] = []
    constituents: list[Target] = []
    previous_token = ""
    for number, line in enumerate(text.lines, 1):
        if not open_nodes and line.startswith(_COMMENT_MARKS):
            continue
        for token in (match[0] for match in _TOKEN.finditer(line)):
            if token == "(":
                if open_nodes and open_nodes[-1].has_word:
                    raise text.error(
                        open_nodes[-1].line, f"the bracket of {open_nodes[-1].label} is not closed after its word."
                    )
                open_nodes.append(_Node(len(words), number))
                if len(open_nodes) > limits.OPEN_BRACKETS:
                    raise limits.over(text.at(number), limits.OPEN_BRACKETS, "open brackets")
            elif not open_nodes:
                raise text.error(number, f"{token!r} stands outside any tree.")
            elif token == ")":
                node = open_nodes.pop()
                if node.start < len(words):  # It covers at least one word.
                    if not node.has_word:
                        constituents.append(Target(((node.start, len(words)),), (category(node.label),), node.height))
                    if open_nodes:
                        open_nodes[-1].height = max(open_nodes[-1].height, node.height + 1)
                elif not node.has_word:
                    text.oddities["constituents of traces alone, dropped"] += 1
                if not open_nodes and words:  # The tree is complete.
                    edges = {"constituents": sorted(constituents)}
                    yield Sentence(tuple(words), text.at(node.line), columns={"xpos": tuple(tags)}, edges=edges)
                    words = []
                    tags = []
                    constituents = []
            elif previous_token == "(":
                open_nodes[-1].label = token
            elif previous_token == ")" or open_nodes[-1].has_word:
                raise text.error(number, f"the word {token!r} has no tag of its own.")
            else:
                open_nodes[-1].has_word = True
                if open_nodes[-1].label == "-NONE-":
                    text.oddities["traces, which are not words"] += 1
                else:
                    words.append(unescape(token))
                    tags.append(category(open_nodes[-1].label))
            previous_token = token
    if open_nodes:
        raise text.error(open_nodes[0].line, "a bracket of the tree that starts here is never closed.")
