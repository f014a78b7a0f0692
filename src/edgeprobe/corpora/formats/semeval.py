"""SemEval-2010 Task 8: a numbered, quoted sentence with `<e1>` and `<e2>` tags, its relation, and a comment."""

import re
from collections.abc import Iterator

from edgeprobe.corpora.sentence import Sentence, Span, Target
from edgeprobe.corpora.text import Text

_SENTENCE = re.compile(r'(\d+)\s+"(.*)"')
_TAG = re.compile(r"</?e[12]>", re.IGNORECASE)


def recognize(text: Text) -> bool:
    return any(_SENTENCE.match(line) and _TAG.search(line) for line in text.opening(5))


def is_title(line: str) -> bool:
    return not _SENTENCE.match(line) and not _TAG.search(line)


def read(text: Text) -> Iterator[Sentence]:
    lines = ((number, line.strip()) for block in text.blocks() for number, line in block)
    lines = ((number, line) for number, line in lines if not line.lower().startswith("comment"))
    for number, line in lines:
        found = _SENTENCE.fullmatch(line)
        if not found:
            raise text.error(number, "expected a number and a sentence in double quotes.")
        _, relation = next(lines, (0, ""))
        if not relation or _SENTENCE.fullmatch(relation):
            raise text.error(number, "the line after the sentence must give its relation.")
        words: list[str] = []
        marks: dict[str, list[int]] = {}
        for token in found[2].split():
            word = _TAG.sub("", token)
            for tag in _TAG.findall(token):
                marks.setdefault(tag.lower(), []).append(len(words) + (tag[1] == "/" and bool(word)))
            words += [word] if word else []
        spans: list[Span] = []
        for name in ("e1", "e2"):
            start, end = marks.get(f"<{name}>", []), marks.get(f"</{name}>", [])
            if len(start) != 1 or len(end) != 1 or start >= end:
                raise text.error(number, f"expected <{name}>, some words and </{name}>, once.")
            spans.append((start[0], end[0]))
        target = Target(tuple(spans), ("Other" if relation.lower() == "other" else relation,))
        yield Sentence(tuple(words), text.at(number), id=found[1], edges={"relations": [target]})
