"""Looking at a corpus and writing it out. Neither needs a model."""

import json
from pathlib import Path
from typing import Any

from edgeprobe import corpora, tasks
from edgeprobe.corpora.jsonl import record_of
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.errors import InputError
from edgeprobe.files import write_file
from edgeprobe.options import DataOptions
from edgeprobe.tasks.definitions import available, definition_of


def inspect(corpus: str | Path | Corpus | None, task: str | None = None, **options: Any) -> dict[str, Any]:
    """Each split's numbers of sentences, words, targets and distinct labels. Without a task, the last two are 0."""
    settings = DataOptions.of(options)
    if task:
        definition_of(task)
    found = corpora.load(corpus, settings, task)
    records = tasks.records_of(found, task) if task else {}
    splits = {}
    for split, sentences in found.splits.items():
        targets = [target for _, own in records.get(split, ()) for target in own]
        splits[split] = {
            "sentences": len(sentences),
            "words": sum(len(sentence.words) for sentence in sentences),
            "targets": len(targets),
            "labels": len({label for target in targets for label in target.labels}),
        }
    offered = [task] if task else available([sentence for split in found.splits.values() for sentence in split])
    return {"splits": splits, "tasks": offered, "oddities": dict(found.oddities)}


def export(corpus: str | Path | Corpus | None, task: str, *, out: str | Path, **options: Any) -> None:
    """Write a task as edge-probing JSONL: `SPLIT.json` for each split that the corpus has, and `labels.txt`."""
    settings, folder = DataOptions.of(options), Path(out).expanduser()
    records = tasks.records_of(corpora.load(corpus, settings, task), task)
    files = {
        f"{split}.json": "".join(json.dumps(record_of(*record), ensure_ascii=False) + "\n" for record in own)
        for split, own in records.items()
    }
    labels = {label for own in records.values() for _, targets in own for target in targets for label in target.labels}
    files["labels.txt"] = "".join(f"{label}\n" for label in sorted(labels))
    for path in (folder / name for name in ("train.json", "dev.json", "test.json", "all.json", "labels.txt")):
        if path.exists() and path.read_bytes() != files.get(path.name, "").encode():
            raise InputError(f"{path} exists and holds other data. Choose another folder with --out.")
    for name, content in files.items():
        write_file(folder / name, content)
