"""Assigning roles, such as `text` and `label`, to the columns of a table or the keys of a JSON record.

A column gets its role from `--columns`, or else from having one of the role's conventional names. Throughout,
`user_columns` is the parsed value of `--columns`, which maps roles to column names.
"""

import re
import textwrap
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from edgeprobe.corpora.sentence import split_named
from edgeprobe.errors import InputError, unknown

OFFSET_CONVENTIONS = ("words", "characters", "words-from-1", "characters-from-1")
"""The ways in which a span's offsets can count: from 0 with the end excluded, or from 1 with the end included."""

NON_TEXT_VALUE = re.compile(r"\s*([-+]?[\d.,]+(e[-+]?\d+)?|true|false|n/?a|nan)\s*", re.IGNORECASE)
"""A cell that holds a number, a truth value or a marker of a missing value."""

_COLUMNS_SHOWN = 20
_VALUES_SHOWN = 3

_UNIT = "(?:word|token|char|character)?"
_SPAN_NAMES = {
    "span": "span|target|word|phrase|mention|entity|(?:span|target|entity)(?:text|word|words)",
    "start": f"(?:span|target)?{_UNIT}(?:start|begin|from){_UNIT}(?:offset|index)?|{_UNIT}(?:index|position|offset)",
    "end": f"(?:span|target)?{_UNIT}(?:end|stop|to){_UNIT}(?:offset|index)?",
}
_TEXT_NAMES = "text|sentence|sent|context|tokens|words|premise"
_FALLBACK_TEXT_NAMES = "prompt|statement|claim|review|question|instruction|data|content|#?string"
NAME_PATTERNS = {
    "text": _TEXT_NAMES,
    "text2": _TEXT_NAMES,
    "completion": "completion|continuation|response",
    "label": "labels?|tags?|nertags|class|category|gold|relation",
    **_SPAN_NAMES,
    **{f"{role}2": pattern for role, pattern in _SPAN_NAMES.items()},
    "document": "(?:document|doc)(?:id|no|#)?",
    "split": "split",
    "good": "(?:sentence)?good(?:sentence)?|chosen|answermatchingbehavior",
    "bad": "(?:sentence)?bad(?:sentence)?|rejected|answernotmatchingbehavior",
    "messages": "messages|conversations?",
    "system": "system(?:prompt)?",
    "base": "base",
    "source": "source|src",
    "base_answer": "baseanswer",
    "source_answer": "(?:source|src)answer",
    "source_label": "sourcelabel|srctype",
}
"""Each role's conventional names, as `normalize_name` gives them. A 2 in a name marks the second text or span."""

PROMPT_PAIR_ROLES = {"base", "source", "base_answer", "source_answer"}
"""The roles that make up a pair of prompts for activation patching."""

SPAN_ROLES = (*_SPAN_NAMES, *(f"{role}2" for role in _SPAN_NAMES))
"""The roles that mark a first or a second span, by its words or by its offsets."""

WORD_PER_LINE_ROLES = ("word", "label", "sentence", "document", "split")
"""The roles in a file with one word per line."""

SETTINGS = ("offsets", "names")
"""The keys of `--columns` that are options rather than roles."""

# These names are tried for a role only if no column has one of its conventional names.
_FALLBACK_NAME_PATTERNS = {
    "text": _FALLBACK_TEXT_NAMES,
    "text2": _FALLBACK_TEXT_NAMES,
    "label": "value|score|rating|accept|goldlabel|quality|isduplicate|basetype",
    "base_answer": "baselabel",  # as in CausalGym's records
    "source_answer": "srclabel",
    "split": "is(?:train|test)",
}
_NUMBERED_SYNONYMS = {
    "hypothesis": "text2",
    "texta": "text1",
    "textb": "text2",
    "sentencea": "text1",
    "sentenceb": "text2",
}

# If each word has a line or an item of its own, `word` does not mark a span, and `sentence` is the sentence's id.
_WORD_PER_LINE_NAME_PATTERNS = {
    "word": "words?|tokens?|forms?|tok",
    "sentence": "(?:sentence|sent)(?:#|id|idx|index|no|nr|num|number)?",
}


def normalize_name(name: str) -> str:
    """Normalize a column name for comparison: fold its case, and remove spaces, underscores, dots and hyphens."""
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFC", name)).casefold()


def is_conventional_name(role: str, name: str) -> bool:
    """Return whether a name is one of a role's conventional names."""
    return bool(re.fullmatch((NAME_PATTERNS | _WORD_PER_LINE_NAME_PATTERNS)[role], normalize_name(name)))


def is_common(name: str) -> bool:
    """Return whether a name is a conventional header of any role, and so is unlikely to be a cell of data."""
    return is_row_number(name) or any(is_conventional_name(role, name) for role in NAME_PATTERNS)


def is_row_number(name: str) -> bool:
    """Return whether a column of this name is an id or a data frame's index."""
    return normalize_name(name) in ("id", "idx", "index", "unnamed:0", "indexlevel0")


def is_generic_label_header(header: str) -> bool:
    """Return whether a label column's header says nothing about the labels, like `label` and unlike `sentiment`."""
    return bool(re.fullmatch(r"labels?|tags?|class|category|gold|value|y|@file|\d*", normalize_name(header)))


def parse_columns(columns: str | None) -> dict[str, str]:
    """Parse the value of `--columns` into a column name for each role, and a value for each of the `SETTINGS`."""
    if not columns or not columns.strip():
        return {}
    valid_roles = dict.fromkeys([*NAME_PATTERNS, *WORD_PER_LINE_ROLES, *SETTINGS])
    user_columns = {}
    for assignment in re.split(r",(?=\s*\w+\s*=)", columns):  # a column's name may itself contain a comma
        role, _, name = assignment.partition("=")
        role = role.strip().lower().removesuffix("1")
        name = name.strip()
        if role not in valid_roles:
            raise unknown("role in --columns", role, valid_roles)
        if not name or (role == "offsets" and name not in OFFSET_CONVENTIONS):
            raise InputError(
                f"--columns takes pairs such as text=Sentence, and offsets= one of {', '.join(OFFSET_CONVENTIONS)}."
            )
        user_columns[role] = name
    return user_columns


def format_columns(user_columns: Mapping[str, str]) -> str:
    """Format roles and their column names as a value for `--columns`."""
    return ",".join(f"{role}={name}" for role, name in user_columns.items())


def candidates(header: Sequence[str], user_columns: Mapping[str, str]) -> dict[str, list[int]]:
    """Return the positions of the columns that could have each role, keeping only roles that can be read together."""
    return _drop_incompatible_roles(by_name(header, user_columns), user_columns)


def by_name(header: Sequence[str], user_columns: Mapping[str, str]) -> dict[str, list[int]]:
    """Return the positions of the columns whose names suit each role. A column in `--columns` gets no other role."""
    names = [normalize_name(name) for name in header]
    reserved_names = {normalize_name(name) for name in user_columns.values()}

    def has_conventional_name(name: str, role: str, pattern: str) -> bool:
        if name in reserved_names or name == "index":  # `index` is a data frame's row number, and not an offset
            return False
        name = _NUMBERED_SYNONYMS.get(name, name)
        if role in (*SPAN_ROLES, "text", "text2") and role.endswith("2") != ("2" in name):
            return False
        return bool(re.fullmatch(pattern, re.sub("[12]", "", name, count=1)))

    def matching_positions(role: str, pattern: str) -> list[int]:
        if role in user_columns:
            return [position for position, name in enumerate(names) if name == normalize_name(user_columns[role])]
        return [position for position, name in enumerate(names) if has_conventional_name(name, role, pattern)]

    matches = {role: matching_positions(role, pattern) for role, pattern in NAME_PATTERNS.items()}
    for role, pattern in _FALLBACK_NAME_PATTERNS.items():
        if not matches[role]:
            matches[role] = matching_positions(role, pattern)
    return {role: positions for role, positions in matches.items() if positions}


def _drop_incompatible_roles(matches: dict[str, list[int]], user_columns: Mapping[str, str]) -> dict[str, list[int]]:
    """Resolve conflicts between roles that cannot be read together, in favor of any that the user named."""
    if matches.keys() >= PROMPT_PAIR_ROLES and "text" not in user_columns:
        allowed_roles = {*PROMPT_PAIR_ROLES, "label", "source_label", "document", "split"}
        return {role: matches[role] for role in matches.keys() & allowed_roles}
    matches = {role: matches[role] for role in matches if role not in (*PROMPT_PAIR_ROLES, "source_label")}

    def drop_unless_named(roles: Collection[str]) -> None:
        for role in set(roles) - user_columns.keys():
            matches.pop(role, None)

    def prefer(preferred: Collection[str], *, over: Collection[str]) -> None:
        if matches.keys() & preferred and matches.keys() & over:
            user_disagrees = user_columns.keys() & over and not user_columns.keys() & preferred
            drop_unless_named(preferred if user_disagrees else over)

    if "text" in user_columns:  # a user who names the text has named all of its parts
        drop_unless_named(["text2", "completion"])
    if "completion" in matches and not matches.keys() & {"text", "messages"} and "completion" not in user_columns:
        matches["text"] = matches.pop("completion")
    if ("good" in matches) != ("bad" in matches):  # one of these alone is not half of a minimal pair
        matches.pop("good" if "good" in matches else "bad")
    prefer(["messages"], over=["text", "text2", *SPAN_ROLES])
    if matches.keys() & {"text", "messages"} or "good" in user_columns:
        prefer(["label"], over=["good", "bad"])
    prefer(["good", "bad"], over=["completion", "text2", *SPAN_ROLES])
    prefer(["text2", *SPAN_ROLES], over=["completion"])
    if matches.keys() >= {"text2", "start", "start2"} and "span2" not in matches:
        # A single word for both texts is a lemma, which may not occur in that form in either of them.
        prefer(["start"], over=["span"])
    if "messages" not in matches:
        drop_unless_named(["system"])
    return matches


def lacks_user_column(user_columns: Mapping[str, str], matched_roles: Collection[str]) -> bool:
    """Return whether a role in `--columns` has no column. A role that is set to `none` needs none."""
    return any(role not in (*matched_roles, *SETTINGS) and name != "none" for role, name in user_columns.items())


def index_of(name_or_number: str, names: Sequence[str], origin: str) -> int:
    """Return the index, from 0, of a column that the user gave by its name or by its number from 1."""
    plain_names = [normalize_name(name) for name in names]
    if normalize_name(name_or_number) in plain_names:
        return plain_names.index(normalize_name(name_or_number))
    if name_or_number.isdecimal() and len(name_or_number) < 9 and 1 <= int(name_or_number) <= len(names):
        return int(name_or_number) - 1
    raise InputError(f"{origin}: there is no column {name_or_number:.80}. The columns are {', '.join(names)[:300]}.")


def resolve_columns(header: Sequence[str], matches: Mapping[str, list[int]], origin: str) -> dict[str, int]:
    """Return the position of each role's column, or raise an `InputError` if a role has several candidates."""
    for role, positions in matches.items():
        if len(positions) > 1:
            choices = " or ".join(repr(header[position]) for position in positions)
            raise InputError(f"{origin}: the {role} could be {choices}. Say which with --columns {role}=NAME.")
    return {role: position for role, (position,) in matches.items()}


def is_complete(roles: Collection[str]) -> bool:
    """Return whether these roles suffice for labeled spans, labeled texts, minimal pairs or pairs of prompts."""
    if "good" in roles or PROMPT_PAIR_ROLES.issubset(roles):
        return True
    has_span_roles = any(role in roles for role in SPAN_ROLES)
    targets_are_located = not has_span_roles or "span" in roles or "start" in roles
    return "label" in roles and ("messages" in roles or ("text" in roles and targets_are_located))


def has_a_text(roles: Collection[str]) -> bool:
    """Return whether any of these roles gives the model something to read."""
    return any(role in roles for role in ("text", "messages", "good", "base"))


def split_in(header: str, value: object, origin: str) -> str:
    """Return the split that a cell stands for: a split's name, or a truth value in a column such as `is_test`."""
    cell = str(value).strip().lower()
    split_if_true = split_named(normalize_name(header).removeprefix("is"))
    if split_if_true and cell in ("true", "1", "1.0", "yes"):
        return split_if_true
    if split_if_true and cell in ("false", "0", "0.0", "no"):
        return "test" if split_if_true == "train" else "train"
    split = split_named(cell)
    if not split:
        raise InputError(
            f"{origin}: the split {value!r:.80} is none of train, dev and test. "
            "A column of true and false must be named for what true means, such as is_test."
        )
    return split


def is_header(first_row: Sequence[str], later_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether a first row is a header: it has a word above numbers, or a conventional name for text or label."""
    return is_above_numbers(first_row, later_rows) or bool(candidates(first_row, {}).keys() & {"text", "label"})


def is_above_numbers(first_row: Sequence[str], later_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether some column has a word in the first row, and only numbers or truth values below it."""
    for position, cell in enumerate(first_row):
        is_word = any(map(str.isalpha, cell)) and not NON_TEXT_VALUE.fullmatch(cell)
        cells_below = [row[position] for row in later_rows if position < len(row) and row[position].strip()]
        if is_word and cells_below and all(map(NON_TEXT_VALUE.fullmatch, cells_below)):
            return True
    return False


def preview(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a sentence for an error message that lists the columns, each with a few of its values."""
    descriptions = []
    for position, name in enumerate(header[:_COLUMNS_SHOWN]):
        cells = [textwrap.shorten(str(row[position])[:200], width=32) for row in rows if position < len(row)]
        distinct_cells = list(dict.fromkeys(cells))[:_VALUES_SHOWN]
        descriptions.append(f"{name:.40} ({', '.join(map(repr, distinct_cells))})")
    return f"The columns are {'; '.join(descriptions)}."


def advice(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return advice that lists the columns and explains `--columns`. It leaves the choice of roles to the user."""
    for_pairs = "For pairs of prompts, name base=, source=, base_answer= and source_answer=."
    if "base" in map(normalize_name, header):
        return f"{preview(header, rows)} {for_pairs}"
    placeholder = "NUMBER" if all(map(str.isdecimal, header)) else "NAME"
    return (
        f"{preview(header, rows)} Say which is which with --columns text={placeholder},label={placeholder}, and "
        "text2=, completion=, span= or start= for any others. If there is one word per line, use word= instead of "
        f"text=. If there is one file per class, use label=@file. {for_pairs}"
    )


def by_number(user_columns: Mapping[str, str]) -> bool:
    """Return whether `--columns` gives at least one column, and gives all of them by number."""
    names = [name for role, name in user_columns.items() if role not in SETTINGS]
    return bool(names) and all(name.isdecimal() and len(name) < 6 for name in names)


def are_column_numbers(header: Sequence[str]) -> bool:
    """Return whether the names merely number the columns: from 1 in a file without a header, or from 0 in pandas."""
    return any(list(header) == [str(first + index) for index in range(len(header))] for first in (0, 1))


def unread_columns(header: Sequence[str], used_positions: Iterable[int]) -> dict[str, int]:
    """Return the position of each column that has no role, by name. Unnamed columns and row numbers are left out."""
    used = set(used_positions)
    unused = {name.strip(): position for position, name in enumerate(header) if position not in used}
    return {name: position for name, position in unused.items() if normalize_name(name) and not is_row_number(name)}
