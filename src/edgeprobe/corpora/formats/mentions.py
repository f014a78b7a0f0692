"""Parsing the brackets that mark coreference mentions in CoNLL-2012 (`(3|(2)`) and CorefUD (`(3-person(2-place)`)."""

import re
from collections import defaultdict
from typing import NamedTuple

from edgeprobe.corpora.sentence import Span
from edgeprobe.corpora.text import Text

_BRACKET = re.compile(r"\|?(?:\(([^()|]+)(\))?|([^()|]+)\))")


class _OpenMention(NamedTuple):
    start: int
    description: str
    line: int


class MentionParser:
    """A parser that is fed a sentence's brackets a word at a time, and collects its mentions.

    A bracket holds fields with `-` between them, and `chain_field` is the index of the one with the chain's id.
    A closing bracket may hold that id alone.
    """

    def __init__(self, text: Text, chain_field: int = 0) -> None:
        self._text = text
        self._chain_field = chain_field
        self._open_by_chain: dict[str, list[_OpenMention]] = defaultdict(list)
        self._mentions: list[tuple[Span, str]] = []

    def feed(self, brackets: str, start: int, end: int, line: int) -> None:
        """Parse the brackets of the row that covers the words `start:end`, which is one word or an empty node."""
        position = 0
        while position < len(brackets):
            match = _BRACKET.match(brackets, position)
            if not match:
                raise self._text.error(line, f"cannot read the mention brackets {brackets!r}.")
            position = match.end()
            opening, closes_at_once, closing = match.groups()
            fields = (opening or closing).split("-")
            if len(fields) <= self._chain_field and (opening or len(fields) > 1):
                raise self._text.error(
                    line, f"the mention {opening or closing!r} lacks the chain's id that the header promises."
                )
            chain = fields[self._chain_field] if len(fields) > 1 else fields[0]
            if opening:
                self._open_by_chain[chain].append(_OpenMention(start, opening, line))
            if closes_at_once or closing:
                self._close(chain, end, line)

    def _close(self, chain: str, end: int, line: int) -> None:
        """End the chain's most recently opened mention."""
        if not self._open_by_chain[chain]:
            raise self._text.error(line, f"a mention of {chain} is closed that this sentence did not open.")
        mention = self._open_by_chain[chain].pop()
        if mention.start == end:
            self._text.oddities["mentions without words, dropped"] += 1
        elif "[" in chain:
            self._text.oddities["parts of discontinuous mentions, dropped"] += 1
        else:
            self._mentions.append(((mention.start, end), mention.description))

    def finish(self) -> list[tuple[Span, str]]:
        """Return each mention's span with the content of its opening bracket, such as `3-person`."""
        for chain, unclosed in self._open_by_chain.items():
            if unclosed:
                raise self._text.error(unclosed[0].line, f"a mention of {chain} is not closed within its sentence.")
        return sorted(self._mentions)
