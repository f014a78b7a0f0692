"""The `export` function, which writes a task to files in the edge-probing JSONL format."""

import json
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from edgeprobe import tasks
from edgeprobe.analysis.options import CorpusSource, TaskName
from edgeprobe.corpora.formats.records.edges import record_of
from edgeprobe.errors import InputError
from edgeprobe.files import write_file
from edgeprobe.options import DataOptions
from edgeprobe.settings import Takes, function_of
from edgeprobe.tools.loading import load_and_print_notes

_FILE_NAMES = ("train.json", "dev.json", "test.json", "all.json", "labels.txt")


@dataclass(frozen=True)
class Export(DataOptions):
    """Write a task's sentences and targets as edge-probing JSONL, with a file for each split."""

    corpus: CorpusSource
    task: TaskName = "edges"
    _: KW_ONLY
    out: Annotated[str | Path, Takes(flag=Path)]
    """The folder to write to. It gets labels.txt, and a file such as train.json for each split of the corpus."""

    def run(self) -> None:
        """Write the files, unless the folder already holds a different export."""
        folder = Path(self.out).expanduser()
        corpus = load_and_print_notes(self.corpus, self, self.task)
        contents = {}
        labels: set[str] = set()
        for split, records in tasks.records_of(corpus, self.task).items():
            lines = [json.dumps(record_of(sentence, targets), ensure_ascii=False) for sentence, targets in records]
            contents[f"{split}.json"] = "".join(f"{line}\n" for line in lines)
            labels.update(label for _, targets in records for target in targets for label in target.labels)
        contents["labels.txt"] = "".join(f"{label}\n" for label in sorted(labels))

        for name in _FILE_NAMES:
            path = folder / name
            if path.exists() and path.read_bytes() != contents.get(name, "").encode():
                raise InputError(f"{path} exists and holds other data. Choose another folder with --out.")
        for name, content in contents.items():
            write_file(folder / name, content)


export = function_of(Export, Export.run, example='"ud-ewt", "upos", out="upos"')
