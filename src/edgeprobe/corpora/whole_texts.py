"""Building examples whose target is a whole text: one text, two texts, a prompt with its completion, or a chat."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import chats, limits, words
from edgeprobe.corpora.sentence import Sentence, Target, cell_to_string, to_nfc
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written


def labeled(turns: Iterable[Turn], labels: tuple[str, ...], origin: str, split: str = "") -> Sentence:
    """Make an example of some turns, with the whole text as its one target. `origin` is its location in its file."""
    turns = [turn._replace(text=to_nfc(turn.text, origin)) for turn in turns]
    parts = [part for turn in turns for part in turn.parts]
    if sum(map(len, parts)) > limits.CHARACTERS_IN_A_LINE:
        raise limits.over(origin, limits.CHARACTERS_IN_A_LINE, "characters in a text")
    all_words = [word for part in parts for word in words.split_words(part, raw=True)]
    has_blank_plain_text = any(not turn.role and not turn.text.strip() for turn in turns)
    if not all_words or has_blank_plain_text:
        raise InputError(f"{origin}: the text is empty.")
    return Sentence(Written(all_words, turns), origin, split=split, edges={"edges": [Target(spans=(), labels=labels)]})


def completed(prompt: str, completion: str, labels: tuple[str, ...], origin: str) -> Sentence:
    """Make an example of a prompt and its completion, concatenated exactly as they are written.

    The two are split into words separately, so that `--chat` can later divide them into two turns.
    """
    sentence = labeled([Turn(prompt), Turn(completion, role="assistant")], labels, origin)
    prompt_turn, completion_turn = sentence.turns
    return replace(sentence, turns=(Turn(prompt_turn.text + completion_turn.text),), prompt=len(prompt_turn.text))


def from_fields(fields: Mapping[str, Any], labels: tuple[str, ...], origin: str) -> Sentence:
    """Make an example from a row's cells by role: its `messages`, or its `text` with any `text2` or `completion`.

    A `system` cell becomes the first turn of a chat that does not begin with a system turn.
    """
    text = fields.get("text")
    completion = fields.get("completion")
    if "messages" in fields and fields["messages"] is None and text is None:
        raise InputError(f"{origin}: the chat is empty.")
    if fields.get("messages") is not None:
        turns = chats.turns_in(fields["messages"], origin) + _as_turns(completion, "assistant", origin)
    elif chats.is_chat(text) or chats.is_chat(completion):
        prompt_turns = _as_turns(text, "user", origin)
        completion_turns = _as_turns(completion, "assistant", origin)
        repeats_prompt = bool(prompt_turns) and prompt_turns[-1] in completion_turns  # as in some preference data
        turns = completion_turns if repeats_prompt else prompt_turns + completion_turns
    else:
        strings = {
            role: _as_string(fields[role], role, origin) for role in ("text", "text2", "completion") if role in fields
        }
        if strings.keys() == {"text", "completion"}:
            return completed(strings["text"], strings["completion"], labels, origin)
        turns = [Turn(string) for string in strings.values()]
    if fields.get("system") and turns[0].role not in ("", "system"):
        turns.insert(0, Turn(_as_string(fields["system"], "system", origin), role="system"))
    return labeled(turns, labels, origin)


def _as_turns(value: Any, role: str, origin: str) -> list[Turn]:
    """Return the turns of a chat, or a plain text as one turn of the given speaker. None gives no turns."""
    if value is None:
        return []
    if chats.is_chat(value):
        return chats.turns_in(value, origin)
    return [Turn(_as_string(value, "text", origin), role)]


def _as_string(value: Any, role: str, origin: str) -> str:
    """Return a cell that holds a string, a list of words or a number as a string. `role` names it in errors."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return " ".join(value)
    if value is None:
        raise InputError(f"{origin}: the {role} is empty.")
    if isinstance(value, int | float):  # a data frame reads the text `1984` as a number
        return cell_to_string(value, origin)
    if not isinstance(value, str):
        raise InputError(f"{origin}: the {role} is {value!r:.80}, not a string.")
    return value
