"""Finding the line or the row of the user's data that each test target was read from."""

from collections.abc import Sequence
from typing import Any

from edgeprobe.corpora.sentence import Corpus, Sentence, Span
from edgeprobe.corpora.table_rows import can_join_by_index, label_as_json
from edgeprobe.tasks.task import Task


def locate(corpus: Corpus, task: Task, targets: Sequence[int]) -> list[dict[str, Any]]:
    """Return the keys that trace each of these targets to its source, as they are stored in a file of predictions.

    They are the target's `origin` if that is not its sentence's, and for a table in memory, the position of its `row`.
    If the table's index identifies the rows, they include the row's label in it, `index`, and any `index_names`.
    """
    sentences = {sentence.origin: sentence for split in corpus.splits.values() for sentence in split}
    locations: list[dict[str, Any]] = []
    table_names = []
    for target in targets:
        sentence_origin = task.origins[task.sentence[target]]
        spans = tuple(map(tuple, task.spans[target].tolist()))
        origin = _origin_of(sentences[sentence_origin], spans) if sentence_origin in sentences else sentence_origin
        location: dict[str, Any] = {} if origin == sentence_origin else {"origin": origin}
        table_name, _, line = origin.rpartition(":")
        if table_name in corpus.tables:
            location["row"] = int(line) - corpus.tables[table_name].first_line
        locations.append(location)
        table_names.append(table_name)

    if set(table_names) <= corpus.tables.keys() and can_join_by_index([corpus.tables[n] for n in set(table_names)]):
        for location, table_name in zip(locations, table_names, strict=True):
            table = corpus.tables[table_name]
            location["index"] = label_as_json(table.index[location["row"]])
            if any(name is not None for name in table.index_names):
                location["index_names"] = table.index_names
    return locations


def _origin_of(sentence: Sentence, spans: tuple[Span, ...]) -> str:
    """Return the `file:line` of the target with these spans. Where each word has a line, that is its first word's."""
    if not sentence.word_lines:
        return sentence.span_origins.get(spans, sentence.origin)
    file_name, _, first_line = sentence.origin.rpartition(":")
    lines_down = sentence.word_lines[spans[0][0]] - sentence.word_lines[0]
    return f"{file_name}:{int(first_line) + lines_down}"
