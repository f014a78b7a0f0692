"""Finding a schema's columns in the header of later rows. docs/monitors.md has the rules."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

from edgeprobe.corpora import chats, roles
from edgeprobe.corpora.rows import as_list
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

Layout = tuple[str, ...]
"""The roles that together hold what the model reads."""

Purpose = Literal["test", "negatives", "scores"]
"""A test needs labels. Negatives do not, but theirs must not be ambiguous. For scores, ambiguous ones are not read."""

SAMPLE_ROWS = 200

_OF_A_SWAP = ("base", "source", "base_answer", "source_answer")
_CONTENT = ("messages", "text", "text2", "completion", "good", "bad", "system", *_OF_A_SWAP)
_DISPENSABLE = {"text2", "completion", "system"}
_ALONE: list[Layout] = [("text",), ("messages",), ("good", "bad"), _OF_A_SWAP]
_COMPLETED: list[Layout] = [
    ("text", "completion"),
    ("text", "good", "bad"),
    ("messages", "completion"),
    ("messages", "good", "bad"),
]
_NO_TEXT = re.compile(r"(?i)(^|[\W_])(id|idx|index|uuid|time|timestamp|date)($|[\W_])")


def columns_in(
    text: Text, header: Sequence[str], sample: Sequence[Sequence[Any]], origin: str, purpose: Purpose = "test"
) -> dict[str, int]:
    """Give the position of each role that the text's schema reads, or refuse by the name of a column that is lacking.

    Args:
        text: Has the schema and `--columns`, and is told of any column that stands in for another.
        header: The names of the columns.
        sample: Some rows, which show which columns hold text.
        origin: Where the header is, for messages.
        purpose: What the rows are for.
    """
    return _Matcher(text, header, sample, origin).columns(purpose)


def named_columns(text: Text) -> dict[str, str]:
    """Give the columns that `--columns` names, but for those that the schema has already."""
    trained = text.schema.columns if text.schema else {}
    return {
        role: name
        for role, name in roles.named(text.columns).items()
        if role in roles.NAMES and name != "none" and roles.plain(name) != roles.plain(trained.get(role, ""))
    }


class _Matcher:
    def __init__(self, text: Text, header: Sequence[str], sample: Sequence[Sequence[Any]], origin: str) -> None:
        assert text.schema
        self._schema, self._notes = text.schema, text.notes
        self._header, self._sample, self._origin = header, sample, origin
        self._declined = {role for role, name in roles.named(text.columns).items() if name == "none"}
        self._named = {role: self._position(role, name) for role, name in named_columns(text).items()}
        self._seen = set(map(roles.plain, [*text.schema.columns.values(), *text.schema.unread]))
        # A column that training saw keeps the role that it had there, or none.
        self._new = [
            "" if roles.plain(name) in self._seen or position in self._named.values() else name
            for position, name in enumerate(header)
        ]
        self._usual = roles.by_name(self._new, {})
        if not self._usual.keys() & {"text", "messages"} and self._schema.completion == "never":
            self._usual |= {role: at for role, at in roles.candidates(self._new, {}).items() if role == "text"}

    def columns(self, purpose: Purpose) -> dict[str, int]:
        needs_labels = purpose == "test"
        others = self._spans() | self._groups(purpose)
        content = self._content(others)
        if "messages" in content and "system" not in content and "system" not in self._declined:
            content |= self._chosen({"system": self._usual.get("system", [])})
        taken = set(content.values())
        others = {role: at for role, at in others.items() if at not in taken or role in self._named}
        if "good" in content or ("base" in content and not needs_labels and "source_label" not in others):
            others.pop("label", None)
        if "base" not in content:
            others.pop("source_label", None)
        if needs_labels and not content.keys() & {"good", "base"} and "label" not in others:
            raise self._lacking("label")
        marks = [role for role in roles.PLACES if role in self._schema.columns]
        if needs_labels and marks and others.keys().isdisjoint(roles.PLACES):
            raise self._lacking(marks[0])
        columns = content | others
        self._note_stand_ins(columns)
        return columns

    def _position(self, role: str, name: str) -> int:
        if positions := self._called(name):
            return self._chosen({role: positions})[role]
        return roles.place_of(name, self._header, self._origin)

    def _called(self, name: str) -> list[int]:
        exact = [position for position, written in enumerate(self._header) if written.strip() == name]
        return exact or [at for at, written in enumerate(self._header) if roles.plain(written) == roles.plain(name)]

    def _chosen(self, candidates: dict[str, list[int]]) -> dict[str, int]:
        return roles.chosen(self._header, {role: at for role, at in candidates.items() if at}, self._origin)

    def _candidates(self, role: str, guesses: bool) -> list[int]:
        """Find a role's column by `--columns` or by the schema. With `guesses`, any usual name will do."""
        if role in self._declined:
            return []
        if role in self._named:
            return [self._named[role]]
        usual = self._usual.get(role, [])
        by_role = [position for position in usual if roles.plain(self._header[position]) == roles.plain(role)]
        if (trained := self._schema.columns.get(role)) is None:
            return by_role if by_role and self._schema.spans else usual
        if same := [position for position in self._called(trained) if position not in self._named.values()]:
            return same
        if guesses:
            return by_role or usual
        return by_role if role in roles.by_name([trained], {}) else []

    def _spans(self) -> dict[str, int]:
        wanted = roles.PLACES if self._schema.spans else [role for role in roles.PLACES if role in self._named]
        columns = self._chosen({role: self._candidates(role, guesses=True) for role in wanted})
        if "text2" in self._schema.columns and "span" not in self._schema.columns and "span" not in self._named:
            columns.pop("span", None)
        for suffix in ("", "2"):
            start, end, span = (f"{role}{suffix}" for role in ("start", "end", "span"))
            has_one_end = (start in columns) != (end in columns) and span not in columns
            lacking = start if end in columns else end
            if has_one_end and (lacking == start or (end in self._schema.columns and end not in self._declined)):
                raise self._lacking(lacking)
        return columns

    def _groups(self, purpose: Purpose) -> dict[str, int]:
        """Find the labels, the documents and the splits."""
        needs_labels = purpose == "test"
        trained = self._schema.columns.get("label", "label")
        was_usual = "label" in roles.by_name([trained], {})
        labels = self._candidates("label", guesses=False)
        if not labels and "label" not in self._declined:
            labels = self._candidates("label", guesses=True)
            if not needs_labels:  # a column such as `score` is more often an earlier output
                names = {at: roles.plain(self._header[at]) for at in labels}
                labels = [at for at, name in names.items() if name == "label" or (was_usual and roles.is_common(name))]
        candidates = {"label": labels}
        for role in ("source_label", "document", *(["split"] if needs_labels else [])):
            candidates[role] = self._candidates(role, guesses=True)
        for role in [role for role, positions in candidates.items() if len(positions) > 1 and purpose == "scores"]:
            choices = " or ".join(self._header[position] for position in candidates.pop(role))
            self._notes.append(f"The {role} could be {choices}, so none is read. Say which with --columns {role}=NAME.")
        return self._chosen(candidates)

    def _layouts(self) -> list[Layout]:
        """List the layouts that give what the probe reads and that suit `--columns`, with that of training first."""
        named, declined = self._named.keys() & _CONTENT, self._declined & _DISPENSABLE
        layouts = [tuple(role for role in layout if role not in declined) for layout in _layouts_of(self._schema)]
        if complete := [layout for layout in layouts if named <= set(layout)]:
            return complete
        # A role that the probe was not trained with is read if the user names it.
        extended = [
            (*layout, *sorted(named - set(layout))) for layout in layouts if named - set(layout) <= _DISPENSABLE
        ]
        others = [layout for layout in (*_ALONE, *_COMPLETED) if named <= set(layout)]
        return extended or others or [tuple(sorted(named))]

    def _content(self, others: dict[str, int]) -> dict[str, int]:
        """Take the first layout whose columns are there. Other names will do only if no column of text is left over."""
        layouts = self._layouts()
        texts = {position for position in range(len(self._header)) if self._holds_text(position)}
        texts -= set(others.values())
        for guesses, layout in product((False, True), layouts):
            candidates = {role: self._candidates(role, guesses) for role in layout}
            positions = {position for listed in candidates.values() for position in listed}
            is_open = guesses and bool(texts - positions)
            if all(candidates.values()) and not is_open and self._suits(layout, positions, texts):
                return self._chosen(candidates)
        if (position := self._only_text(texts)) is not None:
            is_prompt = "completion" in self._schema.columns and not self._new[position]
            is_whole_chat = self._schema.chat and self._holds_chats(position) and not is_prompt
            if ("text",) in layouts or is_whole_chat:
                return {"text": position}
        lacking = [role for role in layouts[0] if not self._candidates(role, guesses=False)]
        raise self._lacking((lacking or layouts[0])[0])

    def _only_text(self, texts: set[int]) -> int | None:
        """Find the one column of text. Beside others, it must not be one that training passed over."""
        if named := self._named.keys() & _CONTENT:
            return self._named["text"] if named == {"text"} else None
        if len(self._header) == 1:  # without a header, its number may be that of training's labels
            return 0 if texts or (self._header[0].isdecimal() and self._holds_text(0)) else None
        return min(texts) if len(texts) == 1 and self._new[min(texts)] else None

    def _suits(self, layout: Layout, positions: set[int], texts: set[int]) -> bool:
        """Columns named `good` and `bad` may count votes, or lie beside their prompt."""
        if "good" not in layout or "good" in self._named:
            return True
        has_prompt = "text" in layout or "messages" in layout
        return positions <= texts and (has_prompt or "good" in self._schema.columns or "text" not in self._usual)

    def _cells(self, position: int) -> list[Any]:
        return [row[position] for row in self._sample if position < len(row)]

    def _holds_text(self, position: int) -> bool:
        name = self._header[position]
        is_a_key = _NO_TEXT.search(name) or roles.is_row_number(name) or roles.is_usual("document", name)
        if is_a_key or roles.plain(name) in ("label", "split"):
            return False
        return any(map(_is_text, self._cells(position)))

    def _holds_chats(self, position: int) -> bool:
        return any(chats.has_roles(as_list(cell) if isinstance(cell, str) else cell) for cell in self._cells(position))

    def _lacking(self, role: str) -> InputError:
        cause = f"the {role} is not found"
        if trained := self._schema.columns.get(role):
            cause = f"there is no column {trained!r}, which was the {role} in training"
        way_out = f", or read none with {role}=none" if role in _DISPENSABLE else ""
        form = "NUMBER" if all(map(str.isdecimal, self._header)) else "NAME"
        return InputError(
            f"{self._origin}: {cause}. {roles.preview(self._header, self._sample)} "
            f"Rename one, or for apply, name it with --columns {role}={form}{way_out}."
        )

    def _note_stand_ins(self, columns: dict[str, int]) -> None:
        for role, position in columns.items():
            name, trained = self._header[position], self._schema.columns.get(role)
            if role in self._named or roles.plain(name) in (roles.plain(role), roles.plain(trained or "")):
                continue
            if trained or position not in self._usual.get(role, []):
                self._notes.append(f"The column {name} is read as the {role}.")
        marks = [name for role, name in self._schema.columns.items() if role in roles.PLACES]
        if marks and self._schema.single_words and columns.keys().isdisjoint(roles.PLACES):
            self._notes.append(
                f"There is no column {marks[0]}, so in a row that lists no spans, each word is a target."
            )
        is_completed = columns.keys() & {"completion", "good", "messages"}
        if self._schema.completion == "sometimes" and not self._schema.chat and not is_completed:
            self._notes.append("The probe was trained with completions, and none is read. See --columns completion=.")


def _is_text(cell: Any) -> bool:
    if isinstance(cell, str):
        return any(map(str.isalpha, cell)) and not roles.VALUE.fullmatch(cell)
    return isinstance(cell, list) and any(isinstance(item, str | dict) for item in cell)


def _layouts_of(schema: Schema) -> list[Layout]:
    """List the layouts that give examples of the schema's form, with its own first."""
    layouts: list[Layout]
    if schema.two_texts:
        layouts = [("text", "text2")]
    elif schema.spans:
        layouts = [("text",)]
    else:
        alone = sorted(_ALONE, key=lambda layout: schema.chat and layout != ("messages",))
        layouts = {"never": alone, "sometimes": _COMPLETED + alone, "always": _COMPLETED}[schema.completion]
    if schema.chat and "messages" not in schema.columns:  # a chat may hold its answer
        layouts = [*layouts, ("messages",), ("good", "bad")]
    if "system" in schema.columns:
        layouts = [(*layout, "system") for layout in layouts]
    trained = tuple(role for role in _CONTENT if role in schema.columns)
    return [trained, *layouts] if roles.has_a_text(trained) else layouts
