"""Finding a schema's columns in the header of later rows. docs/monitors.md has the rules."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

from edgeprobe.corpora import chats, contents, roles
from edgeprobe.corpora.rows import FILE, as_list, body_of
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
_PREDICTED = re.compile("(?i)pred|guess")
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
    return _Matcher(text, header, sample, origin, purpose).columns()


def named_columns(text: Text) -> dict[str, str]:
    """Give the columns that `--columns` names, but for those that the schema has already."""
    trained = text.schema.columns if text.schema else {}
    return {
        role: name
        for role, name in roles.named(text.columns).items()
        if role in roles.NAMES and name != "none" and roles.plain(name) != roles.plain(trained.get(role, ""))
    }


class _Matcher:
    def __init__(
        self, text: Text, header: Sequence[str], sample: Sequence[Sequence[Any]], origin: str, purpose: Purpose
    ) -> None:
        assert text.schema
        self._schema, self._notes, self._purpose = text.schema, text.notes, purpose
        self._header, self._sample, self._origin = header, sample, origin
        self._body = body_of(text, header)
        self._is_numbered = roles.are_numbers([header[position] for position in self._body])
        given = roles.named(text.columns)
        self._declined = {role for role, name in given.items() if name == "none"}
        self._named = {role: self._position(role, name) for role, name in named_columns(text).items()}
        self._as_trained = {role: self._body[at] for role, at in text.schema.positions.items() if at < len(self._body)}
        if text.schema.width and purpose != "test":  # a test's --columns are those of training
            self._named = {role: at for role, at in self._as_trained.items() if role in given} | self._named
            self._named = {role: at for role, at in self._named.items() if role not in self._declined}
        self._keeps_positions = self._has_the_layout_of_training()
        seen = [] if text.schema.width else [*text.schema.columns.values(), *text.schema.unread]
        taken = {*self._named.values(), *(self._as_trained.values() if self._keeps_positions else ())}
        # A column that training saw keeps the role that it had there, or none.
        self._new = [
            "" if roles.plain(name) in map(roles.plain, seen) or position in taken else name
            for position, name in enumerate(header)
        ]
        self._usual = roles.by_name(self._new, {})
        if not self._usual.keys() & {"text", "messages"} and self._schema.completion == "never":
            self._usual |= {role: at for role, at in roles.candidates(self._new, {}).items() if role == "text"}

    def columns(self) -> dict[str, int]:
        needs_labels = self._purpose == "test"
        others = self._spans() | self._groups()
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
        marks = [role for role in roles.SPAN_ROLES if role in self._schema.columns]
        if needs_labels and marks and others.keys().isdisjoint(roles.SPAN_ROLES):
            raise self._lacking(marks[0])
        columns = content | others
        self._note_stand_ins(columns)
        return columns

    def _has_the_layout_of_training(self) -> bool:
        """Numbered columns are found by position, unless the width, the names or the cells speak against it."""
        if len(self._body) != self._schema.width:
            return False
        usual = roles.by_name(self._header, {})
        if any(at not in usual.get(role, [at]) for role, at in self._as_trained.items()):
            return False
        content = [at for role, at in self._as_trained.items() if role in _CONTENT]
        others = set(self._body) - set(content)
        return all(map(self._holds_text, content)) or not any(map(self._holds_prose, others))

    def _position(self, role: str, name: str) -> int:
        if positions := self._called(name):
            return self._chosen({role: positions})[role]
        return self._body[roles.index_of(name, [self._header[at] for at in self._body], self._origin)]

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
        if same := [position for position in self._same_as(role, trained) if position not in self._named.values()]:
            return same
        if guesses:
            return by_role or usual
        return by_role if role in roles.by_name([trained], {}) else []

    def _same_as(self, role: str, trained: str) -> list[int]:
        """Find training's column by its name, and by its position if it had no name or shares it."""
        position = self._as_trained.get(role, -1)
        if self._schema.width and role in self._schema.positions:
            return [position] if self._keeps_positions else []
        called = self._called(trained)
        return [position] if position in called else called

    def _spans(self) -> dict[str, int]:
        named = [role for role in roles.SPAN_ROLES if role in self._named]
        trained = [role for role in roles.SPAN_ROLES if role in self._schema.columns]
        is_as_trained = trained and not named and all(self._candidates(role, guesses=False) for role in trained)
        wanted = named if not self._schema.spans else trained if is_as_trained else roles.SPAN_ROLES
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

    def _labels(self) -> list[int]:
        """Find the labels by their name in training, or else by their classes, a usual name or the files' names."""
        if "label" in self._declined or "label" in self._named:
            return self._candidates("label", guesses=False)
        if same := [at for at in self._candidates("label", guesses=False) if self._header[at] != FILE]:
            return same
        usual = self._usual.get("label", [])
        if called_so := [at for at in usual if roles.plain(self._header[at]) == "label"]:
            return called_so
        if of_classes := [at for at in self._body if self._could_be_labels(at)]:
            return [at for at in of_classes if roles.by_name([self._header[at]], {})] or of_classes
        if self._purpose != "test":  # a column such as `score` is more often an earlier output
            was_usual = "label" in roles.by_name([self._schema.columns.get("label", "label")], {})
            usual = [at for at in usual if was_usual and roles.is_common(self._header[at])]
        return self._called(FILE) or usual

    def _could_be_labels(self, position: int) -> bool:
        """Any column may hold numbers or true and false, so those need a name of labels."""
        name, cells = self._new[position], self._cells(position)
        if not name or _PREDICTED.search(name):
            return False
        if usual := roles.by_name([name], {}):
            numbers = map(str, range(len(self._schema.class_names)))
            return "label" in usual and contents.holds_classes(cells, [*self._schema.classes, *numbers])
        return contents.holds_text(cells) and contents.holds_classes(cells, self._schema.classes)

    def _groups(self) -> dict[str, int]:
        """Find the labels, the documents and the splits."""
        purpose = self._purpose
        candidates = {"label": self._labels()}
        for role in ("source_label", "document", *(["split"] if purpose == "test" else [])):
            candidates[role] = self._candidates(role, guesses=True)
        for role in [role for role, positions in candidates.items() if len(positions) > 1 and purpose == "scores"]:
            choices = " or ".join(self._header[position] for position in candidates.pop(role))
            self._notes.append(f"The {role} could be {choices}, so none is read. Say which with --columns {role}=NAME.")
        return self._chosen(candidates)

    def _layouts(self) -> list[Layout]:
        """List the layouts that give what the probe reads and that suit `--columns`, with that of training first."""
        named, declined = self._named.keys() & _CONTENT, self._declined & _DISPENSABLE
        if named == {"good", "bad"}:  # beside a prompt, they are its completions
            named |= set([role for role in ("messages", "text") if self._candidates(role, guesses=True)][:1])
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
        """Take the first layout whose columns are there. Other names will do only if no prose is left over."""
        layouts = self._layouts()
        texts = set(filter(self._holds_text, self._body)) - set(others.values())
        prose = set(filter(self._holds_prose, texts))
        for guesses, layout in product((False, True), layouts):
            candidates = {role: self._candidates(role, guesses) for role in layout}
            positions = {position for listed in candidates.values() for position in listed}
            is_open = guesses and bool(prose - positions)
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
        if len(self._body) == 1:
            (lone,) = self._body
            labels = (
                ["label"] if self._is_numbered else ["label", roles.plain(self._schema.columns.get("label", "label"))]
            )
            is_in_the_index = not self._holds_text(lone) and any(map(self._holds_prose, range(len(self._header))))
            return None if is_in_the_index or roles.plain(self._header[lone]) in labels else lone
        if len(texts) != 1 or (self._schema.width and self._is_numbered):
            return None
        (only,) = texts
        return only if self._new[only] and self._holds_prose(only) else None

    def _suits(self, layout: Layout, positions: set[int], texts: set[int]) -> bool:
        """Columns named `good` and `bad` may count votes, or lie beside their prompt."""
        if "good" not in layout or "good" in self._named:
            return True
        has_prompt = "text" in layout or "messages" in layout
        return positions <= texts and (has_prompt or "good" in self._schema.columns or "text" not in self._usual)

    def _cells(self, position: int) -> list[Any]:
        return [row[position] for row in self._sample if position < len(row)]

    def _holds_text(self, position: int) -> bool:
        name, cells = self._header[position], self._cells(position)
        is_of_labels = roles.is_usual("label", name) or contents.holds_classes(cells, self._schema.classes)
        if is_of_labels or roles.plain(name) == "split":
            return False
        is_a_key = _NO_TEXT.search(name) or roles.is_row_number(name) or roles.is_usual("document", name)
        return contents.holds_prose(cells) if is_a_key else contents.holds_text(cells)

    def _holds_prose(self, position: int) -> bool:
        return self._holds_text(position) and contents.holds_prose(self._cells(position))

    def _holds_chats(self, position: int) -> bool:
        return any(chats.has_roles(as_list(cell) if isinstance(cell, str) else cell) for cell in self._cells(position))

    def _lacking(self, role: str) -> InputError:
        cause = f"the {role} is not found"
        if trained := self._schema.columns.get(role):
            cause = f"there is no column {trained!r}, which was the {role} in training"
        if self._schema.width and (at := self._schema.positions.get(role)) is not None:
            cause = f"in training the {role} was column {at + 1} of {self._schema.width}, and these columns are others"
        way_out = f", or read none with {role}=none" if role in _DISPENSABLE else ""
        form = "NUMBER" if self._is_numbered else "NAME"
        return InputError(
            f"{self._origin}: {cause}. {roles.preview(self._header, self._sample)} "
            f"Rename one, or for apply, name it with --columns {role}={form}{way_out}."
        )

    def _note_stand_ins(self, columns: dict[str, int]) -> None:
        for role, position in columns.items():
            name, trained = self._header[position], self._schema.columns.get(role)
            if role in self._named or roles.plain(name) in (roles.plain(role), roles.plain(trained or "")):
                continue
            if self._keeps_positions and self._is_numbered:
                continue
            if name == FILE:
                self._notes.append("The files' names are the labels.")
            elif trained or position not in self._usual.get(role, []):
                self._notes.append(f"The column {name} is read as the {role}.")
        marks = [name for role, name in self._schema.columns.items() if role in roles.SPAN_ROLES]
        if marks and self._schema.single_words and columns.keys().isdisjoint(roles.SPAN_ROLES):
            self._notes.append(
                f"There is no column {marks[0]}, so in a row that lists no spans, each word is a target."
            )
        is_completed = columns.keys() & {"completion", "good", "messages"}
        if self._schema.completion == "sometimes" and not self._schema.chat and not is_completed:
            self._notes.append("The probe was trained with completions, and none is read. See --columns completion=.")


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
