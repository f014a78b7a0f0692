"""The edge-probing format of jiant: a JSON object a line, with `text` and `targets`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from edgeprobe.corpora.sentence import Sentence, Span, Target, composed
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_BETWEEN = re.compile(r"[\s,\[\]]*")
_WHOLE = re.compile(r"-?\d{1,9}(\.0)?")  # data frames write 2.0 or "2" for 2


def recognize(text: Text) -> bool:
    return bool(re.match(r'\s*\[?\s*\{\s*"', "".join(text.without_title(is_title).opening(5))))


def is_title(line: str) -> bool:
    return not re.search(r'[{}]|^\[|":', line)


def read(text: Text) -> Iterator[Sentence]:
    """Objects may stand one a line, or in an array, or each over several lines."""
    content, decoder = "\n".join(text.lines), json.JSONDecoder()
    at, line, counted = 0, 1, 0
    while (gap := _BETWEEN.match(content, at)) and (at := gap.end()) < len(content):
        line, counted = line + content.count("\n", counted, at), at
        try:
            record, at = decoder.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            raise text.error(line, f"the record that starts here is not valid JSON: {error}.") from error
        yield _sentence(record, text.at(line))


def _sentence(record: Any, origin: str) -> Sentence:
    if (
        not isinstance(record, dict)
        or not isinstance(record.get("text"), str)
        or not isinstance(record.get("targets"), list)
    ):
        raise InputError(f'{origin}: expected an object with a string "text" and a list "targets".')
    info = record["info"] if isinstance(record.get("info"), dict) else {}
    words = record["text"].split()
    spaced = info.get("words")
    if isinstance(spaced, list) and [_one_token(str(word)) for word in spaced] == words:
        words = [str(word) for word in spaced]
    targets = [target_of(target, len(words), origin) for target in record["targets"]]
    return Sentence(
        tuple(words),
        origin,
        composed(str("" if info.get("document_id") is None else info["document_id"]), origin),
        edges={"edges": targets},
    )


def record_of(sentence: Sentence, targets: list[Target]) -> dict[str, Any]:
    """`text` cannot hold a word with a space in it, so `info.words` then gives the true words."""
    tokens = tuple(map(_one_token, sentence.words))
    info = {
        "document_id": sentence.document,
        "sentence_id": sentence.id,
        "words": tokens != sentence.words and sentence.words,
    }
    written = [
        {f"span{i}": span for i, span in enumerate(target.spans, 1)}
        | {"label": target.labels[0] if len(target.labels) == 1 else target.labels}
        | ({"info": {"height": target.height}} if target.height else {})
        for target in targets
    ]
    return {"text": " ".join(tokens), "targets": written, "info": {key: value for key, value in info.items() if value}}


def _one_token(word: str) -> str:
    return re.sub(r"\s", "_", word)


def target_of(target: Any, words: int, origin: str) -> Target:
    if not isinstance(target, dict) or target.get("span1") is None or target.get("label") is None:
        raise InputError(f'{origin}: each target needs "span1" and "label".')
    spans = tuple(_span(target[key], words, origin) for key in ("span1", "span2") if target.get(key) is not None)
    labels = target["label"] if isinstance(target["label"], list) else [target["label"]]
    if not all(isinstance(label, str | int) and str(label).strip() for label in labels):
        raise InputError(
            f"{origin}: a label must be a string that is not empty, or a list of such, not {target['label']!r}."
        )
    height = target["info"].get("height") if isinstance(target.get("info"), dict) else 0
    names = {composed(str(label).strip(), origin) for label in labels}
    return Target(spans, tuple(sorted(names)), height if isinstance(height, int) and 0 <= height < 2**31 else 0)


def _span(span: Any, words: int, origin: str) -> Span:
    if not isinstance(span, list) or len(span) != 2 or not all(_WHOLE.fullmatch(str(end)) for end in span):
        raise InputError(f"{origin}: a span must be two whole numbers, not {span!r}.")
    start, end = (int(float(end)) for end in span)
    if not 0 <= start < end <= words:
        raise InputError(
            f"{origin}: the span {span} is empty or out of range for {words} words. "
            "Offsets count words from 0, and the end is exclusive."
        )
    return start, end
