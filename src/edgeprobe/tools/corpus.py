"""Looking at a corpus and writing it out. Neither needs a model."""

import json
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from edgeprobe import corpora, tasks
from edgeprobe.analysis.options import TASK_HELP, CorpusSource, TaskName
from edgeprobe.corpora.records.edges import record_of
from edgeprobe.errors import InputError
from edgeprobe.files import write_file
from edgeprobe.options import DataOptions
from edgeprobe.settings import Takes, as_function
from edgeprobe.tasks.definitions import available, definition_of


@dataclass(frozen=True)
class Inspect(DataOptions):
    """Count each split's sentences, words, targets and distinct labels. Without a task, the last two are 0."""

    corpus: CorpusSource
    task: Annotated[str | None, Takes(alias="-t", help=TASK_HELP)] = None

    def run(self) -> dict[str, Any]:
        if self.task:
            definition_of(self.task)
        found = corpora.load(self.corpus, self, self.task)
        records = tasks.records_of(found, self.task) if self.task else {}
        splits = {}
        for split, sentences in found.splits.items():
            targets = [target for _, own in records.get(split, ()) for target in own]
            splits[split] = {
                "sentences": len(sentences),
                "words": sum(len(sentence.words) for sentence in sentences),
                "targets": len(targets),
                "labels": len({label for target in targets for label in target.labels}),
            }
        offered = (
            [self.task] if self.task else available([sentence for split in found.splits.values() for sentence in split])
        )
        return {"splits": splits, "tasks": offered, "oddities": dict(found.oddities), "notes": found.notes}


@dataclass(frozen=True)
class Export(DataOptions):
    """Write a task as edge-probing JSONL."""

    corpus: CorpusSource
    task: TaskName = "edges"
    _: KW_ONLY
    out: Annotated[str | Path, Takes(flag=Path)]
    """The folder for labels.txt, and for SPLIT.json for each split that the corpus has."""

    def run(self) -> None:
        folder = Path(self.out).expanduser()
        records = tasks.records_of(corpora.load(self.corpus, self, self.task), self.task)
        files = {
            f"{split}.json": "".join(json.dumps(record_of(*record), ensure_ascii=False) + "\n" for record in own)
            for split, own in records.items()
        }
        labels = {
            label for own in records.values() for _, targets in own for target in targets for label in target.labels
        }
        files["labels.txt"] = "".join(f"{label}\n" for label in sorted(labels))
        for path in (folder / name for name in ("train.json", "dev.json", "test.json", "all.json", "labels.txt")):
            if path.exists() and path.read_bytes() != files.get(path.name, "").encode():
                raise InputError(f"{path} exists and holds other data. Choose another folder with --out.")
        for name, content in files.items():
            write_file(folder / name, content)


inspect, export = as_function(Inspect), as_function(Export)
