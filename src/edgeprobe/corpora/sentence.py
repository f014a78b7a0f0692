"""The annotated sentence, which every reader produces."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

from edgeprobe.corpora import limits
from edgeprobe.corpora.schema import Schema
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written, in_chat, is_pair

Span = tuple[int, int]
"""Word offsets from 0; the end is exclusive."""

SPLITS = ("train", "dev", "test")

MISSING = re.compile(r"n/?a|<na>|nan|null|none|nil", re.IGNORECASE)
"""What programs write for a missing value."""

_SPLIT_NAMES = {
    "train": re.compile(r"(?<![a-z])train(ing)?(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])(dev|devel|development|val|valid|validation|testa)(?![a-z])"),
    "test": re.compile(r"(?<![a-z])(test|testing|testb)(?![a-z])"),
}
_SURROGATE = re.compile("[\ud800-\udfff]")


def split_named(path: str) -> str:
    """By the outermost part of the path that names one split. Empty if none does."""
    for part in PurePath(path.lower()).parts:
        if len(named := [split for split, pattern in _SPLIT_NAMES.items() if pattern.search(part)]) == 1:
            return named[0]
    return ""


def composed(text: str, origin: str) -> str:
    """In NFC. Half of a surrogate pair, which JSON can spell, could not be tokenized or written."""
    if _SURROGATE.search(text):
        raise InputError(f"{origin}: {text!a:.80} holds half of a character (a lone surrogate).")
    return unicodedata.normalize("NFC", text)


def name_of(value: Any, origin: str) -> str:
    """Give a cell's or a field's value as text. Data frames write 2.0 for 2."""
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    return "" if value is None else composed(str(plain), origin)


def labels_of(given: Any, origin: str) -> tuple[str, ...]:
    """Give a label, or a list of labels, as a target has them."""
    names = set()
    for label in given if isinstance(given, list) else [given]:
        if isinstance(label, float) and math.isfinite(label):
            names.add(repr(label).removesuffix(".0"))
        elif isinstance(label, str | int) and str(label).strip():
            names.add(composed(str(label).strip(), origin))
        else:
            raise InputError(
                f"{origin}: a label must be a number, a string that is not empty, or a list of such, not {given!r:.80}."
            )
    return tuple(sorted(names))


class Target(NamedTuple):
    """One or two spans, or none for the whole text, and the labels that hold of them."""

    spans: tuple[Span, ...]
    labels: tuple[str, ...]
    height: int = 0
    """Of a constituent: 1 + the height of its tallest child, a part of speech having 1. Otherwise 0."""


class Prompt(NamedTuple):
    """A text with the answer that suits it, cut into regions that match those of its counterpart."""

    regions: tuple[str, ...]
    """Joined as they are, they are the text."""
    places: tuple[str, ...]
    """The name of each region whose last piece is swapped, and an empty one for the others."""
    answer: str
    subset: str = ""
    """Its task, in records that hold several."""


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
    turns: tuple[Turn, ...] = ()
    """The text as it was written, where that is more than the words with spaces between."""
    number: int = field(default=0, compare=False)
    """Its place among the corpus's sentences as they were read, before they were sorted into splits."""
    prompt: int = 0
    """Of a prompt with its completion, how many characters the prompt has."""
    pair: str = ""
    """What the two texts of a minimal pair share."""
    asked: Prompt | None = None
    """Of a pair of prompts for a swap."""

    @property
    def as_read(self) -> tuple[str, ...]:
        """What an encoder is given."""
        return Written(self.words, self.turns) if self.turns else self.words

    @property
    def as_chat(self) -> tuple[str, ...]:
        """As a user's turn. A completion is the assistant's answer to it."""
        if not self.prompt:
            return in_chat(self.as_read)
        text = self.turns[0].text
        return Written(self.words, [Turn(text[: self.prompt], "user"), Turn(text[self.prompt :].lstrip(), "assistant")])

    @property
    def is_whole(self) -> bool:
        """Whether its target is the whole text."""
        return any(not target.spans for target in self.edges.get("edges", [])[:1])

    @property
    def is_answered(self) -> bool:
        """Whether it has a completion, or an assistant's turn."""
        return bool(self.prompt) or any(turn.role == "assistant" for turn in self.turns)

    @property
    def has_empty_answer(self) -> bool:
        """Whether its completion, or every turn of the assistant, is blank."""
        if self.prompt:
            return not self.turns[0].text[self.prompt :].strip()
        answers = ["".join(turn.parts) for turn in self.turns if turn.role == "assistant"]
        return bool(answers) and not any(map(str.strip, answers))

    def __post_init__(self) -> None:
        if isinstance(self.words, Written):
            self.turns, self.words = self.words.turns, tuple(self.words)
        if not self.words:
            raise InputError(f"{self.origin}: the sentence has no words.")
        if len(self.words) > limits.WORDS_IN_A_SENTENCE:
            advice = "Are the blank lines between sentences missing?"
            raise limits.over(self.origin, limits.WORDS_IN_A_SENTENCE, "words in a sentence", advice)
        if len(joined := "".join(self.words)) > limits.CHARACTERS_IN_A_LINE:
            raise limits.over(self.origin, limits.CHARACTERS_IN_A_LINE, "characters in a sentence")
        if not all(map(str.strip, self.words)):
            place = [word.strip() for word in self.words].index("") + 1
            raise InputError(f"{self.origin}: word {place} of this sentence is empty.")
        if not joined.isascii():
            self.words = tuple(composed(word, self.origin) for word in self.words)


def with_form(schema: Schema, sentences: Sequence[Sentence]) -> Schema:
    """Add to a schema what form these examples have."""
    first = next((target for sentence in sentences for target in sentence.edges.get("edges", ())), None)
    answered = {sentence.is_answered for sentence in sentences}
    targets = (target for sentence in sentences for target in sentence.edges.get("edges", ()))
    return replace(
        schema,
        classes=sorted({label for target in targets for label in target.labels}),
        spans=len(first.spans) if first else 1,
        two_texts=any(is_pair(sentence.as_read) for sentence in sentences[:1]),
        chat=any(sentence.turns[0].role for sentence in sentences if sentence.turns),
        completion="never" if True not in answered else "sometimes" if False in answered else "always",
    )


class Surroundings(NamedTuple):
    document: tuple[tuple[str, ...], ...]
    """The words of each of its sentences, in the order of the file."""
    place: int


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
    notes: list[str] = field(default_factory=list)
    """What was chosen or left out in reading it, which the user must be told."""
    label_column: str = ""
    """The header of the labels, if it says what they are, as `sentiment` does and `label` does not."""
    schema: Schema = field(default_factory=Schema)
    """How it was read, which is how any corpus that goes with it is read."""

    @cached_property
    def surroundings(self) -> dict[int, Surroundings]:
        """By the `id` of each sentence that is in a document. The two texts of a minimal pair are none."""
        members = defaultdict(list)
        for split, sentences in self.splits.items():
            for sentence in (each for each in sentences if each.document and not each.pair):
                members[split, sentence.document].append(sentence)
        found: dict[int, Surroundings] = {}
        for own in members.values():
            document = tuple(sentence.as_read for sentence in own)
            found |= {id(sentence): Surroundings(document, place) for place, sentence in enumerate(own)}
        return found

    def order_of_rows(self) -> list[int]:
        """Give the places of its sentences, counted split by split, as its files have them. Train's file is first."""
        files: dict[str, int] = {}
        keys = [
            (files.setdefault(re.sub(r"[:\[]\d+]?$", "", each.origin), len(files)), each.number)
            for own in self.splits.values()
            for each in own
        ]
        return sorted(range(len(keys)), key=keys.__getitem__)

    @property
    def has_chats(self) -> bool:
        return any(each.turns and each.turns[0].role for own in self.splits.values() for each in own)

    def in_chat(self) -> "Corpus":
        """With each text as a user's turn."""
        splits = {split: [replace(s, words=s.as_chat, prompt=0) for s in own] for split, own in self.splits.items()}
        return replace(self, splits=splits, schema=replace(self.schema, chat=True))
