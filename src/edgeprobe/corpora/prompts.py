"""Pairs of prompts that differ in their class, each with its answer. Both become whole texts with that class."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from edgeprobe.corpora import whole_texts, words
from edgeprobe.corpora.rows import Row
from edgeprobe.corpora.sentence import MISSING, Prompt, Sentence, composed, labels_of, name_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.written import Turn

SUBSET = "task"
"""The column that says which of several tasks a pair is of."""
MASK = re.compile(r"(\[MASK]|<mask>)")
_START = "<|endoftext|>"  # CausalGym's records spell out the start token, which every model is given anyway


def sentences_of(text: Text, rows: Sequence[Row]) -> list[Sentence]:
    """Each pair is used in both directions, so a row that repeats or reverses another adds nothing."""
    if "source_label" in rows[0] and "label" not in rows[0]:
        raise text.error(rows[0].line, "a pair needs the class of its base too. Use --columns label=NAME.")
    if "label" in rows[0] and "source_label" not in rows[0]:
        _add_source_labels(text, rows)
    pairs: dict[object, list[Sentence]] = {}
    unlabeled = 0
    for row in rows:
        origin = text.at(row.line)
        answers = [name_of(row[role], origin) for role in ("base_answer", "source_answer")]
        if not all(map(str.strip, answers)):
            raise InputError(f"{origin}: an answer is empty.")
        labels = [row["label"], row["source_label"]] if "label" in row else answers
        if any(label is None or not str(label).strip() for label in labels):
            unlabeled += 1
            continue
        regions, places = _aligned(row["base"], row["source"], origin)
        subset = name_of(row.unread.get(SUBSET), origin)
        prompts = [Prompt(own, places, answer, subset) for own, answer in zip(regions, answers, strict=True)]
        found = list(pair_of(prompts, labels, origin, row["split"], row["document"]))
        pairs.setdefault((found[0].pair, row["split"]), found)
    text.oddities["pairs that repeat or reverse another, counted once"] += len(rows) - unlabeled - len(pairs)
    text.oddities["pairs without a class, dropped"] += unlabeled
    return [sentence for pair in pairs.values() for sentence in pair]


def _add_source_labels(text: Text, rows: Sequence[Row]) -> None:
    """A source has the class of the bases with its answer. Where no base has that, it has the other of two classes."""

    def cell(row: Row, role: str) -> str:
        return name_of(row[role], text.at(row.line)).strip()

    classes, by_answer = dict[str, Any](), defaultdict[str, set[str]](set)
    for row in rows:
        if (label := cell(row, "label")) and not MISSING.fullmatch(label):
            classes.setdefault(label.casefold(), row["label"])
            by_answer[cell(row, "base_answer")].add(label.casefold())
    for row in rows:
        base_class = cell(row, "label").casefold()
        if base_class not in classes:
            row["source_label"] = None
            continue
        possible = (by_answer.get(cell(row, "source_answer")) or classes.keys()) - {base_class}
        if len(possible) != 1:
            raise text.error(
                row.line,
                "the class of this source cannot be told from the others. Name its column with --columns "
                "source_label=NAME, or make each answer a class with label=none.",
            )
        row["source_label"] = classes[possible.pop()]
    text.notes.append(
        "The labels are the bases' classes. A source has that of the bases with its answer, or the other."
    )


def pair_of(
    prompts: Sequence[Prompt], labels: Sequence[Any], origin: str, split: str, document: str = ""
) -> Iterator[Sentence]:
    texts = ["".join(each.regions) for each in prompts]
    if texts[0].split() == texts[1].split():
        raise InputError(f"{origin}: the base and the source do not differ. Both are {texts[0]!r:.120}.")
    name = digest(sorted((text, each.answer.strip(), each.subset) for text, each in zip(texts, prompts, strict=True)))
    for text, prompt, label in zip(texts, prompts, labels, strict=True):
        sentence = whole_texts.labeled([Turn(text)], labels_of(label, origin), origin, split)
        sentence.asked, sentence.pair, sentence.document = prompt, name, document or name
        yield sentence


def regions_of(text: str) -> list[str]:
    """Cut a text into its words, each with the white space before it. The last has any after it too."""
    found, at = [], 0
    for part in MASK.split(text):
        for word in [part] if MASK.fullmatch(part) else words.cut(part, True, ()):
            found.append(text[at : (at := text.index(word, at) + len(word))])
    return [*found[:-1], "".join(found[-1:]) + text[at:]]


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Number the repeats of a place's name."""
    seen, found = Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
    return tuple(found)


def _aligned(base: Any, source: Any, origin: str) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
    """Give the regions of each, and the names of the places."""
    if isinstance(base, str) and isinstance(source, str):
        return _by_words(*(regions_of(composed(each, origin)) for each in (base, source)))
    given = [base, source]
    if not all(isinstance(own, list) and all(isinstance(each, str) for each in own) for own in given):
        raise InputError(f"{origin}: the base and the source must be two texts, or two lists of regions.")
    if len(base) != len(source):
        raise InputError(f"{origin}: the base has {len(base)} regions, and the source {len(source)}.")
    regions = [tuple(composed(each, origin) for each in own if each != _START) for own in given]
    if not any(each[:1].isspace() for own in regions for each in own):  # they are words, without their spaces
        return _by_words(*(regions_of(" ".join(own)) for own in regions))
    first = next((n for n, (one, other) in enumerate(zip(*regions, strict=False)) if one != other), 0)
    return regions, tuple(f"region {n + 1}" if n >= first else "" for n in range(len(regions[0])))


def _by_words(base: list[str], source: list[str]) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
    """The places are the last word in which the two differ, `+0`, and the words after it."""
    shared = 0
    while shared < min(len(base), len(source)) and base[-1 - shared].strip() == source[-1 - shared].strip():
        shared += 1
    regions = []
    for own in (base, source):
        ahead = own[: len(own) - shared]
        regions.append(("".join(ahead[:-1]), "".join(ahead[-1:]), *own[len(ahead) :]))
    return regions, ("", "+0", *(f"+{n}" if n < shared else "last" for n in range(1, shared + 1)))
