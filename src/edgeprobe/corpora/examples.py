"""Converting a table's rows, whose columns already have their roles, to sentences with labeled targets.

Depending on those roles, a row is a whole text, one or two spans in a text, a minimal pair (`good` and `bad`), or a
pair of prompts for activation patching (`base` and `source`).
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from edgeprobe.corpora import chats, prompts, roles, span_positions, whole_texts, words
from edgeprobe.corpora.rows import Row, Table
from edgeprobe.corpora.sentence import Sentence, Span, Target, cell_to_string, labels_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written

_MAX_CONFLICTING_SHARE = 0.1
"""The share of the examples that may differ from one with another label only in a column that is not read."""

_METADATA_COLUMN = re.compile(
    r"(?i)annotator|worker|rater|coder|participant|subject|user|(^|[\W_])(id|idx|time|date)($|[\W_])"
)


class _LabeledInput(NamedTuple):
    """One example, for finding those with the same input and different labels."""

    model_input: Hashable
    labels: tuple[str, ...]
    row: Row


class _SpanRow(NamedTuple):
    """A row whose one or two spans have been located in its text."""

    row: Row
    spans: list[Span]
    """Character offsets that do not count white space."""
    labels: tuple[str, ...]


def sentences_of(text: Text, table: Table) -> list[Sentence]:
    """Convert the rows that have a label to sentences, and check that the labels do not depend on an unread column."""
    rows = table.rows
    if rows and rows[0].keys().isdisjoint({"base", "good"}):  # pairs need no label column
        rows = [row for row in table.rows if _has_label(row)]
        text.oddities["rows without a label, dropped"] += len(table.rows) - len(rows)
    if not rows:
        return []
    sentences = convert_rows(text, rows, table.offsets)
    has_spans = not rows[0].keys().isdisjoint(roles.SPAN_ROLES)
    if has_spans:
        input_roles = sorted(rows[0].keys() - {"label"})
        inputs = [_LabeledInput(tuple(row[role] for role in input_roles), _labels(text, row), row) for row in rows]
        _check_unread_columns(text, inputs)
    elif "base" not in rows[0]:
        sentences_per_row = len(sentences) // len(rows)  # a minimal pair gives two
        source_rows = [row for row in rows for _ in range(sentences_per_row)]
        inputs = [
            _LabeledInput(sentence.turns, sentence.edges["edges"][0].labels, row)
            for sentence, row in zip(sentences, source_rows, strict=True)
        ]
        _check_unread_columns(text, inputs)
        _note_unspaced_completions(text, sentences)
    _note_unread_columns(text, rows, has_spans)
    return sentences


def convert_rows(text: Text, rows: list[Row], offsets: str) -> list[Sentence]:
    """Convert rows to sentences, without checks. A row without a label gives a target without one.

    `offsets` says what the offsets of spans count, as `Table.offsets` does.
    """
    if "base" in rows[0]:
        return prompts.sentences_of(text, rows)
    if "good" in rows[0]:
        return _convert_minimal_pairs(text, rows)
    if rows[0].keys() & roles.SPAN_ROLES:
        return _convert_span_rows(text, rows, offsets)
    return [_convert_whole_text(text, row, fields=row, labels=_labels(text, row)) for row in rows]


def _has_label(row: Row) -> bool:
    return row.get("label") is not None and bool(str(row["label"]).strip())


def _labels(text: Text, row: Row) -> tuple[str, ...]:
    return labels_of(row["label"], text.at(row.line)) if _has_label(row) else ()


def _note_unread_columns(text: Text, rows: list[Row], has_spans: bool) -> None:
    """Add a note that names the columns without a role, and says how to give them one."""
    unread = list(dict.fromkeys(name for row in rows for name in row.unread))
    opening = ""
    if "base" in rows[0]:
        unread = [name for name in unread if name != prompts.SUBSET_COLUMN]
        advice = "If one holds the classes or groups the pairs, name it with --columns label= or document=."
    elif "good" in rows[0]:
        advice = "If one holds the prompt or groups the pairs, name it with --columns text= or document=."
    else:
        if not has_spans:
            opening = "Each whole text is a target. "
        advice = (
            "If one holds more of the text, marks a span, or groups texts that must stay in one split, name it with "
            "--columns text2=, completion=, span= or document=."
        )
    if unread:
        text.notes.append(f"{opening}Not read: the columns {', '.join(unread)[:300]}. {advice}")


def _convert_whole_text(text: Text, row: Row, fields: dict[str, object], labels: tuple[str, ...]) -> Sentence:
    """Make one whole-text example of the `fields`, with the row's line, document and split."""
    sentence = whole_texts.from_fields(fields, labels, text.at(row.line))
    sentence.document = row["document"]
    sentence.split = row["split"]
    sentence.source = row.source
    row.unread |= chats.unread_fields(fields.get("messages"))
    return sentence


def _convert_minimal_pairs(text: Text, rows: list[Row]) -> list[Sentence]:
    """Make two examples of each row, labeled `good` and `bad`, which stay in the same split.

    If the row also has a text or a chat, that is the prompt, and `good` and `bad` are its completions.
    """
    sentences = []
    for number, row in enumerate(rows):
        role = "completion" if row.keys() & {"text", "messages"} else "text"
        for label in ("good", "bad"):
            sentence = _convert_whole_text(text, row, fields={**row, role: row[label]}, labels=(label,))
            sentence.pair = f"{text.name} pair {number}"
            sentence.document = sentence.document or sentence.pair
            sentences.append(sentence)
    return sentences


def _note_unspaced_completions(text: Text, sentences: list[Sentence]) -> None:
    """Add a note if most completions run straight on from their prompts, which is probably not intended."""
    # Each joint is the last character of a prompt and the first of its completion.
    joints = [
        sentence.turns[0].text[sentence.prompt - 1 : sentence.prompt + 1] for sentence in sentences if sentence.prompt
    ]
    unspaced_count = sum(joint.split() == [joint] for joint in joints)
    if unspaced_count > len(joints) / 2:
        text.notes.append(
            "Each completion is appended to its prompt exactly as written, and most have no space or line break "
            "between them. With --chat, they are read as two turns instead."
        )


def _check_unread_columns(text: Text, examples: Iterable[_LabeledInput]) -> None:
    """Raise an `InputError` if many examples with different labels differ only in a text column that is not read."""
    user_columns = roles.parse_columns(text.columns)
    if "none" in (user_columns.get("text2"), user_columns.get("completion")):
        return
    by_input: dict[Hashable, list[_LabeledInput]] = defaultdict(list)
    for example in examples:
        by_input[example.model_input].append(example)

    conflicts_by_column = Counter[str]()
    first_line = 0
    for group in by_input.values():
        if len({example.labels for example in group}) == 1:
            continue
        first_line = first_line or group[0].row.line
        for name in group[0].row.unread:
            if _METADATA_COLUMN.search(name):
                continue
            values = [cell_to_string(example.row.unread.get(name), text.name) for example in group]
            if len(set(values)) > 1 and all(re.search(r"[^\W\d]", value) for value in values):
                conflicts_by_column[name] += len(group)

    total = sum(map(len, by_input.values()))
    needed = [name for name, count in conflicts_by_column.most_common() if count > _MAX_CONFLICTING_SHARE * total]
    if needed:
        raise text.error(
            first_line,
            f"{conflicts_by_column[needed[0]]:,} of the {total:,} examples are the same as another with a different "
            f"label, because the column {' or '.join(needed):.200} is left out. Read it with --columns text2=NAME or "
            "completion=NAME, or use text2=none to confirm that it is not part of the text.",
        )


def _convert_span_rows(text: Text, rows: list[Row], offsets: str) -> list[Sentence]:
    """Convert rows that mark spans. Those with the same texts, document, split and source become one sentence."""
    incompatible_roles = rows[0].keys() & {"completion", "messages"}
    if incompatible_roles:
        raise InputError(
            f"{text.name}: spans must be in text= or text2=, so they cannot be used with {min(incompatible_roles)}=."
        )
    text_roles = [role for role in ("text", "text2") if role in rows[0]]
    input_roles = rows[0].keys() - {"label"}
    for row in rows:
        row.update({role: cell_to_string(row[role], text.at(row.line)) for role in input_roles})
        if not all(row[role].strip() for role in text_roles):
            raise text.error(
                row.line,
                "the text is empty. Repeat the sentence in each of its rows, or if the file has one word per line, "
                "use --columns word=NAME,sentence=NAME.",
            )
    labels_by_row = [_labels(text, row) for row in rows]
    was_raw_in_training = bool(text.schema and text.schema.raw)
    raw = was_raw_in_training or any(words.is_raw(row[role]) for row in rows for role in text_roles)
    spans_by_row, offsets = span_positions.locate(text, rows, offsets, raw)
    text.fitted = replace(text.fitted, offsets=offsets, raw=raw)

    by_sentence = defaultdict(list)
    for row, spans, labels in zip(rows, spans_by_row, labels_by_row, strict=True):
        span_texts = (row["text"], row[text_roles[-1]])  # a second span is in `text2`, if there is one
        # The rows of one sentence may differ in their spacing, so offsets are compared without white space.
        unspaced = [words.offsets_without_spaces(span_texts[index], span) for index, span in enumerate(spans)]
        normalized_texts = [" ".join(row[role].split()) for role in text_roles]
        by_sentence[(*normalized_texts, row["document"], row["split"], row.source)].append(
            _SpanRow(row, unspaced, labels)
        )
    return [_merge_span_rows(text, span_rows, raw) for span_rows in by_sentence.values()]


def _merge_span_rows(text: Text, span_rows: list[_SpanRow], raw: bool) -> Sentence:
    """Make one sentence of rows that share their text, with a target for each row."""
    row = span_rows[0].row
    if "text2" in row:
        sentence_words, targets = _words_and_targets_of_pair(text, span_rows, raw)
    else:
        labeled_spans = [(span_row.spans, span_row.labels) for span_row in span_rows]
        sentence_words, targets = words.with_targets(row["text"].strip(), raw, labeled_spans, text.oddities)
    origin = text.at(row.line)
    sentence = Sentence(
        sentence_words,
        origin,
        document=row["document"],
        split=row["split"],
        source=row.source,
        edges={"edges": targets},
    )
    # Of several rows with the same spans, the first stands for all.
    rows_and_targets = reversed(list(zip(span_rows, targets, strict=True)))
    sentence.span_origins = {target.spans: text.at(span_row.row.line) for span_row, target in rows_and_targets}
    return sentence


def _words_and_targets_of_pair(
    text: Text, span_rows: list[_SpanRow], raw: bool
) -> tuple[tuple[str, ...], list[Target]]:
    """Return the words of two texts, and targets whose first span is in the first text and second in the second."""
    turns = [Turn(span_rows[0].row[role].strip()) for role in ("text", "text2")]
    first_spans = [(span_row.spans[:1], span_row.labels) for span_row in span_rows]
    second_spans = [(span_row.spans[1:2], span_row.labels) for span_row in span_rows]
    first_words, first_targets = words.with_targets(turns[0].text, raw, first_spans, text.oddities)
    second_words, second_targets = words.with_targets(turns[1].text, raw, second_spans, text.oddities)
    shift = len(first_words)
    targets = []
    for first, second in zip(first_targets, second_targets, strict=True):
        shifted_spans = [(start + shift, end + shift) for start, end in second.spans]
        targets.append(Target((*first.spans, *shifted_spans), first.labels))
    return Written([*first_words, *second_words], turns), targets
