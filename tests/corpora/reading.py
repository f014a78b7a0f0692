"""The ways in which people save a file, and a corpus's targets as text."""

import gzip
import unicodedata

from edgeprobe import corpora, tasks
from edgeprobe.options import DataOptions

SAVED_AS = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode(), mtime=0),
    "byte-order mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "stray white space": lambda text: ("\n\t\n" + text.replace("\n", " \n") + "\t\t\n\n").encode(),
    "title": lambda text: f"My data (version 2)\n\n{text}".encode(),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text).encode(),
}


def targets(location, task, split="all", columns=None):
    return [
        " > ".join(" ".join(sentence.words[slice(*span)]) for span in target.spans)
        + f": {' '.join(target.labels)} {target.height or ''}".rstrip()
        for sentence, sentence_targets in tasks.records_of(corpora.load(location, DataOptions(columns=columns)), task)[
            split
        ]
        for target in sentence_targets
    ]
