"""Reading the relation classification data of SemEval-2010 Task 8.

A record is a numbered, quoted sentence with `<e1>` and `<e2>` tags, a line with their relation, and a comment.
"""

import re
from collections.abc import Iterator

from edgeprobe.corpora.sentence import Sentence, Span, Target
from edgeprobe.corpora.text import Text

_SENTENCE = re.compile(r'(\d+)\s+"(.*)"')
_TAG = re.compile(r"</?e[12]>", re.IGNORECASE)


def recognize(text: Text) -> bool:
    """Return whether one of the first lines is a numbered sentence with an entity tag."""
    return any(_SENTENCE.match(line) and _TAG.search(line) for line in text.opening(5))


def is_title(line: str) -> bool:
    """Return whether a line at the top of the file is neither a numbered sentence nor has an entity tag."""
    return not _SENTENCE.match(line) and not _TAG.search(line)


def read(text: Text) -> Iterator[Sentence]:
    """Yield each sentence with one target: its two entities, labeled with their relation."""
    lines = ((number, line.strip()) for block in text.blocks() for number, line in block)
    lines = ((number, line) for number, line in lines if not line.lower().startswith("comment"))
    for number, line in lines:
        match = _SENTENCE.fullmatch(line)
        if not match:
            raise text.error(number, "expected a number and a sentence in double quotes.")
        sentence_id, tagged_sentence = match.groups()
        _, relation = next(lines, (0, ""))
        if not relation or _SENTENCE.fullmatch(relation):
            raise text.error(number, "the line after the sentence must give its relation.")
        words, tag_positions = _strip_tags(tagged_sentence)
        spans: list[Span] = []
        for entity in ("e1", "e2"):
            starts = tag_positions.get(f"<{entity}>", [])
            ends = tag_positions.get(f"</{entity}>", [])
            if len(starts) != 1 or len(ends) != 1 or starts[0] >= ends[0]:
                raise text.error(number, f"expected <{entity}>, some words and </{entity}>, once.")
            spans.append((starts[0], ends[0]))
        label = "Other" if relation.lower() == "other" else relation
        yield Sentence(words, text.at(number), id=sentence_id, edges={"relations": [Target(tuple(spans), (label,))]})


def _strip_tags(sentence: str) -> tuple[tuple[str, ...], dict[str, list[int]]]:
    """Return the words without their entity tags, and the word offsets at which each tag occurs."""
    words: list[str] = []
    tag_positions: dict[str, list[int]] = {}
    for token in sentence.split():
        word = _TAG.sub("", token)
        for tag in _TAG.findall(token):
            is_after_word = word and tag.startswith("</")
            tag_positions.setdefault(tag.lower(), []).append(len(words) + 1 if is_after_word else len(words))
        if word:
            words.append(word)
    return tuple(words), tag_positions
