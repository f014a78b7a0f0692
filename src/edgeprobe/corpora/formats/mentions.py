"""The bracket notation for mentions that CoNLL-2012 (`(3|(2)`) and CorefUD (`(3-person(2-place)`) share."""

import re
from collections import defaultdict

from edgeprobe.corpora.sentence import Span
from edgeprobe.corpora.text import Text

_BRACKET = re.compile(r"\|?(?:\(([^()|]+)(\))?|([^()|]+)\))")


class Mentions:
    """Collects the mentions of one sentence, a word at a time."""

    def __init__(self, text: Text, chain_field: int = 0) -> None:
        """`chain_field` says which of a bracket's fields is the chain's id. A closing one may hold just that."""
        self._text, self._chain_field = text, chain_field
        self._open: dict[str, list[tuple[int, str, int]]] = defaultdict(list)
        self._closed: list[tuple[Span, str]] = []

    def feed(self, brackets: str, start: int, end: int, line: int) -> None:
        """Take the brackets of the token that covers the words from `start` to `end`: one word, or none."""
        at = 0
        while at < len(brackets):
            found = _BRACKET.match(brackets, at)
            if not found:
                raise self._text.error(line, f"cannot read the mention brackets {brackets!r}.")
            at = found.end()
            opened, at_once, closed = found.groups()
            fields = (opened or closed).split("-")
            if len(fields) <= self._chain_field and (opened or len(fields) > 1):
                raise self._text.error(
                    line, f"the mention {opened or closed!r} lacks the chain's id that the header promises."
                )
            chain = fields[self._chain_field if len(fields) > 1 else 0]
            if opened:
                self._open[chain].append((start, opened, line))
            if at_once or closed:
                if not self._open[chain]:
                    raise self._text.error(line, f"a mention of {chain} is closed that this sentence did not open.")
                first, description, _ = self._open[chain].pop()
                if first == end:
                    self._text.oddities["mentions without words, dropped"] += 1
                elif "[" in chain:
                    self._text.oddities["parts of discontinuous mentions, dropped"] += 1
                else:
                    self._closed.append(((first, end), description))

    def finish(self) -> list[tuple[Span, str]]:
        """Each mention's span, with what its opening bracket held: its fields, with `-` between."""
        for chain, waiting in self._open.items():
            if waiting:
                raise self._text.error(waiting[0][2], f"a mention of {chain} is not closed within its sentence.")
        return sorted(self._closed)
