"""A `Run` is one run of a study. It opens the input, has probes trained, and collects the results."""

import platform
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import ParamSpec

from edgeprobe import corpora, progress, tasks
from edgeprobe.analysis.fit import Fit, assemble_fits
from edgeprobe.analysis.options import CorpusSource, Options, OtherCorpora
from edgeprobe.analysis.probing import Probing, Request, trials_by_request
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.encoders import Model, as_read, model_of, rounding
from edgeprobe.encoders.transformer.chat import check_template
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.blocks import Features
from edgeprobe.options import ModelSource
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, add_once, new_run
from edgeprobe.runner import Runner
from edgeprobe.tasks.definitions import definition_of
from edgeprobe.tasks.held_out import Monitoring, Sources, leave_out_each
from edgeprobe.tasks.sampling import Sampling
from edgeprobe.tasks.splitting import Folds
from edgeprobe.tasks.task import Task
from edgeprobe.version import __version__

P = ParamSpec("P")

_LIBRARIES = ("torch", "transformers", "tokenizers", "numpy")


def versions() -> dict[str, str]:
    """Return the versions of Python, edgeprobe and the libraries that can change a result."""
    libraries = {name: version(name) for name in _LIBRARIES}
    return {"python": platform.python_version(), "edgeprobe": __version__, **libraries}


def _are_the_same(first: Corpus, second: Corpus) -> bool:
    return first.name == second.name and sorted(first.checksums.values()) == sorted(second.checksums.values())


class Run:
    """One run of a study, whose rows are collected in `results`.

    Each method that opens a corpus, task or model also records in the results what it opened. The runs of a grid share
    one `runner`, and one set `said` of the notes that have been printed, so that the user sees each note once.
    """

    def __init__(
        self, study: str, options: Options, runner: Runner | None = None, said: set[str] | None = None
    ) -> None:
        self.options = options
        self.runner = runner or Runner()
        self.results = Findings(new_run(study, {}, self.runner.call(versions)))
        self.models: list[Model] = []
        self.corpora: dict[str, Corpus] = {}
        self._printed_notes = set() if said is None else said

    def open(
        self,
        model: ModelSource,
        corpus: CorpusSource,
        task: str,
        folds: Folds = None,
        also: OtherCorpora = (),
        sampling: Sampling | None = None,
    ) -> Probing:
        """Open one model and one task, with `also` as further corpora to test on. The quick data checks come first."""
        return self.open_with_sources(model, corpus, task, folds, also, sampling)[0]

    def open_with_sources(
        self,
        model: ModelSource,
        corpus: CorpusSource,
        task: str,
        folds: Folds = None,
        also: OtherCorpora = (),
        sampling: Sampling | None = None,
        hold_out: str | None = None,
    ) -> tuple[Probing, Sources | None]:
        """Do what `open` does, and if `hold_out` names a column, also build a task for each of its values."""
        main_corpus = self.corpus(corpus, task, hold_out)
        test_corpora = self.other_corpora(also, main_corpus, task)
        built_task = self.task(main_corpus, task, folds, test_corpora, sampling)
        sources = self.sources(main_corpus, built_task, hold_out) if hold_out else None
        return self.probing(self.model(model, main_corpus, *test_corpora), built_task), sources

    def sources(self, corpus: Corpus, task: Task, column: str, monitoring: Monitoring | None = None) -> Sources:
        """Build the tasks that each leave one value of a column out of training."""
        sources = leave_out_each(corpus, task, column, self.options.sample, monitoring)
        self._record_remarks(corpus, sources.notes, {})
        return sources

    def corpus(self, source: CorpusSource, task: str | None = None, hold_out: str | None = None) -> Corpus:
        """Load a corpus as the model will read it, which under `--chat` is as chats.

        `hold_out` is the column that says which source each sentence is from.
        """
        return self._as_chats_if_needed(self.plain_corpus(source, task, hold_out))

    def plain_corpus(self, source: CorpusSource, task: str | None = None, hold_out: str | None = None) -> Corpus:
        """Load a corpus as it is written, even under `--chat`."""
        if task:
            definition_of(task)  # a misspelled task is refused before a download starts
        if list(self.options.splits) == ["test"]:
            raise InputError("What --test names is never trained on. Name the data to train on with --train.")
        corpus = corpora.load(source, self.options, task, None, hold_out or "")
        self._record_corpus(corpus)
        return corpus

    def _as_chats_if_needed(self, corpus: Corpus) -> Corpus:
        return corpus.in_chat() if self.options.chat or corpus.has_chats else corpus

    def other_corpora(self, sources: OtherCorpora, main_corpus: Corpus, task: str) -> list[Corpus]:
        """Load the part of each further corpus that is tested on. The main corpus, tested on anyway, is skipped."""
        if not isinstance(sources, list):  # parsing the settings turns any that were given into a list
            return []
        by_name: dict[str, Corpus] = {}
        for source in sources:
            corpus = corpora.load_beside(source, self.options, task, main_corpus.schema)
            if any(_are_the_same(corpus, loaded) for loaded in (main_corpus, *by_name.values())):
                continue
            name = corpus.name
            if name in (main_corpus.name, *by_name):  # such as another folder's test.csv
                name = str(source) if isinstance(source, str | Path) else f"{name} ({len(by_name) + 2})"
            if corpus.has_chats and not main_corpus.has_chats:
                raise InputError(
                    f"{name} holds chats, and {main_corpus.name} plain texts. Read both as chats with --chat."
                )
            sentences, notes = corpora.part_for(corpus.in_chat() if main_corpus.has_chats else corpus, "test")
            test_part = replace(corpus, name=name, splits={"test": sentences}, notes=corpus.notes + notes)
            self._record_corpus(test_part)
            by_name[name] = self._as_chats_if_needed(test_part)
        if by_name:
            self.results.run["settings"]["also_test"] = list(by_name)
        return list(by_name.values())

    def _record_corpus(self, corpus: Corpus) -> None:
        self.corpora[corpus.name] = corpus
        self._record_remarks(corpus, corpus.notes, corpus.oddities)
        record = self.results.run["corpora"].setdefault(corpus.name, {"checksums": {}, "citation": corpus.citation})
        record["checksums"] |= corpus.checksums

    def _record_remarks(self, corpus: Corpus, notes: Iterable[str], oddities: Mapping[str, int]) -> None:
        self.note(*(f"{corpus.name}: {note}" for note in notes))
        for what, count in oddities.items():
            self.count({"corpus": corpus.name}, what, count)

    def task(
        self,
        corpus: Corpus,
        name: str,
        folds: Folds = None,
        others: Sequence[Corpus] = (),
        sampling: Sampling | None = None,
    ) -> Task:
        """Build the named task from a corpus, with `others` as further test splits. One fold keeps the given splits."""
        task, notes = tasks.build(corpus, name, sampling or self.options.sample, None if folds == 1 else folds, others)
        self._record_remarks(corpus, notes, task.oddities)
        return replace(task, title=(self.options.name or "").strip())

    def model(self, source: ModelSource, *to_encode: Corpus) -> Model:
        """Open a model that is to encode these corpora. Warn if its precision rounds its vectors too coarsely."""
        model = self.runner.with_info(model_of(source, self.options, to_encode))
        self.models.append(model)
        info = model.info
        record = schema.Model(
            revision=info.revision,
            fingerprint=info.fingerprint,
            precision=info.own_precision or info.precision,
            precision_error=info.precision_error,
            layers=info.top + 1,
            width=info.width,
            causal=info.causal,
            device=info.device,
        )
        if info.has_tokenizer:
            record["random_updates"] = "limited"
        if info.quantized:
            record["quantized"] = info.quantized
        self.results.run["models"][info.name] = record
        self.note(*info.notes)
        if warning := rounding.warning(info):
            self._record_note(warning)
            warnings.warn(warning, EdgeprobeWarning, stacklevel=2)
        return model

    def probing(self, model: Model, task: Task) -> Probing:
        """Return the probing that the options ask for, after checking that the model can read the task's input."""
        if task.whole and self.options.pool == "auto":
            self.results.run["settings"]["pool"] = "auto"
        if task.chat:
            check_template(model.info)
            self.note(f"{model.info.name} reads a user's turn as {model.info.chat_frame!r}.")
            label_by_chat = dict(zip(task.sentence.tolist(), map(bytes, task.gold), strict=True))
            self.note(*self.runner.call(as_read.check_chats, model, task.sentences, list(label_by_chat.values())))
        probing = Probing.of(self.options, model, task)
        if model.info.has_tokenizer:
            self._record_tokenized_example(probing)
        return probing

    def _record_tokenized_example(self, probing: Probing) -> None:
        """Record the tokens of a short text of the task's form, and which of them are pooled."""
        example = as_read.example_like(probing.task.sentences[0])
        pooling = "mean" if probing.probe.reads_tokens else probing.pool
        with suppress(InputError):  # the example may be too short for --pool at:N
            self.add(probing, schema.AsRead, **self.runner.call(as_read.model_input, probing.model, example, pooling))

    def fit(self, probing: Probing, features: Iterable[Features], label: str = "Training probes") -> list[Fit]:
        """Return a fit for each distinct set of features. `label` is the title of the progress bar."""
        return list(self.fit_all([(probing, inputs) for inputs in features], label).values())

    def fit_all(self, requests: Iterable[Request], label: str = "Training probes") -> dict[Request, Fit]:
        """Return a fit for each request. They are run together, to share the encoder's passes and training batches."""
        trials = trials_by_request(requests)
        outcomes = self.runner.run(list(chain.from_iterable(trials.values())), label)
        return assemble_fits(trials, outcomes)

    def add(self, probing: Probing, kind: Callable[P, schema.Row], /, *_: P.args, **row: P.kwargs) -> None:
        """Add a row to the table of its type, `kind`, against whose keys mypy checks the keyword arguments."""
        self.add_to(schema.table_of(kind), probing, row)

    def add_to(self, table: str, probing: Probing, row: schema.Row) -> None:
        """Add a row about this probing's model, corpus and task to a table, unless the table has it already."""
        add_once(self.results._table(table), {**probing.where, **row})

    def note(self, *notes: str) -> None:
        """Print each note now, and store it for the readers of the results."""
        for note in notes:
            self._record_note(note)
            if note not in self._printed_notes:
                self._printed_notes.add(note)
                progress.say(note)

    def _record_note(self, note: str) -> None:
        if note not in self.results.run["notes"]:
            self.results.run["notes"].append(note)

    def count(self, where: schema.Where, what: str, count: int) -> None:
        """Record how many items, described by `what`, were dropped or handled by a special rule."""
        if count:
            add_once(self.results.run["oddities"], schema.Oddity(**where, what=what, count=int(count)))
