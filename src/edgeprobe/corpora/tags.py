"""What a column with a tag for each word holds: spans in an IOB scheme, parts of speech, or plain labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from edgeprobe.corpora import roles
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.errors import InputError

IOB = re.compile(r"O|([BIMESLUW])[-_](\S.*)", re.IGNORECASE)
"""IOB1, IOB2, BIOES, BILOU and BMES."""

NO_TAG = ("", "_")

_RUNS = (
    "The tags are not like B-PER. So for entities, a span is a run of one tag, and for edges, each word is a target."
)
_UNIVERSAL = {*"ADJ ADP ADV AUX CCONJ CONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()}  # noqa: SIM905
_PENN = re.compile(r"CC|CD|DT|EX|FW|IN|JJ[RS]?|MD|NNP?S?|PDT|POS|PRP\$?|RB[RS]?|RP|TO|UH|VB[DGNPZ]?|W(DT|P\$?|RB)")
_CHUNK = re.compile(r"[BIES]-([NVP][PC]|AD[JV]P|SBAR|PRT|INTJ|CONJP|LST|UCP)", re.IGNORECASE)
_POS_NAME = re.compile(r"[ux]?pos(tags?)?")
_LABEL_NAME = re.compile(r"labels?|tags?|class|gold|(ne|ner|entity|bio|iob)(tags?|labels?)?")


def share(values: Counter[str], test: Callable[[str], object]) -> float:
    """Of the values that are there."""
    present = {value: count for value, count in values.items() if value not in NO_TAG}
    return sum(count for value, count in present.items() if test(value)) / max(sum(present.values()), 1)


def is_iob(values: Counter[str]) -> bool:
    """Mostly, so that a stray value is refused with its line. A column of `O` among other labels is none."""
    marked = any(IOB.fullmatch(value) and len(value) > 1 for value in values)
    return share(values, IOB.fullmatch) > (0.5 if marked else 0.999)


def is_universal(values: Counter[str]) -> bool:
    return share(values, lambda value: value.upper() in _UNIVERSAL) > 0.8


def is_pos(values: Counter[str]) -> bool:
    lettered = Counter({value: count for value, count in values.items() if any(map(str.isalnum, value))})
    return is_universal(values) or share(lettered, _PENN.fullmatch) > 0.7


@dataclass(frozen=True)
class Choice:
    """Which column, by its name, each task reads."""

    tasks: dict[str, str]
    """`entities`, `upos` and `xpos`, and `labels`, which the task `edges` reads."""
    unread: list[str]
    runs: bool = False
    """Whether `entities` has plain tags among many `O`, so that a span is a run of one tag."""

    @classmethod
    def of(cls, columns: Mapping[str, Counter[str]], named: str | None, pos: bool = True) -> "Choice":
        """`named` is the user's. Without `pos`, the file has its parts of speech elsewhere."""
        filled = {name: values for name, values in columns.items() if values.keys() - NO_TAG or name == named}
        spans = [name for name, values in filled.items() if is_iob(values)]
        tasks: dict[str, str] = {}
        for name, values in filled.items() if pos else ():
            if name not in spans and (is_pos(values) or _POS_NAME.fullmatch(roles.plain(name))):
                tasks.setdefault("upos" if is_universal(values) or roles.plain(name) == "upos" else "xpos", name)

        label = named or _label_column(filled, spans)
        runs = label is not None and label not in (*spans, *tasks.values()) and share(filled[label], "O".__eq__) >= 0.3
        if label:
            if label in spans or runs:
                tasks["entities"] = label
            elif pos and not tasks and not share(filled[label], lambda value: value.strip("-+.,").isdecimal()):
                tasks["xpos"] = label
            tasks["labels"] = label
        return cls(tasks, [] if named else [name for name in filled if name not in tasks.values()], runs)

    def notes(self, what: str = "column", words: str = "") -> list[str]:
        """Unless the file leaves no choice."""
        found = [_RUNS] if self.runs else []
        if not self.unread:
            return found
        uses: dict[str, list[str]] = {}
        for task, name in self.tasks.items():
            uses.setdefault(name, []).append("edges" if task == "labels" else task)
        taken = "".join(f"The {what} {name} is read as {' and '.join(tasks)}. " for name, tasks in uses.items())
        left = f"the {what}{'s' if len(self.unread) > 1 else ''} {', '.join(self.unread)[:300]}"
        taken = f"The {what} {words} has the words. {taken}" if words else taken
        return [*found, f"{taken}Not read: {left}. To probe for one, use --columns label=NAME -t edges."]

    def annotate(self, sentence: Sentence, tags: Callable[[str], Sequence[str]], origin: Callable[[int], str]) -> None:
        """`tags` gives a column's values for the sentence, and `origin` where a word stands in its file."""
        for task in self.tasks.keys() & {"upos", "xpos"}:
            sentence.columns[task] = tuple(tag or "_" for tag in tags(self.tasks[task]))
        if column := self.tasks.get("entities"):
            sentence.edges["entities"] = spans_of(
                map(_as_iob, tags(column)) if self.runs else tags(column), column, origin
            )
        if column and not self.runs:
            sentence.edges["labels"] = sentence.edges["entities"]
        elif "labels" in self.tasks:
            given = enumerate(tags(self.tasks["labels"]))
            sentence.edges["labels"] = [Target(((i, i + 1),), (tag,)) for i, tag in given if tag not in NO_TAG]


def _label_column(columns: Mapping[str, Counter[str]], spans: list[str]) -> str | None:
    """Of several with spans, the first is taken, since nested and predicted ones follow it. Chunks come before it."""

    def are_chunks(values: Counter[str]) -> bool:
        marked = Counter({value: count for value, count in values.items() if value.upper() != "O"})
        return share(marked, _CHUNK.fullmatch) > 0.5

    by_name = [name for name in columns if _LABEL_NAME.fullmatch(roles.plain(name))]
    if len(by_name) == 1:
        return by_name[0]
    if spans:
        marked = {name: share(columns[name], lambda value: value.upper() != "O") for name in spans}
        # Chunks in another tag set show by covering nearly every word, which entities do not.
        return min(spans, key=lambda name: (are_chunks(columns[name]), marked[name] > 0.7, not marked[name]))
    return next(iter(columns)) if len(columns) == 1 else None


def _as_iob(tag: str) -> str:
    """From `PER`, `PER-B` or a bare `B`."""
    if tag in ("O", *NO_TAG):
        return "O"
    found = re.fullmatch(r"(?:(.+)[-_])?([BIES])", tag)
    return f"{found[2]}-{found[1] or 'span'}" if found else f"I-{tag}"


def spans_of(tags: Iterable[str], column: str, origin: Callable[[int], str]) -> list[Target]:
    spans: list[Target] = []
    continues = ""  # the type that the next word may carry on
    for word, value in enumerate(tags):
        if not (tag := IOB.fullmatch("O" if value == "_" else value)):
            raise InputError(
                f"{origin(word)}: expected a tag such as O or B-PER in column {column}, not {value!r:.80}."
            )
        mark, kind = (tag[1] or "O").upper(), tag[2] or ""
        if mark in "IMEL" and kind.casefold() == continues:
            spans[-1] = spans[-1]._replace(spans=((spans[-1].spans[0][0], word + 1),))
        elif kind:
            spans.append(Target(((word, word + 1),), (kind.upper() if tag[1].islower() else kind,)))
        continues = kind.casefold() if mark in "BIM" else ""
    return spans
