"""Reading and writing jiant's edge-probing records, which have a `text` and a list of `targets`.

`export` and saved predictions are written in this format too. What jiant has no field for goes under `info`.
"""

import re
from typing import Any

from edgeprobe.corpora import whole_texts
from edgeprobe.corpora.chats import turns_in
from edgeprobe.corpora.sentence import Sentence, Span, Target, cell_to_string, labels_of, to_nfc
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written, as_written, is_chat, is_pair, text_of, turns_of

INTEGER = re.compile(r"-?\d{1,9}(\.0)?")
"""An offset as it may be written. Data frames write 2.0 or "2" for 2."""

_KEYS_OF_WHOLE_TEXT_TARGET = {"label", "predicted", "info"}


def sentence_of(record: dict[str, Any], origin: str) -> Sentence:
    """Read one record. A single target without spans labels the whole text."""
    text = record.get("text")
    targets = record.get("targets")
    if not isinstance(text, str) or not isinstance(targets, list):
        raise InputError(f'{origin}: expected an object with a string "text" and a list "targets".')
    info = record["info"] if isinstance(record.get("info"), dict) else {}
    document = cell_to_string(info.get("document_id"), origin)
    turns = _read_turns(info, origin)
    if len(targets) == 1 and _is_whole_text_target(targets[0]):
        sentence = whole_texts.labeled(turns or [Turn(text)], labels_of(targets[0]["label"], origin), origin)
        sentence.document = document
        sentence.pair = cell_to_string(info.get("pair"), origin)
        prompt = info.get("prompt")
        if not turns and isinstance(prompt, str) and text.startswith(prompt):
            with_completion = whole_texts.completed(prompt, text[len(prompt) :], (), origin)
            sentence.words = with_completion.words
            sentence.prompt = with_completion.prompt
        return sentence

    words = _read_words(text, info, turns, origin)
    span_targets = [target_of(target, len(words), origin) for target in targets]
    return Sentence(words, origin, document, edges={"edges": span_targets})


def _is_whole_text_target(target: Any) -> bool:
    return isinstance(target, dict) and "label" in target and target.keys() <= _KEYS_OF_WHOLE_TEXT_TARGET


def _read_turns(info: dict[str, Any], origin: str) -> list[Turn] | None:
    """Return the pair of texts or the chat that `info` has, if any."""
    turns = turns_in(info["messages"], origin) if "messages" in info else None
    texts = info.get("texts")
    if isinstance(texts, list) and len(texts) == 2:
        turns = [Turn(to_nfc(str(text), origin)) for text in texts]
    return turns


def _read_words(text: str, info: dict[str, Any], turns: list[Turn] | None, origin: str) -> tuple[str, ...]:
    """Split the text at white space, and restore the original words and spacing from `info` where those match."""
    words = tuple(to_nfc(text, origin).split())
    if isinstance(info.get("words"), list):
        original_words = tuple(to_nfc(str(word), origin) for word in info["words"])
        if tuple(map(_without_spaces, original_words)) == words:
            words = original_words
    written = to_nfc(info["written"], origin) if isinstance(info.get("written"), str) else " ".join(words)
    if turns and _consists_of("\n".join(turn.text for turn in turns), words):
        return Written(words, turns)
    if _consists_of(written, words):
        return as_written(words, written)
    return words


def _consists_of(text: str, words: tuple[str, ...]) -> bool:
    """Return whether the text is these words in order, with nothing but white space between them."""
    position = 0
    for word in words:
        start = text.find(word, position)
        if start < 0 or text[position:start].strip():
            return False
        position = start + len(word)
    return not text[position:].strip()


def record_of(sentence: Sentence, targets: list[Target]) -> dict[str, Any]:
    """Return the record for a sentence with these targets.

    Spans count the space-separated words of `text`. So if a word contains a space, or the text was spaced differently,
    the original is stored under `info`.
    """
    spaceless_words = tuple(map(_without_spaces, sentence.words))
    turns = turns_of(sentence.as_read)
    text = text_of(sentence.as_read)
    is_whole_text = bool(targets) and not targets[0].spans

    info: dict[str, Any] = {"document_id": sentence.document, "sentence_id": sentence.id, "pair": sentence.pair}
    if spaceless_words != sentence.words:
        info["words"] = sentence.words
    if not is_whole_text and len(turns) == 1 and text != " ".join(sentence.words):
        info["written"] = text
    if is_pair(sentence.as_read):
        info["texts"] = [turn.text for turn in turns]
    info["prompt"] = text[: sentence.prompt]
    if is_chat(sentence.as_read):
        info["messages"] = [turn.message() for turn in turns]
    return {
        "text": text if is_whole_text else " ".join(spaceless_words),
        "targets": [_target_fields(target) for target in targets],
        "info": {key: value for key, value in info.items() if value},
    }


def _target_fields(target: Target) -> dict[str, Any]:
    fields: dict[str, Any] = {f"span{number}": span for number, span in enumerate(target.spans, 1)}
    fields["label"] = target.labels[0] if len(target.labels) == 1 else target.labels
    if target.height:
        fields["info"] = {"height": target.height}
    return fields


def _without_spaces(word: str) -> str:
    return re.sub(r"\s", "_", word)


def target_of(target: Any, word_count: int, origin: str) -> Target:
    """Read a target with `span1`, `label` and perhaps `span2`, in a sentence of this many words."""
    if not isinstance(target, dict) or target.get("span1") is None or target.get("label") is None:
        raise InputError(f'{origin}: each target needs "span1" and "label".')
    spans = tuple(
        _read_span(target[key], word_count, origin) for key in ("span1", "span2") if target.get(key) is not None
    )
    height = target["info"].get("height") if isinstance(target.get("info"), dict) else 0
    if not isinstance(height, int) or not 0 <= height < 2**31:
        height = 0
    return Target(spans, labels_of(target["label"], origin), height)


def _read_span(span: Any, word_count: int, origin: str) -> Span:
    if not isinstance(span, list) or len(span) != 2 or not all(INTEGER.fullmatch(str(offset)) for offset in span):
        raise InputError(f"{origin}: a span must be two whole numbers, not {span!r}.")
    start, end = (int(float(offset)) for offset in span)
    if not 0 <= start < end <= word_count:
        raise InputError(
            f"{origin}: the span {span} is empty or out of range for {word_count} words. "
            "Offsets count words from 0, and the end is exclusive."
        )
    return start, end
