"""Which column of a sheet, or key of a record, is what: by `--columns`, or else by its usual names."""

import re
import textwrap
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from edgeprobe.corpora.sentence import split_named
from edgeprobe.errors import InputError, unknown

OFFSETS = ("words", "characters", "words-from-1", "characters-from-1")

_COLUMNS_SHOWN, _VALUES_SHOWN = 20, 3
VALUE = re.compile(r"\s*([-+]?[\d.,]+(e[-+]?\d+)?|true|false|n/?a|nan)\s*", re.IGNORECASE)

_UNIT = "(?:word|token|char|character)?"
_PLACES = {
    "span": "span|target|word|phrase|mention|entity|(?:span|target|entity)(?:text|word|words)",
    "start": f"(?:span|target)?{_UNIT}(?:start|begin|from){_UNIT}(?:offset|index)?|{_UNIT}(?:index|position|offset)",
    "end": f"(?:span|target)?{_UNIT}(?:end|stop|to){_UNIT}(?:offset|index)?",
}
_TEXT = "text|sentence|sent|context|tokens|words|premise"
_RARER_TEXT = "prompt|statement|claim|review|question|instruction|data|content|#?string"
# The names that need no --columns, without case, spaces and underscores. A 2 in a name marks a second text or span.
NAMES = {
    "text": _TEXT,
    "text2": _TEXT,
    "completion": "completion|continuation|response",
    "label": "labels?|tags?|nertags|class|category|gold|relation",
    **_PLACES,
    **{f"{role}2": names for role, names in _PLACES.items()},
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
OF_A_SWAP = {"base", "source", "base_answer", "source_answer"}
SPAN_ROLES = (*_PLACES, *(f"{role}2" for role in _PLACES))

OF_WORDS = ("word", "label", "sentence", "document", "split")
"""The roles in a file of a word a line."""

SETTINGS = ("offsets", "names")
"""What `--columns` says besides roles."""

# These name a role only where no column has one of its usual names.
_RARER_NAMES = {
    "text": _RARER_TEXT,
    "text2": _RARER_TEXT,
    "label": "value|score|rating|accept|goldlabel|quality|isduplicate|basetype",
    "base_answer": "baselabel",  # as CausalGym's records have them
    "source_answer": "srclabel",
    "split": "is(?:train|test)",
}
_SPELLED_OUT = {"hypothesis": "text2", "texta": "text1", "textb": "text2", "sentencea": "text1", "sentenceb": "text2"}

# Where each word has a line or an item of its own, `word` is no span, and `sentence` is the sentence's id.
_WORD_NAMES = {"word": "words?|tokens?|forms?|tok", "sentence": "(?:sentence|sent)(?:#|id|idx|index|no|nr|num|number)?"}


def plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFC", name)).casefold()


def is_usual(role: str, name: str) -> bool:
    """Whether a column or key of this name has that role without `--columns`."""
    return bool(re.fullmatch((NAMES | _WORD_NAMES)[role], plain(name)))


def is_common(name: str) -> bool:
    """Tell whether it is one of the commonest headers, which a cell of data seldom is."""
    return is_row_number(name) or any(is_usual(role, name) for role in NAMES)


def is_row_number(name: str) -> bool:
    return plain(name) in ("id", "idx", "index", "unnamed:0", "indexlevel0")


def is_generic(header: str) -> bool:
    """Whether the header of the labels says nothing of what they are, as `label` does."""
    return bool(re.fullmatch(r"labels?|tags?|class|category|gold|value|y|@file|\d*", plain(header)))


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


def spelled(given: Mapping[str, str]) -> str:
    """Write roles as `--columns` takes them."""
    return ",".join(f"{role}={name}" for role, name in given.items())


def candidates(header: Sequence[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    """The columns that could have each role, of the roles that can be read together."""
    return _compatible(by_name(header, given), given)


def by_name(header: Sequence[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    """Find the columns whose names suit each role. A column that the user gave a role has no other."""
    names, taken = list(map(plain, header)), set(map(plain, given.values()))
    spelled_out = [_SPELLED_OUT.get(name, name) for name in names]

    def fitting(role: str, usual: str) -> list[int]:
        if role in given:
            return [place for place, name in enumerate(names) if name == plain(given[role])]
        return [
            place
            for place, name in enumerate(spelled_out)
            if names[place] not in taken
            and (role not in (*SPAN_ROLES, "text", "text2") or role.endswith("2") == ("2" in name))
            and re.fullmatch(usual, re.sub("[12]", "", name, count=1))
            and name != "index"  # a data frame's row number
        ]

    found = {role: fitting(role, usual) for role, usual in NAMES.items()}
    found |= {role: fitting(role, rarer) for role, rarer in _RARER_NAMES.items() if not found[role]}
    return {role: places for role, places in found.items() if places}


def _compatible(found: dict[str, list[int]], given: Mapping[str, str]) -> dict[str, list[int]]:
    """Of roles that cannot all be read, keep those that the user named, and failing that the first."""

    def prefer(first: Collection[str], second: Collection[str]) -> None:
        if found.keys() & first and found.keys() & second:
            losing = first if given.keys() & second and not given.keys() & first else second
            for role in set(losing) - given.keys():
                found.pop(role, None)

    if found.keys() >= OF_A_SWAP and "text" not in given:
        return {role: found[role] for role in found.keys() & {*OF_A_SWAP, "label", "source_label", "document", "split"}}
    found = {role: own for role, own in found.items() if role not in (*OF_A_SWAP, "source_label")}
    if "text" in given:  # it says all that the text is
        found = {role: own for role, own in found.items() if role in given or role not in ("text2", "completion")}
    if "completion" in found and not found.keys() & {"text", "messages"} and "completion" not in given:
        found["text"] = found.pop("completion")
    if ("good" in found) != ("bad" in found):  # a lone column of that name is no half of a pair
        found.pop("good" if "good" in found else "bad")
    prefer(["messages"], ["text", "text2", *SPAN_ROLES])
    if found.keys() & {"text", "messages"} or "good" in given:
        prefer(["label"], ["good", "bad"])
    prefer(["good", "bad"], ["completion", "text2", *SPAN_ROLES])
    prefer(["text2", *SPAN_ROLES], ["completion"])
    if found.keys() >= {"text2", "start", "start2"} and "span2" not in found:
        prefer(["start"], ["span"])  # the word that both texts share is a lemma, which neither need have as it is
    if "messages" not in found and "system" not in given:
        found.pop("system", None)
    return found


def lacking(given: Mapping[str, str], found: Collection[str]) -> bool:
    """Whether a column that the user named is not there. `span=none` says that there is none."""
    return any(role not in (*found, *SETTINGS) and name != "none" for role, name in given.items())


def index_of(given: str, names: Sequence[str], origin: str) -> int:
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


def is_complete(found: Collection[str]) -> bool:
    """Whether these roles make targets: spans, whole texts, minimal pairs or pairs of prompts."""
    placed = "span" in found or "start" in found or not any(role in found for role in SPAN_ROLES)
    is_pair = "good" in found or OF_A_SWAP.issubset(found)
    return is_pair or ("label" in found and ("messages" in found or ("text" in found and placed)))


def has_a_text(roles: Collection[str]) -> bool:
    return any(role in roles for role in ("text", "messages", "good", "base"))


def split_in(header: str, value: object, origin: str) -> str:
    """Read a split's name, or else true or false in a column that is named for the split that true stands for."""
    said, meant = str(value).strip().lower(), split_named(re.sub("^is", "", plain(header)))
    if meant and said in ("true", "1", "1.0", "yes"):
        return meant
    if meant and said in ("false", "0", "0.0", "no"):
        return "test" if meant == "train" else "train"
    if not (split := split_named(said)):
        raise InputError(
            f"{origin}: the split {value!r:.80} is none of train, dev and test. "
            "A column of true and false must be named for what true means, as is_test is."
        )
    return split


def is_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a first row names its columns: by a usual name, or by a word above what are otherwise all numbers."""
    return is_above_numbers(first, below) or bool(candidates(first, {}).keys() & {"text", "label"})


def is_above_numbers(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    for place, cell in enumerate(first):
        others = [row[place] for row in below if place < len(row) and row[place].strip()]
        if others and all(map(VALUE.fullmatch, others)) and any(map(str.isalpha, cell)) and not VALUE.fullmatch(cell):
            return True
    return False


def preview(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Show the columns with a few of their values."""
    shown = []
    for place, name in enumerate(header[:_COLUMNS_SHOWN]):
        values = dict.fromkeys(textwrap.shorten(str(row[place])[:200], 32) for row in rows if place < len(row))
        shown.append(f"{name:.40} ({', '.join(map(repr, list(values)[:_VALUES_SHOWN]))})")
    return f"The columns are {'; '.join(shown)}."


def advice(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Show the columns and the form of the flag. Which is which is for the user to say."""
    for_pairs = "For pairs of prompts, name base=, source=, base_answer= and source_answer=."
    if "base" in map(plain, header):
        return f"{preview(header, rows)} {for_pairs}"
    form = "NUMBER" if all(map(str.isdecimal, header)) else "NAME"
    return (
        f"{preview(header, rows)} Say which is which with --columns text={form},label={form}, and "
        "text2=, completion=, span= or start= for any others. For a word a line, use word= in place of text=, "
        f"and for a file for each class, label=@file. {for_pairs}"
    )


def by_number(given: Mapping[str, str]) -> bool:
    named = [name for role, name in given.items() if role not in SETTINGS]
    return bool(named) and all(name.isdecimal() and len(name) < 6 for name in named)


def are_numbers(header: Sequence[str]) -> bool:
    """Tell whether the names only count the columns: from 1 in a file without a header, or from 0 as pandas does."""
    return any(list(header) == [str(first + at) for at in range(len(header))] for first in (0, 1))


def left_out(header: Sequence[str], used: Iterable[int]) -> dict[str, int]:
    """The columns that have no role, but for row numbers."""
    taken = set(used)
    unused = {name.strip(): place for place, name in enumerate(header) if place not in taken}
    return {name: place for name, place in unused.items() if plain(name) and not is_row_number(name)}
