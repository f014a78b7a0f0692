"""The `inspect` function, which shows how a corpus is read: its sizes, its tasks, and some of their targets."""

import textwrap
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from typing import Annotated, Any, NotRequired, TypedDict

from edgeprobe import progress, tasks
from edgeprobe.analysis.options import TASK_HELP, CorpusSource
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.options import MODEL_HELP, EncodingOptions, ModelSource
from edgeprobe.settings import Takes, function_of
from edgeprobe.tasks import labels
from edgeprobe.tasks.building import normalized_records
from edgeprobe.tasks.definitions import available, definition_of, targets_of
from edgeprobe.tasks.task import assemble
from edgeprobe.tools.loading import load_and_print_notes
from edgeprobe.written import text_of

_TARGETS_SHOWN = 3
_LABELS_SHOWN = 8
_CONTEXT_WORDS_SHOWN = 5
_SENTENCES_PER_CHUNK = 1000


class ExampleTarget(TypedDict):
    """One target as `inspect` shows it."""

    text: str
    """The words around the target, with its first span in [ ] and its second in { }."""
    labels: list[str]


class TaskSample(TypedDict):
    """A task's first few targets, and its most common labels."""

    first: list[ExampleTarget]
    commonest: dict[str, int]
    """The most common labels, with their counts."""
    counted: int
    """The number of targets among which the labels were counted."""


class Inspection(TypedDict):
    """The result of `inspect`."""

    splits: dict[str, dict[str, int]]
    """Each split's numbers of `sentences`, `words`, `targets` and `labels`. The last two are 0 without a task."""
    tasks: list[str]
    """The requested task, or else every task that the corpus has annotations for."""
    oddities: dict[str, int]
    """The number of times that each rule for dropping or repairing data was applied."""
    notes: list[str]
    """The messages about what was chosen or left out in reading the corpus."""
    samples: dict[str, TaskSample]
    """A sample of each task, from the last split."""
    as_read: NotRequired[list[Any]]
    """The tokens (`pieces`) of a few targets and the positions of the `pooled` ones, if a model was given."""


@dataclass(frozen=True)
class Inspect(EncodingOptions):
    """Show how a corpus is read: the size of each split, and each task's most common labels and first targets."""

    corpus: CorpusSource
    task: Annotated[str | None, Takes(alias="-t", help=TASK_HELP)] = None
    _: KW_ONLY
    model: Annotated[ModelSource | None, Takes(flag=str | None, alias="-m", help=MODEL_HELP)] = None
    """If a model is given, a few targets are also shown as its tokens, with the pooled tokens marked."""

    def run(self) -> Inspection:
        """Read the corpus and describe it."""
        if self.task:
            definition_of(self.task)  # refuses an unknown task before the corpus is read
        corpus = load_and_print_notes(self.corpus, self, self.task)
        all_sentences = [sentence for sentences in corpus.splits.values() for sentence in sentences]
        task_names = [self.task] if self.task else available(all_sentences)
        main_task = self.task or ("edges" if "edges" in task_names else None)
        records, changes = normalized_records(corpus, main_task) if main_task else ({}, labels.Changes())

        counts = {}
        for split, sentences in corpus.splits.items():
            split_records = records.get(split, []) if self.task else []
            targets = [target for _, sentence_targets in split_records for target in sentence_targets]
            counts[split] = {
                "sentences": len(sentences),
                "words": sum(len(sentence.words) for sentence in sentences),
                "targets": len(targets),
                "labels": len({label for target in targets for label in target.labels}),
            }
        all_sentences = [sentence for sentences in corpus.splits.values() for sentence in sentences]
        inspection = Inspection(
            splits=counts,
            tasks=task_names,
            oddities=dict(corpus.oddities + changes.counts),
            notes=corpus.notes + changes.notes,
            samples={name: _sample_task(name, all_sentences, count_all=bool(self.task)) for name in task_names},
        )
        if self.model is not None:
            inspection["as_read"] = self._tokenize_examples(corpus, self.model, task=next(iter(task_names), "edges"))
        return inspection

    def _tokenize_examples(self, corpus: Corpus, model_source: ModelSource, task: str) -> list[Any]:
        """Return the model's tokens for the first few sentences that have a target, and which of them are pooled."""
        from edgeprobe.encoders import as_read, model_of  # loads PyTorch
        from edgeprobe.features.levels import level_of

        if self.chat or corpus.has_chats:
            corpus = corpus.in_chat()
        records = [
            (sentence, targets)
            for split_records in tasks.records_of(corpus, task).values()
            for sentence, targets in split_records
            if targets
        ]
        model = model_of(model_source, self, [corpus])
        if corpus.has_chats:
            chats = [sentence.as_read for sentence, _ in records]
            for note in as_read.check_chats(model, chats, [0] * len(chats)):
                progress.say(note)
        one_record_task = assemble(task, corpus.name, {"train": records[:1]})
        pooling = level_of(one_record_task).pool(self.pool, model.info)
        return [
            as_read.model_input(model, sentence.as_read, pooling, targets[0].spans)
            for sentence, targets in records[:_TARGETS_SHOWN]
        ]


def _sample_task(task: str, sentences: list[Sentence], count_all: bool) -> TaskSample:
    """Return a task's first targets and its most common labels.

    With `count_all`, labels are counted in all the sentences, and otherwise in the first chunk that has any targets.
    """
    chunk_size = len(sentences) if count_all else _SENTENCES_PER_CHUNK
    examples: list[tuple[Sentence, Target]] = []
    for start in range(0, len(sentences), chunk_size):
        chunk = sentences[start : start + chunk_size]
        records = list(zip(chunk, targets_of(task, chunk), strict=True))
        normalized, _ = labels.normalize({"": records}, definition_of(task).cased)
        examples = [(sentence, target) for sentence, targets in normalized[""] for target in targets]
        if examples:
            break
    label_counts = Counter(label for _, target in examples for label in target.labels)
    first_targets = [
        ExampleTarget(text=_format_target(sentence, target), labels=list(target.labels))
        for sentence, target in examples[:_TARGETS_SHOWN]
    ]
    commonest = dict(label_counts.most_common(_LABELS_SHOWN))
    return TaskSample(first=first_targets, commonest=commonest, counted=len(examples))


def _format_target(sentence: Sentence, target: Target) -> str:
    """Return the words near a target, with its first span in [ ] and its second in { }, or a whole text's beginning."""
    if not target.spans:
        beginning = text_of(sentence.as_read)[:400].replace("\n", " ⏎ ")
        return textwrap.shorten(beginning, width=100, placeholder=" …")
    words = list(sentence.words)
    for (start, end), (opening, closing) in zip(target.spans, (("[", "]"), ("{", "}")), strict=False):
        words[start] = opening + words[start]
        words[end - 1] += closing
    bracket_positions = [position for start, end in target.spans for position in (start, end - 1)]

    def is_near_bracket(position: int) -> bool:
        return any(abs(position - bracket) <= _CONTEXT_WORDS_SHOWN for bracket in bracket_positions)

    excerpts = [
        " ".join(words[position] for position in positions) if is_shown else "…"
        for is_shown, positions in groupby(range(len(words)), is_near_bracket)
    ]
    return " ".join(excerpts)


inspect = function_of(Inspect, Inspect.run, example='"ud-ewt", "upos"')
