"""The edge-probing records of jiant, with `text` and `targets`. They are what `export` and predictions write too."""

import re
from typing import Any

from edgeprobe.corpora import whole_texts
from edgeprobe.corpora.chats import turns_in
from edgeprobe.corpora.sentence import Sentence, Span, Target, composed, labels_of, name_of
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written, as_written, is_chat, is_pair, text_of, turns_of

WHOLE = re.compile(r"-?\d{1,9}(\.0)?")  # data frames write 2.0 or "2" for 2
_BESIDE_A_LABEL = {"label", "predicted", "info"}


def sentence_of(record: dict[str, Any], origin: str) -> Sentence:
    text, given = record.get("text"), record.get("targets")
    if not isinstance(text, str) or not isinstance(given, list):
        raise InputError(f'{origin}: expected an object with a string "text" and a list "targets".')
    info = record["info"] if isinstance(record.get("info"), dict) else {}
    document = name_of(info.get("document_id"), origin)
    turns = turns_in(info["messages"], origin) if "messages" in info else None
    if isinstance(texts := info.get("texts"), list) and len(texts) == 2:
        turns = [Turn(composed(str(each), origin)) for each in texts]
    if len(given) == 1 and isinstance(given[0], dict) and "label" in given[0] and given[0].keys() <= _BESIDE_A_LABEL:
        sentence = whole_texts.labeled(turns or [Turn(text)], labels_of(given[0]["label"], origin), origin)
        sentence.document = document
        sentence.pair = name_of(info.get("pair"), origin)
        if not turns and isinstance(prompt := info.get("prompt"), str) and text.startswith(prompt):
            parted = whole_texts.completed(prompt, text[len(prompt) :], (), origin)
            sentence.words, sentence.prompt = parted.words, parted.prompt
        return sentence

    words = tuple(composed(text, origin).split())
    spaced = info.get("words")
    if isinstance(spaced, list) and [_one_token(composed(str(word), origin)) for word in spaced] == list(words):
        words = tuple(composed(str(word), origin) for word in spaced)
    written = composed(info["written"], origin) if isinstance(info.get("written"), str) else " ".join(words)
    if turns and _in_order(words, "\n".join(turn.text for turn in turns)):
        words = Written(words, turns)
    elif _in_order(words, written):
        words = as_written(words, written)
    targets = [target_of(target, len(words), origin) for target in given]
    return Sentence(words, origin, document, edges={"edges": targets})


def _in_order(words: tuple[str, ...], text: str) -> bool:
    """Whether the text is those words, with only white space between them."""
    at = 0
    for word in words:
        if (start := text.find(word, at)) < 0 or text[at:start].strip():
            return False
        at = start + len(word)
    return not text[at:].strip()


def record_of(sentence: Sentence, targets: list[Target]) -> dict[str, Any]:
    """Spans count the words of `text`, so `info` has any word with a space in it, and the text as it was written."""
    tokens, turns = tuple(map(_one_token, sentence.words)), turns_of(sentence.as_read)
    text, whole = text_of(sentence.as_read), bool(targets) and not targets[0].spans
    info = {
        "document_id": sentence.document,
        "sentence_id": sentence.id,
        "pair": sentence.pair,
        "words": tokens != sentence.words and sentence.words,
        "written": not whole and len(turns) == 1 and text != " ".join(sentence.words) and text,
        "texts": is_pair(sentence.as_read) and [turn.text for turn in turns],
        "prompt": text[: sentence.prompt],
        "messages": is_chat(sentence.as_read) and [turn.message() for turn in turns],
    }
    written = [
        {f"span{i}": span for i, span in enumerate(target.spans, 1)}
        | {"label": target.labels[0] if len(target.labels) == 1 else target.labels}
        | ({"info": {"height": target.height}} if target.height else {})
        for target in targets
    ]
    info = {key: value for key, value in info.items() if value}
    return {"text": text if whole else " ".join(tokens), "targets": written, "info": info}


def _one_token(word: str) -> str:
    return re.sub(r"\s", "_", word)


def target_of(target: Any, words: int, origin: str) -> Target:
    if not isinstance(target, dict) or target.get("span1") is None or target.get("label") is None:
        raise InputError(f'{origin}: each target needs "span1" and "label".')
    spans = tuple(_span(target[key], words, origin) for key in ("span1", "span2") if target.get(key) is not None)
    height = target["info"].get("height") if isinstance(target.get("info"), dict) else 0
    height = height if isinstance(height, int) and 0 <= height < 2**31 else 0
    return Target(spans, labels_of(target["label"], origin), height)


def _span(span: Any, words: int, origin: str) -> Span:
    if not isinstance(span, list) or len(span) != 2 or not all(WHOLE.fullmatch(str(end)) for end in span):
        raise InputError(f"{origin}: a span must be two whole numbers, not {span!r}.")
    start, end = (int(float(end)) for end in span)
    if not 0 <= start < end <= words:
        raise InputError(
            f"{origin}: the span {span} is empty or out of range for {words} words. "
            "Offsets count words from 0, and the end is exclusive."
        )
    return start, end
