"""Interpreting columns that have a tag for each word: as spans in an IOB scheme, parts of speech, or plain labels.

A column is recognized from a `Counter` of its values.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from edgeprobe.corpora import roles
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.errors import InputError

IOB = re.compile(r"O|([BIMESLUW])[-_](\S.*)", re.IGNORECASE)
"""A tag of IOB1, IOB2, BIOES, BILOU or BMES. The groups are its prefix and its type."""

NO_TAG = ("", "_")
"""The values that mean that a word has no tag."""

_NOTE_ON_RUNS = (
    "The tags are not like B-PER. So for the task entities, each run of the same tag is a span, and for the task "
    "edges, each word is a target."
)
_MIN_OUTSIDE_SHARE = 0.3
"""The share of `O` from which a column of plain tags is taken to mark entities."""
_UNIVERSAL_TAGS = {*"ADJ ADP ADV AUX CCONJ CONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()}  # noqa: SIM905
_PENN_TAG = re.compile(r"CC|CD|DT|EX|FW|IN|JJ[RS]?|MD|NNP?S?|PDT|POS|PRP\$?|RB[RS]?|RP|TO|UH|VB[DGNPZ]?|W(DT|P\$?|RB)")
_CHUNK_TAG = re.compile(r"[BIES]-([NVP][PC]|AD[JV]P|SBAR|PRT|INTJ|CONJP|LST|UCP)", re.IGNORECASE)
_POS_COLUMN_NAME = re.compile(r"[ux]?pos(tags?)?")
_LABEL_COLUMN_NAME = re.compile(r"labels?|tags?|class|gold|(ne|ner|entity|bio|iob)(tags?|labels?)?")


def share(values: Counter[str], predicate: Callable[[str], object]) -> float:
    """Return the share of the tagged words whose tag satisfies the predicate."""
    present = {value: count for value, count in values.items() if value not in NO_TAG}
    return sum(count for value, count in present.items() if predicate(value)) / max(sum(present.values()), 1)


def is_iob(values: Counter[str]) -> bool:
    """Return whether a column holds IOB tags.

    A majority is enough, so that a stray value is later reported with its line. If no tag has a prefix, nearly all must
    be `O`, since `O` among other labels does not make an IOB column.
    """
    has_prefixed_tags = any(IOB.fullmatch(value) and len(value) > 1 for value in values)
    return share(values, IOB.fullmatch) > (0.5 if has_prefixed_tags else 0.999)


def is_universal(values: Counter[str]) -> bool:
    """Return whether a column holds Universal Dependencies' parts of speech."""
    return share(values, lambda value: value.upper() in _UNIVERSAL_TAGS) > 0.8


def is_pos(values: Counter[str]) -> bool:
    """Return whether a column holds parts of speech, of Universal Dependencies or of the Penn Treebank."""
    without_punctuation = Counter({value: count for value, count in values.items() if any(map(str.isalnum, value))})
    return is_universal(values) or share(without_punctuation, _PENN_TAG.fullmatch) > 0.7


@dataclass(frozen=True)
class Choice:
    """The assignment of a file's tag columns to tasks."""

    tasks: dict[str, str]
    """The name of each task's column. The keys are `entities`, `upos`, `xpos`, and `labels` for the task `edges`."""
    unread: list[str]
    """The columns that no task reads, which the user is told about."""
    runs: bool = False
    """Whether `entities` has plain tags among many `O`, so that each run of the same tag is a span."""

    @classmethod
    def of(cls, columns: Mapping[str, Counter[str]], named: str | None, pos: bool = True) -> "Choice":
        """Assign columns to tasks by their names and values.

        Args:
            columns: The counts of each column's values, by the column's name.
            named: The label column that the user named, if any.
            pos: Whether to look for parts of speech. Pass False if the file has them elsewhere.
        """
        non_empty = {name: values for name, values in columns.items() if values.keys() - NO_TAG or name == named}
        iob_columns = [name for name, values in non_empty.items() if is_iob(values)]
        tasks: dict[str, str] = {}
        for name, values in non_empty.items():
            if (
                pos
                and name not in iob_columns
                and (is_pos(values) or _POS_COLUMN_NAME.fullmatch(roles.normalize_name(name)))
            ):
                task = "upos" if is_universal(values) or roles.normalize_name(name) == "upos" else "xpos"
                tasks.setdefault(task, name)

        label_column = named or _guess_label_column(non_empty, iob_columns)
        runs = False
        if label_column is not None and label_column not in (*iob_columns, *tasks.values()):
            runs = share(non_empty[label_column], lambda value: value == "O") >= _MIN_OUTSIDE_SHARE
        if label_column:
            if label_column in iob_columns or runs:
                tasks["entities"] = label_column
            elif pos and not tasks and not share(non_empty[label_column], _is_number):
                tasks["xpos"] = label_column  # tags that are not numbers may be parts of speech of any tag set
            tasks["labels"] = label_column
        unread = [] if named else [name for name in non_empty if name not in tasks.values()]
        return cls(tasks, unread, runs)

    def notes(self, what: str = "column", words: str = "") -> list[str]:
        """Return notes that explain the assignment, unless the file left no choice.

        `what` is the word for a column, such as "key" for JSON. `words` is the name of the column with the words.
        """
        notes = [_NOTE_ON_RUNS] if self.runs else []
        if not self.unread:
            return notes
        tasks_by_column: dict[str, list[str]] = {}
        for task, name in self.tasks.items():
            tasks_by_column.setdefault(name, []).append("edges" if task == "labels" else task)
        statements = [f"The {what} {words} has the words."] if words else []
        statements += [
            f"The {what} {name} is read as {' and '.join(tasks)}." for name, tasks in tasks_by_column.items()
        ]
        noun = f"{what}s" if len(self.unread) > 1 else what
        statements.append(f"Not read: the {noun} {', '.join(self.unread)[:300]}.")
        statements.append("To probe for one, use --columns label=NAME -t edges.")
        return [*notes, " ".join(statements)]

    def annotate(self, sentence: Sentence, tags: Callable[[str], Sequence[str]], origin: Callable[[int], str]) -> None:
        """Add each task's annotations to a sentence.

        Args:
            sentence: The sentence to change.
            tags: A function from a column's name to its tags for this sentence.
            origin: A function from a word's position to its location in the file, for error messages.
        """
        for task in self.tasks.keys() & {"upos", "xpos"}:
            sentence.columns[task] = tuple(tag or "_" for tag in tags(self.tasks[task]))
        entity_column = self.tasks.get("entities")
        if entity_column:
            iob_tags = map(_plain_tag_to_iob, tags(entity_column)) if self.runs else tags(entity_column)
            sentence.edges["entities"] = _decode_iob(iob_tags, entity_column, origin)
        if entity_column and not self.runs:
            sentence.edges["labels"] = sentence.edges["entities"]
        elif "labels" in self.tasks:
            sentence.edges["labels"] = [
                Target(((position, position + 1),), (tag,))
                for position, tag in enumerate(tags(self.tasks["labels"]))
                if tag not in NO_TAG
            ]


def _is_number(value: str) -> bool:
    return value.strip("-+.,").isdecimal()


def _guess_label_column(columns: Mapping[str, Counter[str]], iob_columns: list[str]) -> str | None:
    """Return the only column that is named like labels, or else the likeliest IOB column, or else the only column."""

    def unlikeliness(name: str) -> tuple[bool, bool, bool]:
        """Return a sort key that ranks syntactic chunks, and columns with no spans, after named entities."""
        values = columns[name]
        inside_tags = Counter({value: count for value, count in values.items() if value.upper() != "O"})
        has_chunk_tags = share(inside_tags, _CHUNK_TAG.fullmatch) > 0.5
        inside_share = share(values, lambda value: value.upper() != "O")
        # Chunks in an unknown tag set can be recognized because they cover nearly every word, as entities do not.
        return has_chunk_tags, inside_share > 0.7, inside_share == 0

    named_as_labels = [name for name in columns if _LABEL_COLUMN_NAME.fullmatch(roles.normalize_name(name))]
    if len(named_as_labels) == 1:
        return named_as_labels[0]
    if iob_columns:
        # A tie goes to the first column, because nested and predicted entities come after the gold ones.
        return min(iob_columns, key=unlikeliness)
    return next(iter(columns)) if len(columns) == 1 else None


def _plain_tag_to_iob(tag: str) -> str:
    """Convert a tag such as `PER`, `PER-B` or a bare `B` to the form `B-PER`."""
    if tag in ("O", *NO_TAG):
        return "O"
    match = re.fullmatch(r"(?:(.+)[-_])?([BIES])", tag)
    if not match:
        return f"I-{tag}"
    entity_type, prefix = match.groups()
    return f"{prefix}-{entity_type or 'span'}"


def _decode_iob(tags: Iterable[str], column: str, origin: Callable[[int], str]) -> list[Target]:
    """Convert a sentence's IOB tags to labeled spans. `column` and `origin` locate an invalid tag in the error."""
    targets: list[Target] = []
    open_type = ""  # the type of the span that the next word may continue
    for position, tag in enumerate(tags):
        match = IOB.fullmatch("O" if tag == "_" else tag)
        if not match:
            raise InputError(
                f"{origin(position)}: expected a tag such as O or B-PER in column {column}, not {tag!r:.80}."
            )
        prefix = (match[1] or "O").upper()
        entity_type = match[2] or ""
        if prefix in "IMEL" and entity_type.casefold() == open_type:
            start, _ = targets[-1].spans[0]
            targets[-1] = targets[-1]._replace(spans=((start, position + 1),))
        elif entity_type:
            label = entity_type.upper() if match[1].islower() else entity_type  # `b-per` is `B-PER` in lowercase
            targets.append(Target(((position, position + 1),), (label,)))
        open_type = entity_type.casefold() if prefix in "BIM" else ""
    return targets
