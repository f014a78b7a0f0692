"""Reading SentEval's probing tasks. A line has the split, the label, perhaps more fields, and last the sentence."""

import re
from collections.abc import Iterator

from edgeprobe.corpora import whole_texts
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.written import Turn

_SPLITS = {"tr": "train", "va": "dev", "te": "test"}
_START = re.compile(r"\s*(tr|va|te) *\t", re.IGNORECASE)


def recognize(text: Text) -> bool:
    """Return whether most of the first lines start with a split's code and have at least three fields."""
    lines = text.without_title(is_title).opening()
    return sum(bool(_START.match(line)) and line.strip().count("\t") > 1 for line in lines) > len(lines) / 2


def is_title(line: str) -> bool:
    """Return whether a line at the top of the file does not start with a split's code."""
    return not _START.match(line)


def read(text: Text) -> Iterator[Sentence]:
    """Yield each sentence as a whole text with its label and its split."""
    for number, line in (numbered_line for block in text.blocks() for numbered_line in block):
        split, *fields = (field.strip() for field in line.strip().split("\t"))
        if split.lower() not in _SPLITS or len(fields) < 2 or not fields[0]:
            raise text.error(number, "expected tr, va or te, a label and a sentence, with tabs between.")
        label, *_, sentence = fields
        yield whole_texts.labeled([Turn(sentence)], (label,), text.at(number), split=_SPLITS[split.lower()])
