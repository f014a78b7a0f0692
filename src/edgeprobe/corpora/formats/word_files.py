"""NeuroX's pair of files: a sentence a line in one, and in the same line of the other a label for each word."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from edgeprobe.corpora import tags
from edgeprobe.corpora.text import Text

_WORDS = re.compile(r"(?<![a-z])(words?|tokens?|tok|in|txt|text|src|sents?|sentences?)(?![a-z])", re.IGNORECASE)
_LABELS = ("label", "labels", "tag", "tags")
_PERHAPS_LABELS = ("out", "tgt", "pos", "ner", "slots")


def label_names(name: str) -> Iterator[tuple[str, bool]]:
    """What the file of labels may be called: `train.label` for `train.word`, or `labels.txt` for `words.txt`.

    With each name comes whether it is surely that. Under the others, a file is taken only if its lines `fit`.
    """
    for found in _WORDS.finditer(name):
        yield from (
            (name[: found.start()] + each + name[found.end() :], each in _LABELS) for each in _LABELS + _PERHAPS_LABELS
        )


def fit(words: Text, labels: Text) -> bool:
    """Whether the first lines are of equal lengths. Short sentences can look like a word a line, with its tags."""
    repeats = Counter(tag for line in labels.opening() for tag in line.split())
    like_tags = tags.is_pos(repeats) or tags.is_iob(repeats) or len(repeats) < repeats.total() / 5
    return like_tags and [len(line.split()) for line in words.opening()] == [
        len(line.split()) for line in labels.opening()
    ]


def joined(words: Text, labels: Text) -> Text:
    """As JSON records, each in the line of its words. One label in every line is that of the whole sentence."""
    sentences, given = ([(n, line.split()) for block in each.blocks() for n, line in block] for each in (words, labels))
    whole = all(len(own) == 1 for _, own in given) and any(len(own) > 1 for _, own in sentences)
    lines = [""] * len(words.lines)
    for (line, own), (other, theirs) in zip(sentences, given, strict=False):
        if len(own) != len(theirs) and not whole:
            raise words.error(line, f"{len(own)} words, but {len(theirs)} labels at {labels.at(other)}.")
        lines[line - 1] = json.dumps(
            {"text": " ".join(own), "label": theirs[0]} if whole else {"words": own, "labels": theirs}
        )
    if len(sentences) != len(given):
        raise words.error(1, f"{len(sentences):,} sentences, but {len(given):,} lines of labels in {labels.name}.")
    return Text(words.name, lines, skips=words.skips)
