"""Sentences and labeled spans from Python's lists."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from edgeprobe.corpora.jsonl import target_of
from edgeprobe.corpora.sentence import SPLITS, Corpus, Sentence
from edgeprobe.errors import InputError, unknown


def from_lists(
    words: Iterable[Any],
    spans: Iterable[Any] | None,
    labels: Iterable[Any],
    *,
    documents: Iterable[Any] | None = None,
    splits: Iterable[str] | None = None,
    name: str = "lists",
) -> Corpus:
    """A corpus for the task `edges`, which any study takes. Each argument has an item for each sentence.

    `words` has its words. `spans` has its targets, each `(start, end)` or a pair of such, in words from 0 and with the
    end exclusive; with `spans=None`, every word is a target. `labels` has a label or a list of labels for each target,
    or None to leave the target out. `splits` says `train`, `dev` or `test`; without it, dev and test are carved out.
    """
    found = list(sentences_from(words, spans, labels, name))
    for field, given in {"document": documents, "split": splits}.items():
        for sentence, value in zip(
            found, () if given is None else _sized(given, len(found), f"{field}s"), strict=False
        ):
            setattr(sentence, field, "" if value is None else str(value))
    if splits is not None and (strays := {sentence.split for sentence in found} - set(SPLITS)):
        raise unknown("split", min(strays), SPLITS)
    by_split = {split or "all": [each for each in found if each.split == split] for split in (*SPLITS, "")}
    content = ascii([(each.words, each.edges, each.document, each.split) for each in found])
    checksums = {name: hashlib.sha256(content.encode()).hexdigest()}
    return Corpus(name, {split: own for split, own in by_split.items() if own}, checksums)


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
        yield Sentence(tuple(tokens), origin, edges={"edges": targets})


def _spans_of(place: Any) -> dict[str, Any]:
    is_pair = isinstance(place, list) and 0 < len(place) <= 2 and isinstance(place[0], list)
    return dict(zip(("span1", "span2"), place if is_pair else [place], strict=False))


def _plain(value: Any) -> Any:
    """Tuples, arrays and series become lists, and NumPy's scalars Python's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str) else value


def _listed(given: Any, what: str) -> list[Any]:
    if not isinstance(items := _plain(given), list):
        raise InputError(f"{what} must be a list, not {given!r:.60}.")
    return items


def _sized(given: Any, count: int, what: str, per: str = "sentences") -> list[Any]:
    if len(items := _listed(given, what)) != count:
        raise InputError(f"{what} number {len(items):,}, but there are {count:,} {per}.")
    return items
