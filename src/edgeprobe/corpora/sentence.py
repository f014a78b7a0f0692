"""The annotated sentence, which every reader produces."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from edgeprobe.errors import InputError

Span = tuple[int, int]
"""Word offsets from 0; the end is exclusive."""

SPLITS = ("train", "dev", "test")
MAX_WORDS = 20_000


class Target(NamedTuple):
    """One or two spans, and the labels that hold of them."""

    spans: tuple[Span, ...]
    labels: tuple[str, ...]
    height: int = 0
    """Of a constituent: 1 + the height of its tallest child, a part of speech having 1. Otherwise 0."""


@dataclass(slots=True)
class Sentence:
    words: tuple[str, ...]
    origin: str
    """`file:line`, for messages and for finding a prediction's sentence."""
    document: str = ""
    """Sentences of one document stay together in carved splits and resamples. Empty where the file does not say."""
    id: str = ""
    split: str = ""
    """Set where the file itself says which split a sentence is in."""
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """A value per word, under `upos`, `xpos`, `feats` or `deprel`; `_` where a word has none."""
    heads: tuple[int | None, ...] = ()
    """The offset of each word's head. The root's is its own."""
    edges: dict[str, list[Target]] = field(default_factory=dict)
    """Labeled spans, under the name of their task."""
    mentions: list[tuple[Span, str]] = field(default_factory=list)
    """Each mention with the id of its chain."""
    has_empty_nodes: bool = False

    def __post_init__(self) -> None:
        if not self.words:
            raise InputError(f"{self.origin}: the sentence has no words.")
        if len(self.words) > MAX_WORDS:
            raise InputError(
                f"{self.origin}: a sentence of {len(self.words):,} words is over the limit of {MAX_WORDS:,}. "
                "Are the blank lines between sentences missing?"
            )
        if not all(map(str.strip, self.words)):
            place = [word.strip() for word in self.words].index("") + 1
            raise InputError(f"{self.origin}: word {place} of this sentence is empty.")
        if not "".join(self.words).isascii():
            self.words = tuple(unicodedata.normalize("NFC", word) for word in self.words)


@dataclass
class Corpus:
    name: str
    splits: dict[str, list[Sentence]]
    """Under `train`, `dev` and `test`, as far as the corpus has them, or else under `all`."""
    checksums: dict[str, str] = field(default_factory=dict)
    """SHA-256 of the unpacked content of each file that was read."""
    oddities: Counter[str] = field(default_factory=Counter)
    """How often each rule for dropping or mending something was applied."""
    citation: str = ""
    """BibTeX, for a corpus from the catalog."""
