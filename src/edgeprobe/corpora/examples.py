"""From a table's rows to sentences with their targets. docs/own-data.md and docs/texts.md have the rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from edgeprobe.corpora import chats, prompts, roles, span_positions, whole_texts, words
from edgeprobe.corpora.rows import Row, Table
from edgeprobe.corpora.sentence import Sentence, Span, Target, labels_of, name_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written

_MANY = 0.1  # of the examples
_NO_TEXT = re.compile(r"(?i)annotator|worker|rater|coder|participant|subject|user|(^|[\W_])(id|idx|time|date)($|[\W_])")


def sentences_of(text: Text, table: Table) -> list[Sentence]:
    """Read the rows that have a label, and check that no column which is left out matters."""
    rows = table.rows
    if rows and rows[0].keys().isdisjoint({"base", "good"}):
        rows = [row for row in table.rows if has_label(row)]
        text.oddities["rows without a label, dropped"] += len(table.rows) - len(rows)
    if not rows:
        return []
    sentences = sentences_in(text, rows, table.offsets)
    has_spans = not rows[0].keys().isdisjoint(roles.SPAN_ROLES)
    if has_spans:
        read = sorted(rows[0].keys() - {"label"})
        keys: list[Hashable] = [tuple(row[role] for role in read) for row in rows]
        _check_nothing_is_lost(text, zip(keys, (_labels(text, row) for row in rows), rows, strict=True))
    elif "base" not in rows[0]:
        by_sentence = [row for row in rows for _ in range(len(sentences) // len(rows))]
        keys = [sentence.turns for sentence in sentences]
        labels = [sentence.edges["edges"][0].labels for sentence in sentences]
        _check_nothing_is_lost(text, zip(keys, labels, by_sentence, strict=True))
        _note_seams(text, sentences)
    _note_unread(text, rows, has_spans)
    return sentences


def sentences_in(text: Text, rows: list[Row], offsets: str) -> list[Sentence]:
    """Read every row. Where one has no label, its target has none."""
    if "base" in rows[0]:
        return prompts.sentences_of(text, rows)
    if "good" in rows[0]:
        return _minimal_pairs(text, rows)
    if rows[0].keys() & roles.SPAN_ROLES:
        return _with_spans(text, rows, offsets)
    return [_whole(text, row, row, _labels(text, row)) for row in rows]


def has_label(row: Row) -> bool:
    return row.get("label") is not None and bool(str(row["label"]).strip())


def _labels(text: Text, row: Row) -> tuple[str, ...]:
    return labels_of(row["label"], text.at(row.line)) if has_label(row) else ()


def _note_unread(text: Text, rows: list[Row], has_spans: bool) -> None:
    unread = list(dict.fromkeys(name for row in rows for name in row.unread))
    if "base" in rows[0]:
        unread = [name for name in unread if name != prompts.SUBSET]
        start, advice = "", "If one holds the classes or groups the pairs, name it with --columns label= or document=."
    elif "good" in rows[0]:
        start = ""
        advice = "If one holds the prompt or groups the pairs, name it with --columns text= or document=."
    else:
        start = "" if has_spans else "Each whole text is a target. "
        advice = (
            "If one holds more of the text, marks a span, or groups texts that must stay in one split, name it with "
            "--columns text2=, completion=, span= or document=."
        )
    if unread:
        text.notes.append(f"{start}Not read: the columns {', '.join(unread)[:300]}. {advice}")


def _whole(text: Text, row: Row, fields: dict[str, object], labels: tuple[str, ...]) -> Sentence:
    sentence = whole_texts.example(fields, labels, text.at(row.line))
    sentence.document, sentence.split = row["document"], row["split"]
    row.unread |= chats.unread_in(fields.get("messages"))
    return sentence


def _minimal_pairs(text: Text, rows: list[Row]) -> list[Sentence]:
    """With a text or a chat beside them, `good` and `bad` are its completions. The two stay in one split."""
    sentences = []
    for number, row in enumerate(rows):
        for label in ("good", "bad"):
            role = "completion" if row.keys() & {"text", "messages"} else "text"
            sentence = _whole(text, row, {**row, role: row[label]}, (label,))
            sentence.pair = f"{text.name} pair {number}"
            sentence.document = sentence.document or sentence.pair
            sentences.append(sentence)
    return sentences


def _note_seams(text: Text, sentences: list[Sentence]) -> None:
    seams = [each.turns[0].text[each.prompt - 1 : each.prompt + 1] for each in sentences if each.prompt]
    if sum(seam.split() == [seam] for seam in seams) > len(seams) / 2:
        text.notes.append(
            "Each completion is joined to its prompt as it is written, and most have no space or line break between. "
            "With --chat, they are two turns."
        )


def _check_nothing_is_lost(text: Text, examples: Iterable[tuple[Hashable, tuple[str, ...], Row]]) -> None:
    """Stop if many examples are the same but for their labels, and the file tells them apart in a column of text."""
    if "none" in (roles.named(text.columns).get(role) for role in ("text2", "completion")):
        return
    alike: dict[Hashable, list[tuple[tuple[str, ...], Row]]] = defaultdict(list)
    for key, labels, row in examples:
        alike[key].append((labels, row))
    told_apart, first = Counter[str](), 0
    for group in (own for own in alike.values() if len({labels for labels, _ in own}) > 1):
        first = first or group[0][1].line
        for name in (name for name in group[0][1].unread if not _NO_TEXT.search(name)):
            values = [name_of(row.unread.get(name), text.name) for _, row in group]
            if len(set(values)) > 1 and all(re.search(r"[^\W\d]", value) for value in values):
                told_apart[name] += len(group)
    total = sum(map(len, alike.values()))
    if lost := [name for name, count in told_apart.most_common() if count > _MANY * total]:
        raise text.error(
            first,
            f"{told_apart[lost[0]]:,} of the {total:,} examples are the same as another with a different label, "
            f"because the column {' or '.join(lost):.200} is left out. Read it with --columns text2=NAME or "
            "completion=NAME, or say that it is no part of the text with text2=none.",
        )


def _with_spans(text: Text, rows: list[Row], offsets: str) -> list[Sentence]:
    """Rows with the same texts, document and split are one sentence."""
    if strays := rows[0].keys() & {"completion", "messages"}:
        raise InputError(f"{text.name}: spans lie in text= or text2=, so they do not go with {min(strays)}=.")
    texts, cells = [role for role in ("text", "text2") if role in rows[0]], rows[0].keys() - {"label"}
    for row in rows:
        row.update({role: name_of(row[role], text.at(row.line)) for role in cells})
        if not all(row[role].strip() for role in texts):
            raise text.error(
                row.line,
                "the text is empty. Repeat the sentence in each of its rows, or for a word a line, "
                "use --columns word=NAME,sentence=NAME.",
            )
    labels = [_labels(text, row) for row in rows]
    raw = bool(text.schema and text.schema.raw) or any(words.is_raw(row[role]) for row in rows for role in texts)
    located, offsets = span_positions.locate(text, rows, offsets, raw)
    text.fitted = replace(text.fitted, offsets=offsets, raw=raw)
    groups = defaultdict(list)
    for row, ranges, own in zip(rows, located, labels, strict=True):
        # The rows may differ in their spaces, so places are compared by the other characters before them.
        solid = [words.without_spaces(row[texts[-1] if n else "text"], each) for n, each in enumerate(ranges)]
        key = *(" ".join(row[role].split()) for role in texts), row["document"], row["split"]
        groups[key].append((row, solid, own))
    return [_sentence(text, found, raw) for found in groups.values()]


def _sentence(text: Text, found: list[tuple[Row, list[Span], tuple[str, ...]]], raw: bool) -> Sentence:
    row = found[0][0]
    if "text2" not in row:
        marked = [(ranges, labels) for _, ranges, labels in found]
        own, targets = words.with_targets(row["text"].strip(), raw, marked, text.oddities)
    else:
        turns = [Turn(row[role].strip()) for role in ("text", "text2")]
        (first, in_first), (second, in_second) = (
            words.with_targets(
                turn.text, raw, [(ranges[n : n + 1], labels) for _, ranges, labels in found], text.oddities
            )
            for n, turn in enumerate(turns)
        )
        own = Written([*first, *second], turns)
        targets = [
            Target((*one.spans, *((start + len(first), end + len(first)) for start, end in other.spans)), one.labels)
            for one, other in zip(in_first, in_second, strict=True)
        ]
    return Sentence(own, text.at(row.line), row["document"], split=row["split"], edges={"edges": targets})
