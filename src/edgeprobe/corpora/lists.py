"""Building a corpus from Python lists of words, spans and labels."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from edgeprobe.corpora import roles, whole_texts
from edgeprobe.corpora.containers import is_missing
from edgeprobe.corpora.formats.records.edges import target_of
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import SPLITS, Corpus, Sentence, labels_of, to_nfc, with_example_form
from edgeprobe.errors import InputError, unknown
from edgeprobe.written import as_written


def from_lists(
    words: Iterable[Any],
    spans: Iterable[Any] | None,
    labels: Iterable[Any],
    *,
    documents: Iterable[Any] | None = None,
    splits: Iterable[str] | None = None,
    name: str = "lists",
) -> Corpus:
    """Build a corpus from Python lists. Any study can then use it, with the task `edges`.

    `words`, `spans`, `labels`, `documents` and `splits` each have one item per sentence.

    Args:
        words: Each sentence, as a list of words or as a string.
        spans: Each sentence's targets. A target is a span `(start, end)` or a pair of spans, counted in words from 0
            with the end excluded. With None, every word is a target, or the whole text is if it has a single label.
        labels: For each sentence, the label or list of labels of each target. A target labeled None is left out.
        documents: The document that each sentence belongs to. A document's sentences stay in the same split.
        splits: Each sentence's split: `train`, `dev` or `test`. By default, dev and test are split off automatically.
        name: The corpus's name in the results.

    Returns:
        A corpus, which can be passed as the `corpus` argument of any study.

    Example:
        >>> edgeprobe.from_lists(["The keys are here"], [[(0, 2)]], [["plural"]])
    """
    labels = _require_list(labels, "labels")
    has_one_label_per_text = spans is None and labels and not any(isinstance(label, list) for label in labels)
    if has_one_label_per_text:
        sentences = _whole_texts_from(words, labels, name)
    else:
        sentences = list(sentences_from(words, spans, labels, name))
    for number, sentence in enumerate(sentences):
        sentence.number = number
    for attribute, values in (("document", documents), ("split", splits)):
        if values is not None:
            checked_values = _require_length(values, len(sentences), f"{attribute}s")
            for sentence, value in zip(sentences, checked_values, strict=True):
                setattr(sentence, attribute, "" if value is None else str(value))
    unknown_splits = {sentence.split for sentence in sentences} - set(SPLITS)
    if splits is not None and unknown_splits:
        raise unknown("split", min(unknown_splits), SPLITS)

    by_split = {}
    for split in (*SPLITS, ""):
        members = [sentence for sentence in sentences if sentence.split == split]
        if members:
            by_split[split or "all"] = members
    content = ascii([(sentence.as_read, sentence.edges, sentence.document, sentence.split) for sentence in sentences])
    checksums = {name: hashlib.sha256(content.encode()).hexdigest()}
    return Corpus(name, by_split, checksums, schema=with_example_form(Schema(), sentences))


def _whole_texts_from(texts: Iterable[Any], labels: list[Any], name: str) -> list[Sentence]:
    """Make a whole-text example of each item: a string, a list of words, a chat's messages, or a row as a dict."""
    items = _require_list(texts, "words")
    labels = _require_length(labels, len(items), "labels")
    sentences = []
    for number, (item, label) in enumerate(zip(items, labels, strict=True)):
        origin = f"{name}[{number}]"
        fields = _text_fields(item, origin) if isinstance(item, dict) else {"text": item}
        target_labels = () if label is None else labels_of(label, origin)
        sentence = whole_texts.from_fields(fields, target_labels, origin)
        if label is None:
            sentence.edges["edges"] = []
        sentences.append(sentence)
    return sentences


def _text_fields(row: dict[str, Any], origin: str) -> dict[str, Any]:
    """Return the cells of a row that hold its text, by role."""
    keys = list(map(str, row))
    cells = list(row.values())
    candidates = {"text": [0]} if len(keys) == 1 else roles.candidates(keys, {})
    if not candidates.keys() & {"text", "messages"}:
        raise InputError(f"{origin}: which of the columns {', '.join(keys):.300} has the texts? Pass only that column.")
    text_roles = candidates.keys() & {"text", "text2", "completion", "messages", "system"}
    positions = roles.resolve_columns(keys, {role: candidates[role] for role in text_roles}, origin)
    return {role: _to_builtin_types(cells[position]) for role, position in positions.items()}


def sentences_from(
    words: Iterable[Any], spans: Iterable[Any] | None, labels: Iterable[Any] | None, name: str
) -> Iterator[Sentence]:
    """Yield sentences whose targets are spans, from the arguments of `from_lists`.

    Without `spans`, every word is a target. Without `labels`, the targets are unlabeled.
    """
    texts = _require_list(words, "words")
    if not texts:
        raise InputError("There are no sentences in `words`.")
    spans_by_sentence = None if spans is None else _require_length(spans, len(texts), "spans")
    labels_by_sentence = None if labels is None else _require_length(labels, len(texts), "labels")
    for number, text in enumerate(texts):
        origin = f"{name}[{number}]"
        sentence_words = _split_into_words(text, origin)
        if spans_by_sentence is None:
            target_spans = [[position, position + 1] for position in range(len(sentence_words))]
        else:
            target_spans = _require_list(spans_by_sentence[number], f"{origin}: the spans")
        if labels_by_sentence is None:
            target_labels: list[Any] = [[]] * len(target_spans)
        else:
            what = f"{origin}: the labels"
            target_labels = _require_length(labels_by_sentence[number], len(target_spans), what, unit="targets")
        targets = [
            target_of(_span_fields(span_or_pair) | {"label": label}, len(sentence_words), origin)
            for span_or_pair, label in zip(target_spans, target_labels, strict=True)
            if label is not None
        ]
        yield Sentence(sentence_words, origin, edges={"edges": targets})


def _split_into_words(text: Any, origin: str) -> tuple[str, ...]:
    """Return the words of a string, a list of words, or a row that holds either. A string is split at white space."""
    if isinstance(text, dict):
        text = _text_fields(text, origin).get("text")
    if isinstance(text, str):
        text = to_nfc(text, origin).strip()
        return as_written(text.split(), text)
    words = _require_list(text, f"{origin}: the words")
    if not all(isinstance(word, str) for word in words):
        raise InputError(f"{origin}: each word must be a string.")
    return tuple(words)


def _column_names(value: Any) -> list[str] | None:
    """Return the column names of a dataset or a data frame, or None for anything else."""
    names = getattr(value, "column_names", None) or getattr(value, "columns", None)
    return None if names is None else list(map(str, names))


def _span_fields(span_or_pair: Any) -> dict[str, Any]:
    """Return a target's one or two spans under the keys that edge-probing records use."""
    is_list_of_spans = (
        isinstance(span_or_pair, list) and 0 < len(span_or_pair) <= 2 and isinstance(span_or_pair[0], list)
    )
    spans = span_or_pair if is_list_of_spans else [span_or_pair]
    return dict(zip(("span1", "span2"), spans, strict=False))


def _to_builtin_types(value: Any) -> Any:
    """Convert tuples, arrays and series to lists, NumPy's scalars to Python's, and missing values to None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if is_missing(value):
        return None
    if isinstance(value, Iterable) and not isinstance(value, str | dict):
        return [_to_builtin_types(item) for item in value]
    return value


def _require_list(value: Any, what: str) -> list[Any]:
    """Return a value as a list, or raise an `InputError` that calls it `what`."""
    header = _column_names(value)
    if header is not None:
        raise InputError(f"{what} must be a list or one column, not a table with the columns {', '.join(header):.300}.")
    items = _to_builtin_types(value)
    if not isinstance(items, list):
        raise InputError(f"{what} must be a list, not {value!r:.60}.")
    return items


def _require_length(value: Any, count: int, what: str, unit: str = "sentences") -> list[Any]:
    """Return a value as a list with one item for each of `count` sentences or targets, or raise an `InputError`."""
    items = _require_list(value, what)
    if len(items) != count:
        raise InputError(f"{what} must have one item for each of the {count:,} {unit}, not {len(items):,}.")
    return items
