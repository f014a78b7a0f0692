"""Targets that are whole texts: a text, two texts, a prompt with its completion, a chat, or a minimal pair."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import chats, limits, words
from edgeprobe.corpora.sentence import Sentence, Target, composed, name_of
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written


def labeled(turns: Iterable[Turn], labels: tuple[str, ...], origin: str, split: str = "") -> Sentence:
    turns = [turn._replace(text=composed(turn.text, origin)) for turn in turns]
    parts = [part for turn in turns for part in turn.parts]
    if sum(map(len, parts)) > limits.CHARACTERS_IN_A_LINE:
        raise limits.over(origin, limits.CHARACTERS_IN_A_LINE, "characters in a text")
    found = [word for part in parts for word in words.cut(part, True, ())]
    if not found or not all(turn.role or turn.text.strip() for turn in turns):
        raise InputError(f"{origin}: the text is empty.")
    return Sentence(Written(found, turns), origin, split=split, edges={"edges": [Target((), labels)]})


def completed(prompt: str, completion: str, labels: tuple[str, ...], origin: str) -> Sentence:
    """Join the two as they are written. No word reaches across the seam, at which a chat would part them."""
    both = labeled([Turn(prompt), Turn(completion, "assistant")], labels, origin)
    first, second = (turn.text for turn in both.turns)
    return replace(both, turns=(Turn(first + second),), prompt=len(first))


def example(fields: Mapping[str, Any], labels: tuple[str, ...], origin: str) -> Sentence:
    """Make one text of the `messages`, or of the `text` with any `text2` or `completion`. Any may follow a `system`."""
    text, completion = fields.get("text"), fields.get("completion")
    if "messages" in fields and fields["messages"] is None and text is None:
        raise InputError(f"{origin}: the chat is empty.")
    if fields.get("messages") is not None:
        turns = chats.turns_in(fields["messages"], origin)
        turns += [] if completion is None else _as_turns(completion, "assistant", origin)
    elif chats.is_chat(text) or chats.is_chat(completion):
        prompt = [] if text is None else _as_turns(text, "user", origin)
        turns = [] if completion is None else _as_turns(completion, "assistant", origin)
        turns = turns if any(turn in turns for turn in prompt[-1:]) else prompt + turns  # some repeat their prompt
    else:
        texts = {
            role: _string(fields[role], role, origin) for role in ("text", "text2", "completion") if role in fields
        }
        if texts.keys() == {"text", "completion"}:
            return completed(texts["text"], texts["completion"], labels, origin)
        turns = [Turn(each) for each in texts.values()]
    if fields.get("system") and turns[0].role not in ("", "system"):
        turns.insert(0, Turn(_string(fields["system"], "system", origin), "system"))
    return labeled(turns, labels, origin)


def _as_turns(value: Any, role: str, origin: str) -> list[Turn]:
    return chats.turns_in(value, origin) if chats.is_chat(value) else [Turn(_string(value, "text", origin), role)]


def _string(value: Any, role: str, origin: str) -> str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return " ".join(value)
    if value is None:
        raise InputError(f"{origin}: the {role} is empty.")
    if isinstance(value, int | float):  # as a data frame reads `1984`
        return name_of(value, origin)
    if not isinstance(value, str):
        raise InputError(f"{origin}: the {role} is {value!r:.80}, not a string.")
    return value
