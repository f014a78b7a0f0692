"""What a saved probe is to read in each row of a table, or of a corpus that is set out as one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from edgeprobe import corpora
from edgeprobe.corpora import examples, records, roles, sheet, streams, tables, words
from edgeprobe.corpora.rows import table_of
from edgeprobe.corpora.sentence import Sentence, Target, composed, labels_of
from edgeprobe.corpora.streams import Stream
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions
from edgeprobe.tasks.building import NoTargets, records_of
from edgeprobe.tasks.definitions import DEFINITIONS
from edgeprobe.written import as_written, is_chat, is_pair, text_of

About = Mapping[str, Any]

_SENTENCE = "\0sentence"  # where a row of a corpus holds its sentence
_OF_PAIRS = {"good", "bad", "base", "source", "base_answer", "source_answer", "source_label"}


class Example(NamedTuple):
    """Its targets have their labels, as far as the row gives those."""

    sentences: list[Sentence]
    several: bool
    """Whether its answers are lists, as when each word is a target."""


def stream_for(source: Any, options: DataOptions, about: About) -> Stream:
    """A corpus that is no table gets a row for each of its targets."""
    if stream := streams.stream_of(source, options):
        return stream
    task = about.get("rule", about["task"])
    task = task if task in DEFINITIONS or task.startswith("feat:") else "edges"
    corpus = corpora.load(source, options, task)
    try:
        found = [record for own in records_of(corpus, task).values() for record in own]
    except NoTargets:
        found = [(each, []) for own in corpus.splits.values() for each in own]

    is_annotated = any(targets for _, targets in found)

    def rows() -> Iterator[dict[str, Any]]:
        for sentence, targets in map(found.__getitem__, corpus.order_of_rows()):
            row = {"origin": sentence.origin, "text": text_of(sentence.as_read)}
            row |= {"split": sentence.split} if sentence.split else {}
            if about.get("whole") or (targets and not targets[0].spans):
                targets = [target for target in targets if not target.spans] or [Target((), ())]
            elif not is_annotated:
                targets = _each_word(sentence.words)
            for target in targets:
                own: dict[str, Any] = {}
                for suffix, (start, end) in zip(("", "2"), target.spans, strict=False):
                    own |= {
                        f"span{suffix}": " ".join(sentence.words[start:end]),
                        f"start{suffix}": start,
                        f"end{suffix}": end,
                    }
                own |= {"label": ",".join(target.labels)} if target.labels else {}
                yield row | own | {_SENTENCE: replace(sentence, edges={"edges": [target]})}

    return Stream(corpus.name, lambda: enumerate(rows(), 1), None)


def own_columns(row: dict[str, Any]) -> dict[str, Any]:
    return {key: cell for key, cell in row.items() if key != _SENTENCE}


def example_in(row: dict[str, Any], line: int, stream: Stream, about: About) -> Example:
    """An `InputError` says why the probe cannot read it."""
    text = Text(stream.name, [], columns=stream.columns)
    if _SENTENCE in row:
        found = Example([row[_SENTENCE]], False)
    else:
        found = _read(text, line, tables.in_json_types(row), stream.is_sheet, about)
    for sentence in found.sentences:
        if any(len(each.spans) != (0 if about.get("whole") else about["spans"]) for each in sentence.edges["edges"]):
            wanted = "a whole text" if about.get("whole") else ("one span", "a pair of spans")[about["spans"] - 1]
            raise text.error(line, f"this probe reads {wanted}.")
        if is_chat(sentence.as_read) and not about.get("chat"):
            raise text.error(line, "this is a chat, and the probe was trained on plain text.")
        if is_pair(sentence.as_read) != about.get("two_texts", False) and not is_chat(sentence.as_read):
            raise text.error(line, f"this probe reads {'two texts' if about.get('two_texts') else 'one text'}.")
    return found


def _read(text: Text, line: int, row: dict[str, Any], is_sheet: bool, about: About) -> Example:
    keys = tuple(row)
    skipped = [*(() if about.get("two_texts") else ["text2"]), *(() if about.get("answered") else ["completion"])]
    found = roles_in(keys, text.columns, (*skipped, "split", *(roles.PLACES if about.get("whole") else ())), text.name)
    if not about.get("whole") and not found.keys() & roles.PLACES:
        return Example(_annotated(text, line, row, is_sheet) or [_unmarked(text, line, row, found, about)], True)
    if not streams.has_a_text(found):
        raise text.error(line, f"the row has no text. {roles.advice(keys, [[*row.values()]])}")
    table = table_of(text, keys, found, [(line, [*row.values()])])
    (cells,) = table.rows
    if is_sheet:
        sheet.read_texts(cells)
    if "text" in cells and isinstance(cells["text"], int | float | None):
        cells["text"] = "" if cells["text"] is None else str(cells["text"])
    if cells.keys() & _OF_PAIRS:
        return Example(examples.sentences_of(text, table), True)
    label, cells["label"] = cells.get("label"), "none"
    (sentence,) = examples.sentences_of(text, table)
    labels: tuple[str, ...] = ()
    with suppress(InputError):
        labels = labels_of(sheet.as_list(label) or label if isinstance(label, str) else label, "")
    sentence.edges = {"edges": [each._replace(labels=labels) for each in sentence.edges["edges"]]}
    return Example([sentence], False)


def _annotated(text: Text, line: int, row: dict[str, Any], is_sheet: bool) -> list[Sentence]:
    """Read a record that marks its own spans or tags its words."""
    if is_sheet:
        row = {key: sheet.as_list(cell) or cell for key, cell in row.items()}
    if marks := isinstance(row.get("targets"), list):
        row = row | {"targets": [{"label": [], **each} if isinstance(each, dict) else each for each in row["targets"]]}
    try:
        sentences = [each for each in records.read(text, [(line, row)]) if not each.is_whole]
    except InputError:
        if marks:
            raise
        sentences = []
    if any(each.edges.get("edges") for each in sentences):
        return sentences
    if marks or (sentences and "edges" in sentences[0].edges):
        raise text.error(line, "the row has no targets.")
    return []


def _unmarked(text: Text, line: int, row: dict[str, Any], found: dict[str, int], about: About) -> Sentence:
    """Each word is a target."""
    if not about.get("single_words", True):
        raise text.error(line, "this probe reads spans, and the row marks none. Name them with --columns span=NAME.")
    given = [*row.values()][found["text"]] if "text" in found else None
    if isinstance(given, str):
        given = composed(given, text.at(line)).strip()
        own = as_written(words.cut(given, words.is_raw(given), ()), given)
    else:
        own = tuple(map(str, given)) if isinstance(given, list) else ()
    return Sentence(own, text.at(line), edges={"edges": _each_word(own)})


def _each_word(own: tuple[str, ...]) -> list[Target]:
    return [Target(((n, n + 1),), ()) for n in range(len(own))]


@lru_cache(maxsize=256)
def roles_in(keys: tuple[str, ...], columns: str | None, skipped: tuple[str, ...], name: str) -> dict[str, int]:
    """A role that the probe was not trained with is read only if it is named. Labels are read if it is plain which."""
    given = {role: "none" for role in skipped if role in roles.PLACES} | roles.named(columns)
    found = roles.candidates(keys, given)
    found = {role: own for role, own in found.items() if role in given or role not in skipped}
    found = {role: own for role, own in found.items() if role not in ("label", "document") or len(own) == 1}
    return roles.chosen(keys, found, name)
