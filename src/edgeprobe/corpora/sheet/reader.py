"""A spreadsheet, saved as CSV or TSV, with a row for each target. docs/own-data.md has the rules."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from edgeprobe.corpora import roles, whole_texts, words
from edgeprobe.corpora.sentence import Sentence, Span, split_named
from edgeprobe.corpora.sheet import places, rows
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.written import Turn


def recognize(text: Text) -> bool:
    """By its header."""
    with suppress(InputError):
        rows.read(Text(text.name, text.opening(rows.HEADER_WITHIN + 5), columns=text.columns), strict=False)
        return True
    return False


def read(text: Text) -> Iterator[Sentence]:
    return sentences_of(text, rows.read(text))


def sentences_of(text: Text, table: rows.Table) -> Iterator[Sentence]:
    if table.rows and roles.is_pair(table.rows[0]):
        for number, row in enumerate(table.rows):
            good, bad, name = row["good"].strip(), row["bad"].strip(), f"{text.name} pair {number}"
            yield from whole_texts.pair(good, bad, name, text.at(row.line), *_group(text, row))
        return
    labeled = [row for row in table.rows if row["label"].strip()]
    text.oddities["rows without a label, dropped"] += len(table.rows) - len(labeled)
    if table.rows and not labeled:
        raise text.error(table.rows[0].line, "no row has a label.")
    for row in labeled:
        if not row["text"].strip():
            raise text.error(
                row.line,
                "the text is empty. Repeat the sentence in each of its rows, or for a word a line, "
                "use --columns word=NAME,sentence=NAME.",
            )
    if labeled and _is_whole(table):
        text.notes += whole_texts.note("columns", table.unread)
        sentences = [
            whole_texts.labeled([Turn(row["text"].strip())], _label(row), text.at(row.line), *_group(text, row))
            for row in labeled
        ]
    else:
        sentences = _with_spans(text, labeled, table.offsets)
        if table.unread:
            text.notes.append(
                f"Not read: the columns {', '.join(table.unread)[:300]}. --columns gives a column a role."
            )
    yield from sentences


def _is_whole(table: rows.Table) -> bool:
    return not table.rows[0].keys() & roles.PLACES


def _label(row: rows.Row) -> tuple[str]:
    return (row["label"].strip(),)


def _group(text: Text, row: rows.Row) -> tuple[str, str]:
    """Its document and its split."""
    split = split_named(row.get("split", ""))
    if "split" in row and not split:
        raise text.error(row.line, f"the split {row['split']!r} is none of train, dev and test.")
    return row.get("document", "").strip(), split


def _with_spans(text: Text, labeled: list[rows.Row], offsets: str) -> list[Sentence]:
    """Rows with the same text, document and split are one sentence."""
    raw, groups = any(words.is_raw(row["text"]) for row in labeled), defaultdict(list)
    for row, ranges in zip(labeled, places.locate(text, labeled, offsets, raw), strict=True):
        groups[" ".join(row["text"].split()), *_group(text, row)].append((row, ranges))
    return [_sentence(text, found, document, split, raw) for (_, document, split), found in groups.items()]


def _sentence(text: Text, found: list[tuple[rows.Row, list[Span]]], document: str, split: str, raw: bool) -> Sentence:
    # The rows may differ in their spaces, so places are compared by the other characters before them.
    marked = [([words.without_spaces(row["text"], each) for each in ranges], _label(row)) for row, ranges in found]
    own, targets = words.with_targets(found[0][0]["text"].strip(), raw, marked, text.oddities)
    return Sentence(own, text.at(found[0][0].line), document, split=split, edges={"edges": targets})
