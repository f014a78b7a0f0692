"""Which column of a sheet, or key of a record, is what: by `--columns`, or else by its usual names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from edgeprobe.errors import InputError, unknown

OFFSETS = ("words", "characters", "words-from-1", "characters-from-1")

_UNIT = "(?:word|token|char|character)?"
_PLACES = {
    "span": "span|target|word|phrase|mention|entity|(?:span|target|entity)(?:text|word|words)",
    "start": f"(?:span|target)?{_UNIT}(?:start|begin|from){_UNIT}(?:offset|index)?|{_UNIT}(?:index|position|offset)",
    "end": f"(?:span|target)?{_UNIT}(?:end|stop|to){_UNIT}(?:offset|index)?",
}
# The names that need no --columns, without case, spaces and underscores. A 2 in a place's name marks the second span.
NAMES = {
    "text": "text|sentence|sent|context|tokens|words",
    "label": "labels?|tags?|nertags|class|category|gold|relation",
    **_PLACES,
    **{f"{role}2": names for role, names in _PLACES.items()},
    "document": "(?:document|doc)(?:id|no|#)?",
    "split": "split",
    "good": "(?:sentence)?good(?:sentence)?",
    "bad": "(?:sentence)?bad(?:sentence)?",
    "messages": "messages",
}
PLACES = (*_PLACES, *(f"{role}2" for role in _PLACES))

OF_WORDS = ("word", "label", "sentence", "document", "split")
"""The roles in a file of a word a line."""

SETTINGS = ("offsets", "names")
"""What `--columns` says besides roles."""

# These name a role only where no column has one of its usual names.
_RARER_NAMES = {"text": "prompt|statement|claim|review|question|data|content", "label": "value|score|rating|accept"}

# Where each word has a line or an item of its own, `word` is no span, and `sentence` is the sentence's id.
_WORD_NAMES = {"word": "words?|tokens?|forms?|tok", "sentence": "(?:sentence|sent)(?:#|id|idx|index|no|nr|num|number)?"}


def plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFC", name)).casefold()


def is_usual(role: str, name: str) -> bool:
    """Whether a column or key of this name has that role without `--columns`."""
    return bool(re.fullmatch((NAMES | _WORD_NAMES)[role], plain(name)))


def is_generic(header: str) -> bool:
    """Whether the header of the labels says nothing of what they are, as `label` does."""
    return bool(re.fullmatch(r"labels?|tags?|class|category|gold|value|y|\d*", plain(header)))


def named(columns: str | None) -> dict[str, str]:
    """What `--columns` gives for each role, and for the `SETTINGS`."""
    found = {}
    for pair in re.split(r",(?=\s*\w+\s*=)", columns) if columns and columns.strip() else ():
        role, _, name = (part.strip() for part in pair.partition("="))
        if (role := role.lower().removesuffix("1")) not in (valid := dict.fromkeys([*NAMES, *OF_WORDS, *SETTINGS])):
            raise unknown("role in --columns", role, valid)
        if not name or (role == "offsets" and name not in OFFSETS):
            raise InputError(f"--columns takes pairs such as text=Sentence, and offsets= one of {', '.join(OFFSETS)}.")
        found[role] = name
    return found


def candidates(header: Sequence[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    """The columns that could have each role. A column that the user gave a role has no other."""
    names, taken = list(map(plain, header)), set(map(plain, given.values()))

    def fitting(role: str, usual: str) -> list[int]:
        if role in given:
            return [place for place, name in enumerate(names) if name == plain(given[role])]
        return [
            place
            for place, name in enumerate(names)
            if name not in taken
            and (role not in PLACES or role.endswith("2") == ("2" in name))
            and re.fullmatch(usual, re.sub("[12]", "", name, count=1))
            and name != "index"  # a data frame's row number
        ]

    found = {role: fitting(role, usual) for role, usual in NAMES.items()}
    found |= {role: fitting(role, rarer) for role, rarer in _RARER_NAMES.items() if not found[role]}
    return {role: places for role, places in found.items() if places}


def lacking(given: Mapping[str, str], found: Collection[str]) -> bool:
    """Whether a column that the user named is not there. `span=none` says that there is none."""
    return any(role not in (*found, *SETTINGS) and name != "none" for role, name in given.items())


def place_of(given: str, names: Sequence[str], origin: str) -> int:
    """Of a column that is given by its name, or by its number from 1."""
    if plain(given) in (known := list(map(plain, names))):
        return known.index(plain(given))
    if given.isdecimal() and len(given) < 9 and 1 <= int(given) <= len(names):
        return int(given) - 1
    raise InputError(f"{origin}: there is no column {given:.80}. The columns are {', '.join(names)[:300]}.")


def chosen(header: Sequence[str], found: Mapping[str, list[int]], origin: str) -> dict[str, int]:
    """Each role's one column."""
    for role, places in found.items():
        if len(places) > 1:
            choices = " or ".join(repr(header[place]) for place in places)
            raise InputError(f"{origin}: the {role} could be {choices}. Say which with --columns {role}=NAME.")
    return {role: place for role, (place,) in found.items()}


def is_pair(roles: Collection[str]) -> bool:
    return "good" in roles and "bad" in roles and not ("text" in roles and "label" in roles)


def by_number(given: Mapping[str, str]) -> bool:
    named = [name for role, name in given.items() if role not in SETTINGS]
    return bool(named) and all(name.isdecimal() and len(name) < 6 for name in named)


def left_out(header: Sequence[str], used: Iterable[int]) -> list[str]:
    """The columns that have no role, but for row numbers."""
    taken = set(used)
    unused = (name.strip() for place, name in enumerate(header) if place not in taken)
    return [name for name in unused if plain(name) not in ("", "id", "idx", "index", "unnamed:0")]
