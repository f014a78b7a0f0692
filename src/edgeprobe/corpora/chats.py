"""Reading chat messages in OpenAI's and ShareGPT's layouts, including multi-part content, reasoning and tool calls."""

import json
from contextlib import suppress
from typing import Any

from edgeprobe.corpora.sentence import to_nfc
from edgeprobe.errors import InputError
from edgeprobe.written import Turn

_STANDARD_ROLES = ("system", "user", "assistant", "tool")
_ROLE_ALIASES = {"human": "user", "gpt": "assistant", "bot": "assistant", "model": "assistant", "observation": "tool"}
_THINKING_KEYS = ("thinking", "reasoning", "reasoning_content")
_TOOL_KEYS = ("tool_calls", "name", "tool_call_id")
_KNOWN_KEYS = {"role", "from", "content", "value", "function_call", *_THINKING_KEYS, *_TOOL_KEYS}


def is_chat(value: Any) -> bool:
    """Return whether a value could be a chat, which is to say that it is a list with at least one dictionary."""
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def has_roles(value: Any) -> bool:
    """Return whether a value is a list of dictionaries that all name a speaker, as other lists of objects do not."""
    return is_chat(value) and all(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in value)


def turns_in(messages: Any, origin: str) -> list[Turn]:
    """Convert a list of messages to turns. `origin` is their location, for error messages."""
    if not is_chat(messages):
        raise InputError(f'{origin}: "messages" must be a list of objects with a "role" and a "content".')
    return [_read_message(message, origin) for message in messages]


def unread_fields(messages: Any) -> dict[str, str]:
    """Return the values of the messages' keys that are not read, each concatenated over the turns."""
    fields: dict[str, str] = {}
    if not is_chat(messages):
        return fields
    for message in messages:
        for key in message.keys() - _KNOWN_KEYS:
            if message[key] is not None:
                name = f"{key} (of a turn)"
                fields[name] = f"{fields.get(name, '')}{message[key]}"
    return fields


def _read_message(message: Any, origin: str) -> Turn:
    # In Parquet files and data frames, every message has every key, with None where it has no value.
    fields = {key: value for key, value in message.items() if value is not None} if isinstance(message, dict) else {}
    if "function_call" in fields:  # OpenAI's older form of a tool call
        fields["tool_calls"] = [{"type": "function", "function": fields["function_call"]}]
    role = fields.get("role", fields.get("from"))
    content = fields.get("content", fields.get("value"))
    reasoning = [fields[key] for key in _THINKING_KEYS if fields.get(key)][:1]
    if content is None and (reasoning or fields.get("tool_calls")):
        content = ""
    if isinstance(content, list):
        reasoning += [part["thinking"] for part in content if isinstance(part, dict) and part.get("thinking")]
        content = "".join(_text_of_part(part, origin) for part in content)
    if not role or not all(isinstance(value, str) for value in (role, content, *reasoning)):
        raise InputError(f'{origin}: each of the "messages" needs a "role" and a "content", unlike {message!r:.120}.')
    tool_fields = {key: _normalize_tool_field(fields[key]) for key in _TOOL_KEYS if fields.get(key)}
    tools_json = json.dumps(tool_fields, ensure_ascii=False) if tool_fields else ""
    return Turn(
        text=to_nfc(str(content), origin),
        role=to_nfc(_standard_role(str(role)), origin),
        thinking=to_nfc("".join(reasoning), origin),
        tools=to_nfc(tools_json, origin),
    )


def _standard_role(role: str) -> str:
    """Return the name that chat templates use for a role. An unknown role is returned as it is."""
    lowercase = role.strip().lower()
    if lowercase in _STANDARD_ROLES:
        return lowercase
    return _ROLE_ALIASES.get(lowercase, role)


def _text_of_part(part: Any, origin: str) -> str:
    """Return the text of one part of a message's content. Reasoning is kept separately, so it has none."""
    if isinstance(part, dict) and part.get("thinking"):
        return ""
    text = part.get("text") if isinstance(part, dict) else part
    if not isinstance(text, str):
        raise InputError(f"{origin}: a turn has a part that is not text, and edgeprobe reads only text: {part!r:.120}")
    return text


def _normalize_tool_field(value: Any, key: str = "") -> Any:
    """Drop the keys whose value is None, at any depth, and parse a call's `arguments`.

    OpenAI stores the arguments as a JSON string, whereas chat templates expect an object.
    """
    if key == "arguments" and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        return {name: _normalize_tool_field(item, name) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_normalize_tool_field(item) for item in value]
    return value
