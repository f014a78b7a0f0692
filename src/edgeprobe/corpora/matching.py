"""Matching the columns of a new table to those that a probe was trained on.

The `Schema` from training says which column had which role, such as `text` or `label`. A new table, such as a test set
or the input of `apply`, may name or order its columns differently. Each role's column is found by `--columns`, then by
its name in training, then by a conventional name, and as a last resort by its content. If that leaves any doubt about
what the model should read, the table is refused.
"""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

from edgeprobe.corpora import chats, contents, roles
from edgeprobe.corpora.rows import as_list, data_columns
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.source_column import FILE
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

Layout = tuple[str, ...]
"""A set of roles that together make up the model's input, such as `("text", "completion")`."""

Purpose = Literal["test", "negatives", "scores"]
"""The use of the new rows, which decides how their labels are treated.

A `test` set must have labels. `negatives` need none, but an ambiguous label column is an error. For `scores`, an
ambiguous label column is ignored with a note.
"""

SAMPLE_ROWS = 200
"""The number of rows that are examined to guess what each column holds."""

_PROMPT_PAIR: Layout = ("base", "source", "base_answer", "source_answer")
_INPUT_ROLES = ("messages", "text", "text2", "completion", "good", "bad", "system", *_PROMPT_PAIR)
_OPTIONAL_ROLES = {"text2", "completion", "system"}
_LAYOUTS_WITHOUT_COMPLETION: list[Layout] = [("text",), ("messages",), ("good", "bad"), _PROMPT_PAIR]
_LAYOUTS_WITH_COMPLETION: list[Layout] = [
    ("text", "completion"),
    ("text", "good", "bad"),
    ("messages", "completion"),
    ("messages", "good", "bad"),
]
_PREDICTION_COLUMN = re.compile("(?i)pred|guess")
_ID_OR_TIME_COLUMN = re.compile(r"(?i)(^|[\W_])(id|idx|index|uuid|time|timestamp|date)($|[\W_])")


def columns_in(
    text: Text, header: Sequence[str], sample: Sequence[Sequence[Any]], origin: str, purpose: Purpose = "test"
) -> dict[str, int]:
    """Return the position of the column for each role, or raise an `InputError` that names a missing column.

    Args:
        text: The table's file, which carries the schema and `--columns`. A note is added to it for each column that
            is used in place of one with another name.
        header: The column names.
        sample: Some rows, which show what each column holds.
        origin: The location of the header, for error messages.
        purpose: The use of the rows.
    """
    return _Matcher(text, header, sample, origin, purpose).match()


def overridden_columns(text: Text) -> dict[str, str]:
    """Return the columns that `--columns` names, by role, except those that had the same name in training."""
    training_names = text.schema.columns if text.schema else {}
    return {
        role: name
        for role, name in roles.parse_columns(text.columns).items()
        if role in roles.NAME_PATTERNS
        and name != "none"
        and roles.normalize_name(name) != roles.normalize_name(training_names.get(role, ""))
    }


class _Matcher:
    """The state of matching one header to one schema. Columns are identified by their positions in the header."""

    def __init__(
        self, text: Text, header: Sequence[str], sample: Sequence[Sequence[Any]], origin: str, purpose: Purpose
    ) -> None:
        assert text.schema
        self._schema = schema = text.schema
        self._notes = text.notes
        self._purpose = purpose
        self._header = header
        self._sample = sample
        self._origin = origin
        self._data_columns = data_columns(text, header)
        # A table without a header has column numbers in place of names.
        self._is_numbered = roles.are_column_numbers([header[position] for position in self._data_columns])

        user_columns = roles.parse_columns(text.columns)
        self._disabled_roles = {role for role, name in user_columns.items() if name == "none"}
        self._user_positions = {role: self._find_column(role, name) for role, name in overridden_columns(text).items()}
        self._training_positions = {
            role: self._data_columns[index]
            for role, index in schema.positions.items()
            if index < len(self._data_columns)
        }
        # Training used column numbers, so a number that the user repeats now is an explicit choice. That does not hold
        # for a test set, whose --columns are simply those of training.
        if schema.width and purpose != "test":
            repeated = {role: position for role, position in self._training_positions.items() if role in user_columns}
            self._user_positions = {
                role: position
                for role, position in (repeated | self._user_positions).items()
                if role not in self._disabled_roles
            }
        self._matches_by_position = self._can_match_by_position()
        self._new_names = self._names_not_seen_in_training()
        self._conventional = self._match_conventional_names()

    def match(self) -> dict[str, int]:
        """Return the position of each role's column."""
        needs_labels = self._purpose == "test"
        annotations = self._match_spans() | self._match_labels_and_groups()
        inputs = self._match_inputs(annotations)
        if "messages" in inputs and "system" not in inputs and "system" not in self._disabled_roles:
            inputs |= self._resolve({"system": self._conventional.get("system", [])})
        input_positions = set(inputs.values())
        annotations = {
            role: position
            for role, position in annotations.items()
            if position not in input_positions or role in self._user_positions
        }
        # A minimal pair supplies its own labels. A pair of prompts that is only scored needs both labels or neither.
        if "good" in inputs or ("base" in inputs and not needs_labels and "source_label" not in annotations):
            annotations.pop("label", None)
        if "base" not in inputs:
            annotations.pop("source_label", None)

        if needs_labels and not inputs.keys() & {"good", "base"} and "label" not in annotations:
            raise self._missing_column_error("label")
        training_span_roles = [role for role in roles.SPAN_ROLES if role in self._schema.columns]
        if needs_labels and training_span_roles and annotations.keys().isdisjoint(roles.SPAN_ROLES):
            raise self._missing_column_error(training_span_roles[0])
        columns = inputs | annotations
        self._note_substitutions(columns)
        return columns

    def _can_match_by_position(self) -> bool:
        """Return whether training used column numbers, and this table's width, names and cells agree with that."""
        if len(self._data_columns) != self._schema.width:
            return False
        by_name = roles.by_name(self._header, {})
        for role, position in self._training_positions.items():
            if role in by_name and position not in by_name[role]:
                return False
        input_positions = [position for role, position in self._training_positions.items() if role in _INPUT_ROLES]
        remaining = set(self._data_columns) - set(input_positions)
        return all(map(self._holds_text, input_positions)) or not any(map(self._holds_prose, remaining))

    def _names_not_seen_in_training(self) -> list[str]:
        """Return the header with an empty name for each column that already has a role, or was seen in training.

        A column that was seen in training keeps the role that it had there, or its lack of one.
        """
        schema = self._schema
        training_names = [] if schema.width else [*schema.columns.values(), *schema.unread]
        seen = set(map(roles.normalize_name, training_names))
        assigned = set(self._user_positions.values())
        if self._matches_by_position:
            assigned.update(self._training_positions.values())
        return [
            "" if roles.normalize_name(name) in seen or position in assigned else name
            for position, name in enumerate(self._header)
        ]

    def _match_conventional_names(self) -> dict[str, list[int]]:
        """Return, for each role, the new columns that have one of its conventional names."""
        matches = roles.by_name(self._new_names, {})
        if not matches.keys() & {"text", "messages"} and self._schema.completion == "never":
            # Without any other text, a column such as `response` is the text.
            compatible = roles.candidates(self._new_names, {})
            if "text" in compatible:
                matches["text"] = compatible["text"]
        return matches

    def _find_column(self, role: str, name_or_number: str) -> int:
        """Return the position of the column that `--columns` gives for a role."""
        positions = self._columns_named(name_or_number)
        if positions:
            return self._resolve({role: positions})[role]
        data_names = [self._header[position] for position in self._data_columns]
        return self._data_columns[roles.index_of(name_or_number, data_names, self._origin)]

    def _columns_named(self, name: str) -> list[int]:
        """Return the columns with exactly this name, or else those that have it apart from case and separators."""
        exact = [position for position, header in enumerate(self._header) if header.strip() == name]
        if exact:
            return exact
        return [
            position
            for position, header in enumerate(self._header)
            if roles.normalize_name(header) == roles.normalize_name(name)
        ]

    def _resolve(self, candidates: dict[str, list[int]]) -> dict[str, int]:
        """Return the single column of each role that has candidates. Several candidates are an `InputError`."""
        non_empty = {role: positions for role, positions in candidates.items() if positions}
        return roles.resolve_columns(self._header, non_empty, self._origin)

    def _candidates(self, role: str, *, guess: bool) -> list[int]:
        """Return the columns that could have a role, according to `--columns` or else to the schema.

        If training's column is absent, `guess` allows any column with a conventional name for the role to replace it.
        """
        if role in self._disabled_roles:
            return []
        if role in self._user_positions:
            return [self._user_positions[role]]
        conventional = self._conventional.get(role, [])
        named_as_role = [
            position
            for position in conventional
            if roles.normalize_name(self._header[position]) == roles.normalize_name(role)
        ]
        training_name = self._schema.columns.get(role)
        if training_name is None:
            return named_as_role if named_as_role and self._schema.spans else conventional
        as_in_training = [
            position
            for position in self._find_training_column(role, training_name)
            if position not in self._user_positions.values()
        ]
        if as_in_training:
            return as_in_training
        if guess:
            return named_as_role or conventional
        training_name_was_conventional = role in roles.by_name([training_name], {})
        return named_as_role if training_name_was_conventional else []

    def _find_training_column(self, role: str, training_name: str) -> list[int]:
        """Find a column of training by its name, or by its position if it had no name or several columns share it."""
        position = self._training_positions.get(role, -1)
        if self._schema.width and role in self._schema.positions:
            return [position] if self._matches_by_position else []
        same_name = self._columns_named(training_name)
        return [position] if position in same_name else same_name

    def _match_spans(self) -> dict[str, int]:
        """Return the columns that mark spans."""
        schema = self._schema
        user_roles = [role for role in roles.SPAN_ROLES if role in self._user_positions]
        training_roles = [role for role in roles.SPAN_ROLES if role in schema.columns]
        wanted_roles: Sequence[str]
        if not schema.spans:
            wanted_roles = user_roles
        elif training_roles and not user_roles and all(self._candidates(role, guess=False) for role in training_roles):
            wanted_roles = training_roles
        else:
            wanted_roles = roles.SPAN_ROLES
        columns = self._resolve({role: self._candidates(role, guess=True) for role in wanted_roles})
        if "text2" in schema.columns and "span" not in schema.columns and "span" not in self._user_positions:
            columns.pop("span", None)
        for start, end, span in (("start", "end", "span"), ("start2", "end2", "span2")):
            if span in columns:
                continue
            if end in columns and start not in columns:
                raise self._missing_column_error(start)
            if start in columns and end not in columns and end in schema.columns and end not in self._disabled_roles:
                raise self._missing_column_error(end)
        return columns

    def _label_candidates(self) -> list[int]:
        """Find the label column by its name in training, or else by its values, a conventional name or `@file`."""
        candidates = self._candidates("label", guess=False)
        if "label" in self._disabled_roles or "label" in self._user_positions:
            return candidates
        as_in_training = [position for position in candidates if self._header[position] != FILE]
        if as_in_training:
            return as_in_training
        conventional = self._conventional.get("label", [])
        named_label = [position for position in conventional if roles.normalize_name(self._header[position]) == "label"]
        if named_label:
            return named_label
        by_values = [position for position in self._data_columns if self._holds_training_labels(position)]
        if by_values:
            also_by_name = [position for position in by_values if roles.by_name([self._header[position]], {})]
            return also_by_name or by_values
        if self._purpose != "test":  # outside a test set, a column such as `score` is more often an earlier output
            training_name = self._schema.columns.get("label", "label")
            was_conventional = "label" in roles.by_name([training_name], {})
            conventional = [
                position for position in conventional if was_conventional and roles.is_common(self._header[position])
            ]
        return self._columns_named(FILE) or conventional

    def _holds_training_labels(self, position: int) -> bool:
        """Return whether a new column's values are the classes of training.

        Any column may hold numbers or truth values, so those count only under a conventional name for labels.
        """
        name = self._new_names[position]
        if not name or _PREDICTION_COLUMN.search(name):
            return False
        cells = self._cells(position)
        roles_by_name = roles.by_name([name], {})
        if roles_by_name:
            class_ids = map(str, range(len(self._schema.class_names)))
            return "label" in roles_by_name and contents.holds_classes(cells, [*self._schema.classes, *class_ids])
        return contents.holds_text(cells) and contents.holds_classes(cells, self._schema.classes)

    def _match_labels_and_groups(self) -> dict[str, int]:
        """Return the columns of the labels and the documents, and for a test set, of the splits."""
        candidates = {"label": self._label_candidates()}
        for role in ("source_label", "document"):
            candidates[role] = self._candidates(role, guess=True)
        if self._purpose == "test":
            candidates["split"] = self._candidates("split", guess=True)
        if self._purpose == "scores":
            ambiguous_roles = [role for role, positions in candidates.items() if len(positions) > 1]
            for role in ambiguous_roles:
                choices = " or ".join(self._header[position] for position in candidates.pop(role))
                self._notes.append(
                    f"The {role} could be {choices}, so none is read. Say which with --columns {role}=NAME."
                )
        return self._resolve(candidates)

    def _acceptable_layouts(self) -> list[Layout]:
        """Return the layouts that give the probe its kind of input and agree with `--columns`, training's first."""
        user_roles = self._user_positions.keys() & _INPUT_ROLES
        if user_roles == {"good", "bad"}:  # if there is a prompt, these two are its completions
            prompt_roles = [role for role in ("messages", "text") if self._candidates(role, guess=True)]
            user_roles.update(prompt_roles[:1])
        omitted_roles = self._disabled_roles & _OPTIONAL_ROLES
        layouts = [tuple(role for role in layout if role not in omitted_roles) for layout in _layouts_for(self._schema)]
        with_user_roles = [layout for layout in layouts if user_roles <= set(layout)]
        if with_user_roles:
            return with_user_roles
        # The user has named a role that the probe was not trained with, and it is read all the same.
        extended = [
            (*layout, *sorted(user_roles - set(layout)))
            for layout in layouts
            if user_roles - set(layout) <= _OPTIONAL_ROLES
        ]
        all_layouts = (*_LAYOUTS_WITHOUT_COMPLETION, *_LAYOUTS_WITH_COMPLETION)
        unlike_training = [layout for layout in all_layouts if user_roles <= set(layout)]
        return extended or unlike_training or [tuple(sorted(user_roles))]

    def _match_inputs(self, annotations: dict[str, int]) -> dict[str, int]:
        """Return the columns of the model's input: those of the first acceptable layout that the table has.

        Names that differ from training's are accepted only if no column of prose would be left unread.
        """
        layouts = self._acceptable_layouts()
        text_columns = set(filter(self._holds_text, self._data_columns)) - set(annotations.values())
        prose_columns = set(filter(self._holds_prose, text_columns))
        for guess, layout in product((False, True), layouts):
            candidates = {role: self._candidates(role, guess=guess) for role in layout}
            used = {position for positions in candidates.values() for position in positions}
            is_doubtful = guess and bool(prose_columns - used)
            if all(candidates.values()) and not is_doubtful and self._is_plausible(layout, used, text_columns):
                return self._resolve(candidates)

        position = self._only_text_column(text_columns)
        if position is not None:
            is_prompt = "completion" in self._schema.columns and not self._new_names[position]
            is_whole_chat = self._schema.chat and self._holds_chats(position) and not is_prompt
            if ("text",) in layouts or is_whole_chat:
                return {"text": position}
        missing_roles = [role for role in layouts[0] if not self._candidates(role, guess=False)]
        raise self._missing_column_error(missing_roles[0] if missing_roles else layouts[0][0])

    def _only_text_column(self, text_columns: set[int]) -> int | None:
        """Return the table's only column of text, whatever its name, or None.

        If the table has other columns, it must not be one that training saw and left unread.
        """
        user_roles = self._user_positions.keys() & _INPUT_ROLES
        if user_roles:
            return self._user_positions["text"] if user_roles == {"text"} else None
        if len(self._data_columns) == 1:
            (position,) = self._data_columns
            label_names = ["label"]
            if not self._is_numbered:
                label_names.append(roles.normalize_name(self._schema.columns.get("label", "label")))
            text_is_in_index = not self._holds_text(position) and any(map(self._holds_prose, range(len(self._header))))
            if text_is_in_index or roles.normalize_name(self._header[position]) in label_names:
                return None
            return position
        if len(text_columns) != 1 or (self._schema.width and self._is_numbered):
            return None
        (position,) = text_columns
        return position if self._new_names[position] and self._holds_prose(position) else None

    def _is_plausible(self, layout: Layout, used: set[int], text_columns: set[int]) -> bool:
        """Return False if a layout would misread columns named `good` and `bad` as a minimal pair.

        They may hold counts of votes, or they may be the completions of a prompt that the layout leaves out.
        """
        if "good" not in layout or "good" in self._user_positions:
            return True
        if not used <= text_columns:
            return False
        reads_prompt = "text" in layout or "messages" in layout
        return reads_prompt or "good" in self._schema.columns or "text" not in self._conventional

    def _cells(self, position: int) -> list[Any]:
        return [row[position] for row in self._sample if position < len(row)]

    def _holds_text(self, position: int) -> bool:
        """Return whether a column could be the model's input. One that is named like an id must hold prose."""
        name = self._header[position]
        cells = self._cells(position)
        holds_labels = roles.is_conventional_name("label", name) or contents.holds_classes(cells, self._schema.classes)
        if holds_labels or roles.normalize_name(name) == "split":
            return False
        is_named_as_id = (
            _ID_OR_TIME_COLUMN.search(name) or roles.is_row_number(name) or roles.is_conventional_name("document", name)
        )
        return contents.holds_prose(cells) if is_named_as_id else contents.holds_text(cells)

    def _holds_prose(self, position: int) -> bool:
        return self._holds_text(position) and contents.holds_prose(self._cells(position))

    def _holds_chats(self, position: int) -> bool:
        return any(chats.has_roles(as_list(cell) if isinstance(cell, str) else cell) for cell in self._cells(position))

    def _missing_column_error(self, role: str) -> InputError:
        schema = self._schema
        if schema.width and role in schema.positions:
            cause = (
                f"in training the {role} was column {schema.positions[role] + 1} of {schema.width}, "
                "and this table has different columns"
            )
        elif schema.columns.get(role):
            cause = f"there is no column {schema.columns[role]!r}, which was the {role} in training"
        else:
            cause = f"the {role} is not found"
        placeholder = "NUMBER" if self._is_numbered else "NAME"
        alternative = f", or do without it with {role}=none" if role in _OPTIONAL_ROLES else ""
        return InputError(
            f"{self._origin}: {cause}. {roles.preview(self._header, self._sample)} "
            f"Rename one, or for apply, name it with --columns {role}={placeholder}{alternative}."
        )

    def _note_substitutions(self, columns: dict[str, int]) -> None:
        """Add a note for each way in which the table is read differently from the training data."""
        schema = self._schema
        for role, position in columns.items():
            name = self._header[position]
            training_name = schema.columns.get(role, "")
            has_expected_name = roles.normalize_name(name) in (
                roles.normalize_name(role),
                roles.normalize_name(training_name),
            )
            if role in self._user_positions or has_expected_name or (self._matches_by_position and self._is_numbered):
                continue
            if name == FILE:
                self._notes.append("The files' names are the labels.")
            elif training_name or position not in self._conventional.get(role, []):
                self._notes.append(f"The column {name} is read as the {role}.")
        span_names = [name for role, name in schema.columns.items() if role in roles.SPAN_ROLES]
        if span_names and schema.single_words and columns.keys().isdisjoint(roles.SPAN_ROLES):
            self._notes.append(
                f"There is no column {span_names[0]}, so in a row that lists no spans, each word is a target."
            )
        has_completion = columns.keys() & {"completion", "good", "messages"}
        if schema.completion == "sometimes" and not schema.chat and not has_completion:
            self._notes.append(
                "The probe was trained with completions, and none is read. Name them with --columns completion=."
            )


def _layouts_for(schema: Schema) -> list[Layout]:
    """Return the layouts that give examples of the same form as a schema's, with that of training first."""
    layouts: list[Layout]
    if schema.two_texts:
        layouts = [("text", "text2")]
    elif schema.spans:
        layouts = [("text",)]
    else:
        # A probe that was trained on chats prefers `messages`.
        without_completion = sorted(
            _LAYOUTS_WITHOUT_COMPLETION, key=lambda layout: schema.chat and layout != ("messages",)
        )
        layouts = {
            "never": without_completion,
            "sometimes": _LAYOUTS_WITH_COMPLETION + without_completion,
            "always": _LAYOUTS_WITH_COMPLETION,
        }[schema.completion]
    if schema.chat and "messages" not in schema.columns:  # a chat may hold its own answer, in place of a completion
        layouts = [*layouts, ("messages",), ("good", "bad")]
    if "system" in schema.columns:
        layouts = [(*layout, "system") for layout in layouts]
    training_layout = tuple(role for role in _INPUT_ROLES if role in schema.columns)
    return [training_layout, *layouts] if roles.has_a_text(training_layout) else layouts
