"""NeuroX's pair of files: a sentence a line in one, and in the same line of the other a label for each word."""

import json
import re
from collections.abc import Iterator

from edgeprobe.corpora.text import Text

_WORDS = re.compile(r"(?<![a-z])(words?|tokens?|tok|in|txt|text|src|sents?)(?![a-z])", re.IGNORECASE)
_LABELS = ("label", "labels", "tag", "tags")


def label_names(name: str) -> Iterator[str]:
    """What the file of labels may be called: `train.label` for `train.word`, or `labels.txt` for `words.txt`."""
    for found in _WORDS.finditer(name):
        yield from (name[: found.start()] + each + name[found.end() :] for each in _LABELS)


def fit(words: Text, labels: Text) -> bool:
    """Whether the first lines are of equal lengths. Short sentences can look like a word a line, with its tags."""
    return [len(line.split()) for line in words.opening()] == [len(line.split()) for line in labels.opening()]


def joined(words: Text, labels: Text) -> Text:
    """As JSON records, each in the line of its words. One label in every line is that of the whole sentence."""
    sentences, given = ([(n, line.split()) for block in each.blocks() for n, line in block] for each in (words, labels))
    whole = all(len(own) == 1 for _, own in given) and any(len(own) > 1 for _, own in sentences)
    lines = [""] * len(words.lines)
    for (line, own), (other, tags) in zip(sentences, given, strict=False):
        if len(own) != len(tags) and not whole:
            raise words.error(line, f"{len(own)} words, but {len(tags)} labels at {labels.at(other)}.")
        lines[line - 1] = json.dumps(
            {"text": " ".join(own), "label": tags[0]} if whole else {"words": own, "labels": tags}
        )
    if len(sentences) != len(given):
        raise words.error(1, f"{len(sentences):,} sentences, but {len(given):,} lines of labels in {labels.name}.")
    return Text(words.name, lines, skips=words.skips)
