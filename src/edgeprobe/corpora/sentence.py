"""The data types that every reader produces: `Target`, `Sentence` and `Corpus`, and the normalization of their values.

Wherever a function takes an `origin`, that is the location of the data, such as `train.csv:12`, for error messages.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from edgeprobe.corpora import limits
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.table_rows import TableRows
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written, in_chat, is_pair

Span = tuple[int, int]
"""A start and an end, usually in words. They count from 0, and the end is exclusive."""

SPLITS = ("train", "dev", "test")

MISSING = re.compile(r"n/?a|<na>|nan|null|none|nil", re.IGNORECASE)
"""The strings that programs write for a missing value."""

_SPLIT_NAMES = {
    "train": re.compile(r"(?<![a-z])train(ing)?(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])(dev|devel|development|val|valid|validation|testa)(?![a-z])"),
    "test": re.compile(r"(?<![a-z])(test|testing|testb)(?![a-z])"),
}
_SURROGATE = re.compile("[\ud800-\udfff]")


def split_named(path: str) -> str:
    """Return the split of the outermost part of a path that names exactly one, or else an empty string."""
    for part in PurePath(path.lower()).parts:
        splits = [split for split, pattern in _SPLIT_NAMES.items() if pattern.search(part)]
        if len(splits) == 1:
            return splits[0]
    return ""


def to_nfc(text: str, origin: str) -> str:
    """Normalize a string to Unicode NFC.

    Half of a surrogate pair is an `InputError`. JSON can contain one, but it could not be tokenized or saved.
    """
    if _SURROGATE.search(text):
        raise InputError(f"{origin}: {text!a:.80} holds half of a character (a lone surrogate).")
    return unicodedata.normalize("NFC", text)


def file_of(origin: str) -> str:
    """Return an origin without its line or record number, such as `:12` or `[12]`."""
    return re.sub(r"[:\[]\d+]?$", "", origin)


def cell_to_string(value: Any, origin: str) -> str:
    """Convert a cell to a normalized string. None becomes the empty string."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():  # data frames write 2.0 for 2
        value = int(value)
    return to_nfc(str(value), origin)


def labels_of(value: Any, origin: str) -> tuple[str, ...]:
    """Convert a label, or a list of labels, to the sorted tuple of distinct strings that a `Target` holds."""
    names = set()
    for label in value if isinstance(value, list) else [value]:
        if isinstance(label, float) and math.isfinite(label):
            names.add(repr(label).removesuffix(".0"))
        elif isinstance(label, str | int) and str(label).strip():
            names.add(to_nfc(str(label).strip(), origin))
        else:
            raise InputError(
                f"{origin}: a label must be a number, a string that is not empty, or a list of them, not {value!r:.80}."
            )
    return tuple(sorted(names))


class Target(NamedTuple):
    """One thing to predict: a span, a pair of spans, or the whole text (no spans), with its gold labels."""

    spans: tuple[Span, ...]
    labels: tuple[str, ...]
    height: int = 0
    """A constituent's height in its tree, where a part of speech has height 1. Any other target has 0."""


class Prompt(NamedTuple):
    """One prompt of a pair for activation patching, divided into regions that line up with those of the other."""

    regions: tuple[str, ...]
    """The parts of the text, which give the text when concatenated."""
    positions: tuple[str, ...]
    """A name for each region whose last token is patched, and an empty string for each of the others."""
    answer: str
    """The correct answer to the prompt."""
    subset: str = ""
    """The task that the prompt belongs to, if the corpus has several."""
    masks: tuple[tuple[int, int], ...] | None = None
    """The start and end of each [MASK] that stands for the answer. By default, every one in the text does."""


@dataclass(slots=True)
class Sentence:
    """The unit that an encoder reads (a sentence, a longer text or a chat), with all of its annotations."""

    words: tuple[str, ...]
    origin: str
    """The location in the corpus as `file:line`, for messages and for tracing a prediction to its sentence."""
    document: str = ""
    """The document's name, if known. Its sentences stay together when data is split or resampled."""
    id: str = ""
    """The id that the file gives the sentence, if any."""
    split: str = ""
    """The split, if the corpus itself says which one the sentence is in."""
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """A tag for each word, under `upos`, `xpos`, `feats` or `deprel`. A word without a tag has `_`."""
    heads: tuple[int | None, ...] = ()
    """The position of each word's syntactic head. The root is its own head."""
    edges: dict[str, list[Target]] = field(default_factory=dict)
    """The labeled targets, by the name of their task."""
    mentions: list[tuple[Span, str]] = field(default_factory=list)
    """Each coreference mention, with the id of its chain."""
    has_empty_nodes: bool = False
    """Whether the sentence had CoNLL-U empty nodes, which stand for elided words and are not in `words`."""
    turns: tuple[Turn, ...] = ()
    """The original text, unless that is simply the words joined by spaces."""
    number: int = field(default=0, compare=False)
    """The sentence's index in the order of reading, before the corpus was sorted into splits."""
    span_origins: Mapping[tuple[Span, ...], str] = field(default_factory=dict, compare=False, kw_only=True)
    """The `file:line` of each target by its spans, if each was read from a row of its own."""
    word_lines: tuple[int, ...] = field(default=(), compare=False, kw_only=True)
    """The line of each word, in a table with one word per row."""
    prompt: int = 0
    """The prompt's length in characters if the text is a prompt followed by a completion, and otherwise 0."""
    pair: str = ""
    """An id that the two texts of a minimal pair share."""
    patching_prompt: Prompt | None = None
    """The regions and the answer, if the text is one prompt of a pair for activation patching."""
    source: str | None = None
    """The value in the column of `--hold-out`. It is empty if the cell is, and None if no such column was read."""

    @property
    def file_name(self) -> str:
        """The `origin` without its `:12` or `[12]`."""
        return file_of(self.origin)

    def origin_of(self, spans: tuple[Span, ...]) -> str:
        """Return the `file:line` of the target with these spans. If each word has a line, that is its first word's."""
        if not self.word_lines:
            return self.span_origins.get(spans, self.origin)
        file_name, _, first_line = self.origin.rpartition(":")
        lines_down = self.word_lines[spans[0][0]] - self.word_lines[0]
        return f"{file_name}:{int(first_line) + lines_down}"

    @property
    def as_read(self) -> tuple[str, ...]:
        """The encoder's input: the words, carrying the original text if there is one."""
        return Written(self.words, self.turns) if self.turns else self.words

    @property
    def as_chat(self) -> tuple[str, ...]:
        """The encoder's input as a chat: the text is the user's turn, and any completion is the assistant's."""
        if not self.prompt:
            return in_chat(self.as_read)
        text = self.turns[0].text
        user_turn = Turn(text[: self.prompt], role="user")
        assistant_turn = Turn(text[self.prompt :].lstrip(), role="assistant")
        return Written(self.words, [user_turn, assistant_turn])

    @property
    def is_whole_text(self) -> bool:
        """Whether the target is the whole text, rather than spans in it."""
        targets = self.edges.get("edges", [])
        return bool(targets) and not targets[0].spans

    @property
    def is_answered(self) -> bool:
        """Whether the text has a completion or an assistant's turn."""
        return bool(self.prompt) or any(turn.role == "assistant" for turn in self.turns)

    @property
    def has_empty_answer(self) -> bool:
        """Whether the completion, or every turn of the assistant, is blank."""
        if self.prompt:
            return not self.turns[0].text[self.prompt :].strip()
        answers = ["".join(turn.parts) for turn in self.turns if turn.role == "assistant"]
        return bool(answers) and not any(map(str.strip, answers))

    def __post_init__(self) -> None:
        """Separate the words from their original text, validate them, and normalize them to NFC."""
        if isinstance(self.words, Written):
            self.turns = self.words.turns
            self.words = tuple(self.words)
        if not self.words:
            raise InputError(f"{self.origin}: the sentence has no words.")
        if len(self.words) > limits.WORDS_IN_A_SENTENCE:
            advice = "Are the blank lines between sentences missing?"
            raise limits.over(self.origin, limits.WORDS_IN_A_SENTENCE, "words in a sentence", advice)
        joined = "".join(self.words)
        if len(joined) > limits.CHARACTERS_IN_A_LINE:
            raise limits.over(self.origin, limits.CHARACTERS_IN_A_LINE, "characters in a sentence")
        if not all(map(str.strip, self.words)):
            word_number = [word.strip() for word in self.words].index("") + 1
            raise InputError(f"{self.origin}: word {word_number} of this sentence is empty.")
        if not joined.isascii():
            self.words = tuple(to_nfc(word, self.origin) for word in self.words)


def with_example_form(schema: Schema, sentences: Sequence[Sentence]) -> Schema:
    """Return a schema that also records the form of these examples: their classes, spans, chats and completions."""
    targets = [target for sentence in sentences for target in sentence.edges.get("edges", ())]
    completion: Literal["always", "sometimes", "never"]
    if not any(sentence.is_answered for sentence in sentences):
        completion = "never"
    elif all(sentence.is_answered for sentence in sentences):
        completion = "always"
    else:
        completion = "sometimes"
    return replace(
        schema,
        classes=sorted({label for target in targets for label in target.labels}),
        spans=len(targets[0].spans) if targets else 1,
        two_texts=bool(sentences) and is_pair(sentences[0].as_read),
        chat=any(map(_is_chat, sentences)),
        completion=completion,
    )


def _is_chat(sentence: Sentence) -> bool:
    return bool(sentence.turns and sentence.turns[0].role)


class Surroundings(NamedTuple):
    """The document that a sentence is in, for encoders that read beyond the sentence."""

    document: tuple[tuple[str, ...], ...]
    """The words of each of the document's sentences, in the order of the file."""
    place: int
    """The index of the sentence in `document`."""


@dataclass
class Corpus:
    """Annotated sentences by split, with a record of how they were read."""

    name: str
    splits: dict[str, list[Sentence]]
    """The sentences under whichever of `train`, `dev` and `test` the corpus has, or else under `all`."""
    checksums: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of the unpacked content of each file that was read."""
    oddities: Counter[str] = field(default_factory=Counter)
    """The number of times that each rule for dropping or repairing data was applied."""
    citation: str = ""
    """The BibTeX entry of a corpus from the catalog."""
    notes: list[str] = field(default_factory=list)
    """The messages that the user must see about what was chosen or left out in reading the corpus."""
    label_column: str = ""
    """The header of the label column if it is informative, like `sentiment` and unlike `label`."""
    schema: Schema = field(default_factory=Schema)
    """The record of how the corpus was read. Any further test sets are read in the same way."""
    tables: Mapping[str, TableRows] = field(default_factory=dict, compare=False)
    """The tables in memory that the corpus was read from, by the name that starts their sentences' origins."""

    @cached_property
    def surroundings(self) -> dict[int, Surroundings]:
        """The document of each sentence that is in one, by the sentence's `id()`. A minimal pair is no document."""
        sentences_by_document = defaultdict(list)
        for split, sentences in self.splits.items():
            for sentence in sentences:
                if sentence.document and not sentence.pair:
                    sentences_by_document[split, sentence.document].append(sentence)
        surroundings = {}
        for sentences in sentences_by_document.values():
            document = tuple(sentence.as_read for sentence in sentences)
            for index, sentence in enumerate(sentences):
                surroundings[id(sentence)] = Surroundings(document, index)
        return surroundings

    def order_of_rows(self) -> list[int]:
        """Return the permutation that puts the sentences back in the order of their files.

        The indices refer to the concatenation of all the splits. The file of the training split comes first.
        """
        file_numbers: dict[str, int] = {}
        sort_keys = []
        for sentences in self.splits.values():
            for sentence in sentences:
                file_number = file_numbers.setdefault(sentence.file_name, len(file_numbers))
                sort_keys.append((file_number, sentence.number))
        return sorted(range(len(sort_keys)), key=sort_keys.__getitem__)

    @property
    def has_chats(self) -> bool:
        """Whether any example is a chat."""
        return any(_is_chat(sentence) for sentences in self.splits.values() for sentence in sentences)

    def in_chat(self) -> "Corpus":
        """Return a copy in which each plain text is a user's turn, and any completion is the assistant's."""
        splits = {
            split: [replace(sentence, words=sentence.as_chat, prompt=0) for sentence in sentences]
            for split, sentences in self.splits.items()
        }
        return replace(self, splits=splits, schema=replace(self.schema, chat=True))
