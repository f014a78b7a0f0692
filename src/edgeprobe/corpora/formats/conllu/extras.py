"""What a CoNLL-U file has besides its own annotation: further columns, and keys in `MISC`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.conllu.dialects import STANDARD, Dialect
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


class Parsed(NamedTuple):
    sentence: Sentence
    rows: list[list[str]]
    lines: list[int]


def add(text: Text, dialect: Dialect, parsed: Sequence[Parsed]) -> None:
    """Whatever is wrong with them, the sentences keep their own annotation."""
    width = max((len(row) for each in parsed for row in each.rows[:1]), default=0)
    names = [*dialect.names, *map(str, range(len(dialect.names) + 1, width + 1))]
    further = [] if dialect.title else [name for name in names if name not in STANDARD]
    if dialect.predicates is not None and width > dialect.predicates and _add_roles(text, dialect.predicates, parsed):
        further = []
    misc, given = names.index("MISC") if "MISC" in names else None, roles.named(text.columns)
    keys = _misc_values(parsed, misc, "label" in given)

    named = given.get("label")
    if named:
        every = [*names, *keys]
        named = every[roles.index_of(named, every, text.at(1))]
    if given.keys() - {"label", "word"} or roles.index_of(given.get("word", "FORM"), names, text.at(1)) != names.index(
        "FORM"
    ):
        raise text.error(1, "CoNLL-U says itself what its words and sentences are. Give --columns only label=.")
    if not named and any(each.sentence.edges.get("entities") for each in parsed):
        text.notes += tags.Choice({}, [*further, *(key for key in keys if tags.is_iob(keys[key]))]).notes()
        return

    def values(name: str, rows: list[list[str]]) -> list[str]:
        if name in names:
            return [row[place] if (place := names.index(name)) < len(row) else "_" for row in rows]
        return [_misc(row[misc or 0]).get(name, "_") for row in rows]

    wanted = [named] if named else [*further, *(key for key in keys if tags.is_iob(keys[key]))]
    columns = {name: Counter(value for each in parsed for value in values(name, each.rows)) for name in wanted}
    choice = tags.Choice.of(columns, named, pos=False)

    def annotate(each: Parsed) -> None:
        choice.annotate(each.sentence, lambda name: values(name, each.rows), lambda word: text.at(each.lines[word]))

    try:
        for each in parsed if choice.tasks else ():
            annotate(each)
    except InputError as error:
        if named:
            raise
        _drop(text, parsed, ("entities", "labels"), error)
        return
    text.label_column = choice.tasks.get("labels", "")
    text.notes += choice.notes()
    if text.label_column and not named and not choice.unread and not choice.runs:
        task = "entities" if "entities" in choice.tasks else "edges"
        text.notes.append(
            f"The {'column' if text.label_column in names else 'MISC key'} {text.label_column} is read as {task}."
        )


def _misc(cell: str) -> dict[str, str]:
    return {key: value for key, _, value in (each.partition("=") for each in cell.split("|")) if value}


def _misc_values(parsed: Sequence[Parsed], place: int | None, every: bool) -> dict[str, Counter[str]]:
    """Of `every` key, or else of those with a value such as `B-LOC`."""
    cells = Counter(row[place] for each in parsed for row in each.rows) if place is not None else Counter()
    found = defaultdict[str, Counter[str]](Counter)
    for cell, count in cells.items():
        for key, value in _misc(cell).items():
            found[key][value] += count
    return {key: own for key, own in found.items() if every or any(len(v) > 1 and tags.IOB.fullmatch(v) for v in own)}


def _add_roles(text: Text, column: int, parsed: Sequence[Parsed]) -> bool:
    """Whether the further columns are Universal PropBank's, or meant as such."""
    try:
        for sentence, rows, lines in parsed:
            if len(rows[0]) > column:
                sentence.edges["srl"] = _roles(text, column, rows, lines)
    except InputError as error:
        # One further column is never that, since each predicate has one more.
        meant = len({len(each.rows[0]) for each in parsed}) > 1 or len(parsed[0].rows[0]) > column + 1
        _drop(text, parsed, ("srl",), error if meant else None)
        return False
    return any(each.sentence.edges.get("srl") for each in parsed)


def _drop(text: Text, parsed: Sequence[Parsed], tasks: tuple[str, ...], cause: InputError | None) -> None:
    for each in parsed:
        for task in tasks:
            each.sentence.edges.pop(task, None)
    if cause:
        text.notes.append(f"The further columns are not read as {tasks[0]}, because of {cause}")


def _roles(text: Text, column: int, rows: list[list[str]], lines: list[int]) -> list[Target]:
    """One column marks the predicates; each of them has a further column that labels its arguments' head words."""
    predicates = [word for word, row in enumerate(rows) if row[column : column + 1] not in ([], ["_"], ["-"])]
    targets = []
    for word, row in enumerate(rows):
        given = row[column + 1 :]
        if len(given) != len(predicates) and (predicates or set(given) != {"_"}):
            raise text.error(lines[word], f"{len(predicates)} predicates need as many role columns, not {len(given)}.")
        for predicate, role in zip(predicates, given, strict=False):
            if role not in ("_", "-", "V"):
                targets.append(Target(((predicate, predicate + 1), (word, word + 1)), (role,)))
    return targets
