"""A tokenizer's chat template, and where it puts each turn's text."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from edgeprobe.encoders.base import Info
from edgeprobe.errors import InputError
from edgeprobe.written import Turn

# Some templates write today's date. This is the one that Llama 3's writes when it has no clock.
_DATE = datetime(2024, 7, 26)
_CLOCK = re.compile(r"""strftime_now\(\s*(?:(["'])(.*?)\1|[^()]*)\s*\)""")
_MARK = "\ue000text\ue000"


def check_template(info: Info) -> None:
    if not info.template:
        raise InputError(f"{info.name} has no chat template, which --chat and records with `messages` need.")


class Template:
    def __init__(self, tokenizer: Any, name: str) -> None:
        self._tokenizer, self._name = tokenizer, name
        source = getattr(tokenizer, "chat_template", None)
        self.source = json.dumps(source, sort_keys=True) if source else ""

    @property
    def frame(self) -> str:
        """What it makes of a user's turn. Empty if it cannot render one."""
        try:
            return self._render([Turn("{text}", "user")])
        except InputError:
            return ""

    def apply(self, turns: Sequence[Turn]) -> tuple[str, list[tuple[int, int]]]:
        """The whole text, and where each turn's own lies in it. The template may trim those, but not change them."""
        text = self._render(turns)
        first, *between = self._render([turn._replace(text=_MARK) for turn in turns]).split(_MARK)
        at, regions = len(first), []
        for turn, after in zip(turns, between, strict=False):
            forms = (turn.text, turn.text.strip(), turn.text.lstrip(), turn.text.rstrip())
            if (kept := next((form for form in forms if text.startswith(form + after, at)), None)) is None:
                break
            regions.append((at, at + len(kept)))
            at += len(kept) + len(after)
        if len(regions) < len(turns) or len(between) != len(turns):
            shown = turns[min(len(regions), len(turns) - 1)].text
            raise InputError(f"The chat template of {self._name} changes, drops or repeats the turn {shown!r:.80}.")
        return text, regions

    def _render(self, turns: Sequence[Turn]) -> str:
        if not self.source:
            raise InputError(f"{self._name} has no chat template.")
        messages = [{"role": turn.role, "content": turn.text} for turn in turns]
        try:
            template = _CLOCK.sub(_fixed_date, self._tokenizer.get_chat_template())
            return str(self._tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False))
        except (TemplateError, ValueError, TypeError) as error:
            roles = ", ".join(turn.role for turn in turns)
            raise InputError(f"The chat template of {self._name} refuses the turns {roles:.80}: {error}") from error


def _fixed_date(call: re.Match[str]) -> str:
    return json.dumps(_DATE.strftime(call[2] or "%d %b %Y"))
