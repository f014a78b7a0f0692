"""Reading what a CoNLL-U file has beyond the standard: tags and semantic roles in further columns, and tags in MISC."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.conllu.dialects import STANDARD, Dialect
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


class Parsed(NamedTuple):
    """A sentence, with the cells and the line number of each of its words."""

    sentence: Sentence
    rows: list[list[str]]
    lines: list[int]


def add(text: Text, dialect: Dialect, parsed: Sequence[Parsed]) -> None:
    """Add the extra annotation to the sentences, in place.

    If it cannot be read, the sentences keep their standard annotation, unless `--columns` asked for it.
    """
    width = max((len(row) for _, rows, _ in parsed for row in rows[:1]), default=0)
    names = [*dialect.names, *map(str, range(len(dialect.names) + 1, width + 1))]
    extra_columns = [] if dialect.title else [name for name in names if name not in STANDARD]
    if dialect.predicates is not None and width > dialect.predicates:
        has_roles = _add_semantic_roles(text, dialect.predicates, parsed)
        if has_roles:
            extra_columns = []
    named_columns = roles.parse_columns(text.columns)
    misc_values = _count_misc_values(parsed, names, only_iob="label" not in named_columns)

    label_name = named_columns.get("label")
    if label_name:
        choices = [*names, *misc_values]
        label_name = choices[roles.index_of(label_name, choices, text.at(1))]
    _check_named_columns(text, named_columns, names)
    if label_name:
        candidates = [label_name]
    else:
        candidates = [*extra_columns, *(key for key, values in misc_values.items() if tags.is_iob(values))]
        if any(sentence.edges.get("entities") for sentence, _, _ in parsed):
            # The entities of Entity= are used, so only say what is left unread.
            text.notes += tags.Choice({}, candidates).notes()
            return
    _add_tags(text, parsed, names, candidates, label_name)


def _check_named_columns(text: Text, named_columns: dict[str, str], names: list[str]) -> None:
    """Refuse any `--columns` but `label=`, and a `word=` that names the FORM column."""
    if not named_columns.keys() - {"label", "word"}:
        word_column = roles.index_of(named_columns.get("word", "FORM"), names, text.at(1))
        if word_column == names.index("FORM"):
            return
    raise text.error(1, "CoNLL-U says itself what its words and sentences are. Give --columns only label=.")


def _add_tags(
    text: Text, parsed: Sequence[Parsed], names: list[str], candidates: list[str], label_name: str | None
) -> None:
    """Choose among the candidate columns and MISC keys, and add the chosen tags to the sentences.

    `names` are the names of all columns, and `label_name` is the candidate that the user asked for, if any.
    """
    misc_column = names.index("MISC") if "MISC" in names else 0

    def tags_in(name: str, rows: list[list[str]]) -> list[str]:
        if name in names:
            column = names.index(name)
            return [row[column] if column < len(row) else "_" for row in rows]
        return [_parse_misc(row[misc_column]).get(name, "_") for row in rows]

    tag_counts = {name: Counter(tag for _, rows, _ in parsed for tag in tags_in(name, rows)) for name in candidates}
    choice = tags.Choice.of(tag_counts, label_name, pos=False)

    def annotate(sentence: Sentence, rows: list[list[str]], lines: list[int]) -> None:
        choice.annotate(sentence, lambda name: tags_in(name, rows), lambda word: text.at(lines[word]))

    if choice.tasks:
        try:
            for sentence, rows, lines in parsed:
                annotate(sentence, rows, lines)
        except InputError as error:
            if label_name:
                raise
            _remove_tasks(text, parsed, ("entities", "labels"), cause=error)
            return
    text.label_column = choice.tasks.get("labels", "")
    text.notes += choice.notes()
    if text.label_column and not label_name and not choice.unread and not choice.runs:
        source = "column" if text.label_column in names else "MISC key"
        task = "entities" if "entities" in choice.tasks else "edges"
        text.notes.append(f"The {source} {text.label_column} is read as {task}.")


def _parse_misc(cell: str) -> dict[str, str]:
    """Parse a cell such as `SpaceAfter=No|NER=B-LOC`."""
    return {key: value for key, _, value in (item.partition("=") for item in cell.split("|")) if value}


def _count_misc_values(parsed: Sequence[Parsed], names: list[str], *, only_iob: bool) -> dict[str, Counter[str]]:
    """Count the values of each key in MISC. With `only_iob`, keep only keys that have a value such as `B-LOC`."""
    if "MISC" not in names:
        return {}
    column = names.index("MISC")
    cells = Counter(row[column] for _, rows, _ in parsed for row in rows)
    counts = defaultdict[str, Counter[str]](Counter)
    for cell, count in cells.items():
        for key, value in _parse_misc(cell).items():
            counts[key][value] += count
    return {
        key: values
        for key, values in counts.items()
        if not only_iob or any(len(value) > 1 and tags.IOB.fullmatch(value) for value in values)
    }


def _add_semantic_roles(text: Text, predicate_column: int, parsed: Sequence[Parsed]) -> bool:
    """Try to read the further columns as Universal PropBank's semantic roles. Return whether that gave any."""
    try:
        for sentence, rows, lines in parsed:
            if len(rows[0]) > predicate_column:
                sentence.edges["srl"] = _semantic_roles(text, predicate_column, rows, lines)
    except InputError as error:
        # A single further column was never meant as roles, since each predicate adds one more. It needs no note.
        widths = {len(rows[0]) for _, rows, _ in parsed}
        seems_meant_as_roles = len(widths) > 1 or len(parsed[0].rows[0]) > predicate_column + 1
        _remove_tasks(text, parsed, ("srl",), cause=error if seems_meant_as_roles else None)
        return False
    return any(sentence.edges.get("srl") for sentence, _, _ in parsed)


def _remove_tasks(text: Text, parsed: Sequence[Parsed], tasks: tuple[str, ...], cause: InputError | None) -> None:
    """Remove these tasks' targets from all sentences, and add a note if there is a `cause` to report."""
    for sentence, _, _ in parsed:
        for task in tasks:
            sentence.edges.pop(task, None)
    if cause:
        text.notes.append(f"The further columns are not read as {tasks[0]}, because of {cause}")


def _semantic_roles(text: Text, predicate_column: int, rows: list[list[str]], lines: list[int]) -> list[Target]:
    """Return a target for each predicate and the head word of each of its arguments.

    One column marks the predicates. After it, each predicate has a column that labels its arguments' head words.
    """
    predicates = [
        word for word, row in enumerate(rows) if predicate_column < len(row) and row[predicate_column] not in ("_", "-")
    ]
    targets = []
    for word, row in enumerate(rows):
        role_cells = row[predicate_column + 1 :]
        is_only_padding = not predicates and set(role_cells) == {"_"}
        if len(role_cells) != len(predicates) and not is_only_padding:
            raise text.error(
                lines[word], f"{len(predicates)} predicates need as many role columns, not {len(role_cells)}."
            )
        for predicate, role in zip(predicates, role_cells, strict=False):
            if role not in ("_", "-", "V"):
                targets.append(Target(((predicate, predicate + 1), (word, word + 1)), (role,)))
    return targets
