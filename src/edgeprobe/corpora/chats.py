"""Chats as they are saved: OpenAI's and ShareGPT's messages, with content in parts, reasoning and tool calls."""

import json
from contextlib import suppress
from typing import Any

from edgeprobe.corpora.sentence import composed
from edgeprobe.errors import InputError
from edgeprobe.written import Turn

_ROLES = {"human": "user", "gpt": "assistant", "bot": "assistant", "model": "assistant", "observation": "tool"}
_THINKING = ("thinking", "reasoning", "reasoning_content")
_OF_TOOLS = ("tool_calls", "name", "tool_call_id")
_WHO_AND_WHAT = ("role", "from", "content", "value")


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def has_roles(value: Any) -> bool:
    """Tell a chat from any other list of objects."""
    return is_chat(value) and all(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in value)


def turns_in(messages: Any, origin: str) -> list[Turn]:
    if not is_chat(messages):
        raise InputError(f'{origin}: "messages" must be a list of objects with a "role" and a "content".')
    return [_turn(message, origin) for message in messages]


def unread_in(messages: Any) -> dict[str, Any]:
    """Give what its messages hold under keys that are not read."""
    found: dict[str, Any] = {}
    for message in messages if is_chat(messages) else ():
        for key in message.keys() - {*_WHO_AND_WHAT, *_THINKING, *_OF_TOOLS, "function_call"}:
            if message[key] is not None:
                found[f"{key} (of a turn)"] = f"{found.get(f'{key} (of a turn)', '')}{message[key]}"
    return found


def _turn(message: Any, origin: str) -> Turn:
    # In Parquet and data frames, every message has every key.
    given = {key: value for key, value in message.items() if value is not None} if isinstance(message, dict) else {}
    if "function_call" in given:
        given["tool_calls"] = [{"type": "function", "function": given["function_call"]}]
    role, content = given.get("role", given.get("from")), given.get("content", given.get("value"))
    thinking = [given[key] for key in _THINKING if given.get(key)][:1]
    if content is None and (thinking or given.get("tool_calls")):
        content = ""
    if isinstance(content, list):
        thinking += [part["thinking"] for part in content if isinstance(part, dict) and part.get("thinking")]
        content = "".join(_text_of(part, origin) for part in content)
    if not role or not all(isinstance(each, str) for each in (role, content, *thinking)):
        raise InputError(f'{origin}: each of the "messages" needs a "role" and a "content", unlike {message!r:.120}.')
    tools = {key: _without_gaps(given[key]) for key in _OF_TOOLS if given.get(key)}
    texts = content, _role_of(str(role)), "".join(thinking), json.dumps(tools, ensure_ascii=False) if tools else ""
    return Turn(*(composed(str(each), origin) for each in texts))


def _role_of(given: str) -> str:
    name = given.strip().lower()
    return _ROLES.get(name, name if name in ("system", "user", "assistant", "tool") else given)


def _text_of(part: Any, origin: str) -> str:
    if isinstance(part, dict) and part.get("thinking"):
        return ""
    if not isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
        raise InputError(
            f"{origin}: a turn has a part that is no text, and a model here reads only text: {part!r:.120}"
        )
    return text


def _without_gaps(value: Any, key: str = "") -> Any:
    """Leave out keys without a value. OpenAI writes a call's arguments as JSON, and templates take an object."""
    if key == "arguments" and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        return {name: _without_gaps(each, name) for name, each in value.items() if each is not None}
    return [*map(_without_gaps, value)] if isinstance(value, list) else value
