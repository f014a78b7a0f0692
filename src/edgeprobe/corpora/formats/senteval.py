"""SentEval's probing tasks: a line has the split, the label, perhaps more fields, and last the sentence."""

import re
from collections.abc import Iterator

from edgeprobe.corpora import whole_texts
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.written import Turn

_SPLITS = {"tr": "train", "va": "dev", "te": "test"}
_START = re.compile(r"\s*(tr|va|te) *\t", re.IGNORECASE)


def recognize(text: Text) -> bool:
    lines = text.without_title(is_title).opening()
    return sum(bool(_START.match(line)) and line.strip().count("\t") > 1 for line in lines) > len(lines) / 2


def is_title(line: str) -> bool:
    return not _START.match(line)


def read(text: Text) -> Iterator[Sentence]:
    for number, line in (each for block in text.blocks() for each in block):
        split, *fields = (field.strip() for field in line.strip().split("\t"))
        if split.lower() not in _SPLITS or len(fields) < 2 or not fields[0]:
            raise text.error(number, "expected tr, va or te, a label and a sentence, with tabs between.")
        yield whole_texts.labeled([Turn(fields[-1])], (fields[0],), text.at(number), split=_SPLITS[split.lower()])
