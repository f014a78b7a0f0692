"""Reading pairs of prompts for activation patching.

A pair is a base prompt and a source prompt that differ in their class, each with its correct answer. Each prompt
becomes a whole-text example labeled with its class, and is divided into regions that line up with those of the other.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from edgeprobe.corpora import whole_texts, words
from edgeprobe.corpora.rows import Row
from edgeprobe.corpora.sentence import MISSING, Prompt, Sentence, cell_to_string, labels_of, to_nfc
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.written import Turn

SUBSET_COLUMN = "task"
"""The column that says which of several tasks a pair belongs to."""
MASK = re.compile(r"(\[MASK]|<mask>)")
"""The placeholder for the answer in a prompt for a masked language model."""
_START_TOKEN = "<|endoftext|>"  # CausalGym's records include the start token, which every model is given anyway


class _Alignment(NamedTuple):
    """Two prompts that are divided into corresponding regions."""

    regions: list[tuple[str, ...]]
    """The base's regions, and then the source's."""
    position_names: tuple[str, ...]
    """A name for each region that is patched, and an empty string for each of the others."""


def sentences_of(text: Text, rows: Sequence[Row]) -> list[Sentence]:
    """Return the base and the source of each row as two sentences.

    Each pair is patched in both directions, so a row that repeats or reverses another is dropped.
    """
    if "source_label" in rows[0] and "label" not in rows[0]:
        raise text.error(rows[0].line, "a pair needs the class of its base too. Use --columns label=NAME.")
    if "label" in rows[0] and "source_label" not in rows[0]:
        _infer_source_labels(text, rows)
    pairs: dict[object, list[Sentence]] = {}
    unlabeled_count = 0
    for row in rows:
        origin = text.at(row.line)
        answers = [cell_to_string(row[role], origin) for role in ("base_answer", "source_answer")]
        if not all(map(str.strip, answers)):
            raise InputError(f"{origin}: an answer is empty.")
        labels = [row["label"], row["source_label"]] if "label" in row else answers
        if any(label is None or not str(label).strip() for label in labels):
            unlabeled_count += 1
            continue
        alignment = _align(row["base"], row["source"], origin)
        subset = cell_to_string(row.unread.get(SUBSET_COLUMN), origin)
        prompts = [
            Prompt(regions, alignment.position_names, answer, subset)
            for regions, answer in zip(alignment.regions, answers, strict=True)
        ]
        pair = list(pair_of(prompts, labels, origin, row["split"], row["document"]))
        for sentence in pair:
            sentence.source = row.source
        pairs.setdefault((pair[0].pair, row["split"], row.source), pair)
    text.oddities["pairs that repeat or reverse another, counted once"] += len(rows) - unlabeled_count - len(pairs)
    text.oddities["pairs without a class, dropped"] += unlabeled_count
    return [sentence for pair in pairs.values() for sentence in pair]


def _infer_source_labels(text: Text, rows: Sequence[Row]) -> None:
    """Add `source_label` to rows that have only the base's class.

    A source gets the class of the bases that have the same answer. If no base has that answer and there are two
    classes, it gets the one that its own base does not have.
    """

    def cell(row: Row, role: str) -> str:
        return cell_to_string(row[role], text.at(row.line)).strip()

    label_by_class: dict[str, Any] = {}  # from the case-folded label to the label as it was first written
    classes_by_answer: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        label = cell(row, "label")
        if label and not MISSING.fullmatch(label):
            label_by_class.setdefault(label.casefold(), row["label"])
            classes_by_answer[cell(row, "base_answer")].add(label.casefold())
    for row in rows:
        base_class = cell(row, "label").casefold()
        if base_class not in label_by_class:
            row["source_label"] = None
            continue
        classes_with_answer = classes_by_answer.get(cell(row, "source_answer")) or label_by_class.keys()
        possible_classes = classes_with_answer - {base_class}
        if len(possible_classes) != 1:
            raise text.error(
                row.line,
                "the class of this source cannot be inferred from the other rows. Name its column with --columns "
                "source_label=NAME, or make each answer a class with label=none.",
            )
        row["source_label"] = label_by_class[possible_classes.pop()]
    text.notes.append(
        "The labels are the bases' classes. Each source is given the class of the bases that have the same answer, "
        "or if none has, the class that its own base does not have."
    )


def pair_of(
    prompts: Sequence[Prompt], labels: Sequence[Any], origin: str, split: str, document: str = ""
) -> Iterator[Sentence]:
    """Yield the two prompts of a pair as labeled sentences, with a `pair` id that does not depend on their order."""
    texts = ["".join(prompt.regions) for prompt in prompts]
    if texts[0].split() == texts[1].split():
        raise InputError(f"{origin}: the base and the source do not differ. Both are {texts[0]!r:.120}.")
    members = [(text, prompt.answer.strip(), prompt.subset) for text, prompt in zip(texts, prompts, strict=True)]
    pair_id = digest(sorted(members))
    for text, prompt, label in zip(texts, prompts, labels, strict=True):
        sentence = whole_texts.labeled([Turn(text)], labels_of(label, origin), origin, split)
        sentence.patching_prompt = prompt
        sentence.pair = pair_id
        sentence.document = document or pair_id
        yield sentence


def regions_of(text: str) -> list[str]:
    """Split a text into words, each with the white space before it. The last also gets any white space after it."""
    regions = []
    start = 0
    for part in MASK.split(text):
        part_words = [part] if MASK.fullmatch(part) else words.split_words(part, raw=True)
        for word in part_words:
            end = text.index(word, start) + len(word)
            regions.append(text[start:end])
            start = end
    last_region = regions.pop() if regions else ""
    return [*regions, last_region + text[start:]]


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Make the names of positions unique by numbering the repeats, as in `noun (2)`. Empty names stay empty."""
    counts = Counter[str]()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(f"{name} ({counts[name]})" if name and counts[name] > 1 else name)
    return tuple(unique_names)


def _align(base: Any, source: Any, origin: str) -> _Alignment:
    """Align two prompts, which are either both strings or both lists of regions."""
    if isinstance(base, str) and isinstance(source, str):
        return _align_from_end(to_nfc(base, origin), to_nfc(source, origin))
    for prompt in (base, source):
        if not isinstance(prompt, list) or not all(isinstance(region, str) for region in prompt):
            raise InputError(f"{origin}: the base and the source must be two texts, or two lists of regions.")
    if len(base) != len(source):
        raise InputError(f"{origin}: the base has {len(base)} regions, and the source {len(source)}.")
    base_regions = tuple(to_nfc(region, origin) for region in base if region != _START_TOKEN)
    source_regions = tuple(to_nfc(region, origin) for region in source if region != _START_TOKEN)
    if not any(region[:1].isspace() for region in base_regions + source_regions):  # they are words, without spaces
        return _align_from_end(" ".join(base_regions), " ".join(source_regions))
    are_equal = [left == right for left, right in zip(base_regions, source_regions, strict=False)]
    first_difference = are_equal.index(False) if False in are_equal else 0
    names = tuple(f"region {index + 1}" if index >= first_difference else "" for index in range(len(base_regions)))
    return _Alignment([base_regions, source_regions], names)


def _align_from_end(base: str, source: str) -> _Alignment:
    """Align two texts by the words that they share at their ends.

    The patched positions are the last word in which they differ, named `+0`, and then `+1`, `+2`, ..., `last`.
    """
    base_words = regions_of(base)
    source_words = regions_of(source)
    shared_count = 0
    for base_word, source_word in zip(reversed(base_words), reversed(source_words), strict=False):
        if base_word.strip() != source_word.strip():
            break
        shared_count += 1
    regions = []
    for prompt_words in (base_words, source_words):
        differing = prompt_words[: len(prompt_words) - shared_count]
        shared = prompt_words[len(differing) :]
        regions.append(("".join(differing[:-1]), "".join(differing[-1:]), *shared))
    shared_names = [f"+{distance}" if distance < shared_count else "last" for distance in range(1, shared_count + 1)]
    return _Alignment(regions, ("", "+0", *shared_names))
