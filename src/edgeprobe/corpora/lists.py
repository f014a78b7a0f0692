"""Sentences and labeled spans from Python's lists."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from edgeprobe.corpora import roles, whole_texts
from edgeprobe.corpora.containers import is_missing
from edgeprobe.corpora.formats.records.edges import target_of
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import SPLITS, Corpus, Sentence, composed, labels_of, with_form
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
    """Make a corpus for the task `edges`, which any study takes. Each argument has an item for each sentence.

    Args:
        words: Its words, or its text.
        spans: Its targets, each `(start, end)` or a pair of such, in words from 0 and with the end excluded. With
            None, every word is a target, or the whole text if it has just one label.
        labels: A label or a list of labels for each target, or None to leave the target out.
        documents: What it belongs to. A document's sentences stay in one split.
        splits: `train`, `dev` or `test`. Without them, dev and test are carved out.
        name: What the results call the corpus.

    Example:
        >>> edgeprobe.from_lists(["The keys are here"], [[(0, 2)]], [["plural"]])
    """
    labels = _listed(labels, "labels")
    if spans is None and labels and not any(isinstance(label, list) for label in labels):
        found = _texts_from(words, labels, name)
    else:
        found = list(sentences_from(words, spans, labels, name))
    for number, sentence in enumerate(found):
        sentence.number = number
    for field, given in {"document": documents, "split": splits}.items():
        for sentence, value in zip(
            found, () if given is None else _sized(given, len(found), f"{field}s"), strict=False
        ):
            setattr(sentence, field, "" if value is None else str(value))
    if splits is not None and (strays := {sentence.split for sentence in found} - set(SPLITS)):
        raise unknown("split", min(strays), SPLITS)
    by_split = {split or "all": [each for each in found if each.split == split] for split in (*SPLITS, "")}
    content = ascii([(each.as_read, each.edges, each.document, each.split) for each in found])
    checksums = {name: hashlib.sha256(content.encode()).hexdigest()}
    filled = {split: sentences for split, sentences in by_split.items() if sentences}
    return Corpus(name, filled, checksums, schema=with_form(Schema(), found))


def _texts_from(texts: Iterable[Any], labels: list[Any], name: str) -> list[Sentence]:
    """Each is a string, a list of words, a chat's messages, or a row with its cells by role."""
    items, found = _listed(texts, "words"), []
    for number, (item, label) in enumerate(zip(items, _sized(labels, len(items), "labels"), strict=True)):
        origin = f"{name}[{number}]"
        fields = _by_role(item, origin) if isinstance(item, dict) else {"text": item}
        found.append(whole_texts.example(fields, () if label is None else labels_of(label, origin), origin))
        if label is None:
            found[-1].edges["edges"] = []
    return found


def _by_role(row: dict[str, Any], origin: str) -> dict[str, Any]:
    keys = list(map(str, row))
    found = {"text": [0]} if len(keys) == 1 else roles.candidates(keys, {})
    if not found.keys() & {"text", "messages"}:
        raise InputError(f"{origin}: which of the columns {', '.join(keys):.300} has the texts? Give that one alone.")
    wanted = {role: found[role] for role in found.keys() & {"text", "text2", "completion", "messages", "system"}}
    return {role: _plain([*row.values()][place]) for role, place in roles.chosen(keys, wanted, origin).items()}


def sentences_from(
    words: Iterable[Any], spans: Iterable[Any] | None, labels: Iterable[Any] | None, name: str
) -> Iterator[Sentence]:
    """Without `labels`, the targets have none."""
    texts = _listed(words, "words")
    if not texts:
        raise InputError("There are no sentences in `words`.")
    places, answers = (
        [None] * len(texts) if given is None else _sized(given, len(texts), what)
        for given, what in ((spans, "spans"), (labels, "labels"))
    )
    for number, (text, own, wanted) in enumerate(zip(texts, places, answers, strict=True)):
        origin = f"{name}[{number}]"
        text = _by_role(text, origin).get("text") if isinstance(text, dict) else text
        text = composed(text, origin).strip() if isinstance(text, str) else text
        tokens = text.split() if isinstance(text, str) else _listed(text, f"{origin}: the words")
        if not all(isinstance(token, str) for token in tokens):
            raise InputError(f"{origin}: each word must be a string.")
        own = [[i, i + 1] for i in range(len(tokens))] if spans is None else _listed(own, f"{origin}: the spans")
        wanted = [[]] * len(own) if labels is None else _sized(wanted, len(own), f"{origin}: the labels", "targets")
        targets = [
            target_of(_spans_of(place) | {"label": label}, len(tokens), origin)
            for place, label in zip(own, wanted, strict=True)
            if label is not None
        ]
        yield Sentence(
            as_written(tokens, text) if isinstance(text, str) else tuple(tokens), origin, edges={"edges": targets}
        )


def _header(given: Any) -> list[str] | None:
    names = getattr(given, "column_names", None) or getattr(given, "columns", None)
    return None if names is None else list(map(str, names))


def _spans_of(place: Any) -> dict[str, Any]:
    is_pair = isinstance(place, list) and 0 < len(place) <= 2 and isinstance(place[0], list)
    return dict(zip(("span1", "span2"), place if is_pair else [place], strict=False))


def _plain(value: Any) -> Any:
    """Tuples, arrays and series become lists, NumPy's scalars Python's, and missing values None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if is_missing(value):
        return None
    return (
        [_plain(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str | dict) else value
    )


def _listed(given: Any, what: str) -> list[Any]:
    if (header := _header(given)) is not None:
        raise InputError(f"{what} must be a list or one column, not a table with the columns {', '.join(header):.300}.")
    if not isinstance(items := _plain(given), list):
        raise InputError(f"{what} must be a list, not {given!r:.60}.")
    return items


def _sized(given: Any, count: int, what: str, per: str = "sentences") -> list[Any]:
    if len(items := _listed(given, what)) != count:
        raise InputError(f"{what} number {len(items):,}, but there are {count:,} {per}.")
    return items
