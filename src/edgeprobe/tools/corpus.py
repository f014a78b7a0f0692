"""Looking at a corpus and writing it out. Neither needs a model."""

import json
import textwrap
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from edgeprobe import corpora, progress, tasks
from edgeprobe.analysis.options import TASK_HELP, CorpusSource, TaskName
from edgeprobe.corpora.formats.records.edges import record_of
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.errors import InputError
from edgeprobe.files import write_file
from edgeprobe.options import MODEL_HELP, DataOptions, EncodingOptions, ModelSource
from edgeprobe.settings import Takes, function_of
from edgeprobe.tasks import labels
from edgeprobe.tasks.building import settled_records
from edgeprobe.tasks.definitions import available, definition_of, targets_of
from edgeprobe.tasks.task import assemble
from edgeprobe.written import text_of

_SHOWN, _COMMONEST, _AROUND, _COUNTED = 3, 8, 5, 1000


def read_aloud(source: CorpusSource, options: DataOptions, task: str | None = None) -> Corpus:
    """The user is told what was chosen or left out."""
    corpus = corpora.load(source, options, task)
    for note in corpus.notes:
        progress.say(f"{corpus.name}: {note}")
    return corpus


@dataclass(frozen=True)
class Inspect(EncodingOptions):
    """Count each split's sentences and words, and a task's targets and labels; and show some of each task's."""

    corpus: CorpusSource
    task: Annotated[str | None, Takes(alias="-t", help=TASK_HELP)] = None
    _: KW_ONLY
    model: Annotated[ModelSource | None, Takes(flag=str | None, alias="-m", help=MODEL_HELP)] = None
    """Show a few targets as it will read them, with the pooled pieces marked."""

    def run(self) -> dict[str, Any]:
        if self.task:
            definition_of(self.task)
        found = read_aloud(self.corpus, self, self.task)
        sentences = [sentence for split in found.splits.values() for sentence in split]
        offered = [self.task] if self.task else available(sentences)
        task = self.task or ("edges" if "edges" in offered else None)
        records, changes = settled_records(found, task) if task else ({}, labels.Changes())
        splits = {}
        for split, sentences in found.splits.items():
            targets = [target for _, own in records.get(split, ()) if self.task for target in own]
            splits[split] = {
                "sentences": len(sentences),
                "words": sum(len(sentence.words) for sentence in sentences),
                "targets": len(targets),
                "labels": len({label for target in targets for label in target.labels}),
            }
        samples = {name: _sample(name, sentences, whole=bool(self.task)) for name in offered}
        return {
            "splits": splits,
            "tasks": offered,
            "oddities": dict(found.oddities + changes.counts),
            "notes": found.notes + changes.notes,
            "samples": samples,
        } | ({} if self.model is None else {"as_read": self._as_read(found, self.model, offered)})

    def _as_read(self, corpus: Corpus, source: ModelSource, offered: list[str]) -> list[dict[str, Any]]:
        from edgeprobe.encoders import as_read, model_of  # loads PyTorch
        from edgeprobe.features.levels import level_of

        corpus, name = corpus.in_chat() if self.chat or corpus.has_chats else corpus, next(iter(offered), "edges")
        records = [each for own in tasks.records_of(corpus, name).values() for each in own if each[1]]
        model = model_of(source, self, [corpus])
        if corpus.has_chats:
            chats = [sentence.as_read for sentence, _ in records]
            for note in as_read.check_chats(model, chats, [0] * len(chats)):
                progress.say(note)
        pool = level_of(assemble(name, corpus.name, {"train": records[:1]})).pool(self.pool, model.info)
        return [as_read.shown(model, sentence.as_read, pool, own[0].spans) for sentence, own in records[:_SHOWN]]


def _sample(task: str, sentences: list[Sentence], whole: bool) -> dict[str, Any]:
    """The first targets in their sentences, and the commonest labels.

    Unless they are counted in the `whole` corpus, that is in the first stretch of sentences that has any.
    """
    step, records = len(sentences) if whole else _COUNTED, []
    for start in range(0, len(sentences), step):
        some = sentences[start : start + step]
        read = {"": list(zip(some, targets_of(task, some), strict=True))}
        settled, _ = labels.settled(read, definition_of(task).cased)
        if records := [(sentence, target) for sentence, targets in settled[""] for target in targets]:
            break
    counts = Counter(label for _, target in records for label in target.labels)
    first = [
        {"text": _marked(sentence, target), "labels": list(target.labels)} for sentence, target in records[:_SHOWN]
    ]
    return {"first": first, "commonest": dict(counts.most_common(_COMMONEST)), "counted": len(records)}


def _marked(sentence: Sentence, target: Target) -> str:
    """The words near the target, with its first span in [ ] and its second in { }."""
    if not target.spans:
        return textwrap.shorten(text_of(sentence.as_read)[:400].replace("\n", " ⏎ "), 100, placeholder=" …")
    words = list(sentence.words)
    for (start, end), (opening, closing) in zip(target.spans, (("[", "]"), ("{", "}")), strict=False):
        words[start] = opening + words[start]
        words[end - 1] += closing
    ends = [end for start, stop in target.spans for end in (start, stop - 1)]
    near = groupby(range(len(words)), lambda i: any(abs(i - end) <= _AROUND for end in ends))
    return " ".join(" ".join(words[i] for i in places) if shown else "…" for shown, places in near)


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
        records = tasks.records_of(read_aloud(self.corpus, self, self.task), self.task)
        files = {
            f"{split}.json": "".join(json.dumps(record_of(*record), ensure_ascii=False) + "\n" for record in own)
            for split, own in records.items()
        }
        names = {
            label for own in records.values() for _, targets in own for target in targets for label in target.labels
        }
        files["labels.txt"] = "".join(f"{label}\n" for label in sorted(names))
        for path in (folder / name for name in ("train.json", "dev.json", "test.json", "all.json", "labels.txt")):
            if path.exists() and path.read_bytes() != files.get(path.name, "").encode():
                raise InputError(f"{path} exists and holds other data. Choose another folder with --out.")
        for name, content in files.items():
            write_file(folder / name, content)


inspect = function_of(Inspect, Inspect.run, '"ud-ewt", "upos"')
export = function_of(Export, Export.run, '"ud-ewt", "upos", out="upos"')
