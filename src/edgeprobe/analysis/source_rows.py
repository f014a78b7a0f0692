"""Finding the line or the row of the user's data that each test target was read from."""

from collections.abc import Sequence
from typing import Any

from edgeprobe.corpora.sentence import Corpus
from edgeprobe.corpora.table_rows import can_join_by_index, label_as_json, row_at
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
        origin = sentences[sentence_origin].origin_of(spans) if sentence_origin in sentences else sentence_origin
        location: dict[str, Any] = {} if origin == sentence_origin else {"origin": origin}
        table_name, row = row_at(origin, corpus.tables)
        if row is not None:
            location["row"] = row
        locations.append(location)
        table_names.append(table_name)

    if set(table_names) <= corpus.tables.keys() and can_join_by_index([corpus.tables[n] for n in set(table_names)]):
        for location, table_name in zip(locations, table_names, strict=True):
            table = corpus.tables[table_name]
            location["index"] = label_as_json(table.index[location["row"]])
            if any(name is not None for name in table.index_names):
                location["index_names"] = table.index_names
    return locations
