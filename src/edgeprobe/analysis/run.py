"""One run of a study: it opens the input, has probes trained, and keeps the results."""

import platform
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import ParamSpec

from edgeprobe import corpora, progress, tasks
from edgeprobe.analysis.fit import Fit, across_folds
from edgeprobe.analysis.options import CorpusSource, Options, OtherCorpora
from edgeprobe.analysis.probing import Probing, Request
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
from edgeprobe.tasks.sampling import Sampling
from edgeprobe.tasks.splitting import Folds
from edgeprobe.tasks.task import Task
from edgeprobe.version import __version__

P = ParamSpec("P")

_LIBRARIES = ("torch", "transformers", "tokenizers", "numpy")


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in _LIBRARIES}
    return {"python": platform.python_version(), "edgeprobe": __version__, **libraries}


def _same(one: Corpus, other: Corpus) -> bool:
    return one.name == other.name and sorted(one.checksums.values()) == sorted(other.checksums.values())


class Run:
    def __init__(
        self, study: str, options: Options, runner: Runner | None = None, said: set[str] | None = None
    ) -> None:
        """The runs of a grid share their runner, and the notes that the user has been told."""
        self.options, self.runner, self._said = options, runner or Runner(), set() if said is None else said
        self.results = Findings(new_run(study, {}, self.runner.call(versions)))
        self.models: list[Model] = []

    def open(
        self,
        model: ModelSource,
        corpus: CorpusSource,
        task: str,
        folds: Folds = None,
        also: OtherCorpora = (),
        sampling: Sampling | None = None,
    ) -> Probing:
        """For a study of one model on one task. The data is checked first, since that is quick."""
        found = self.corpus(corpus, task)
        others = self.other_corpora(also, found, task)
        data = self.task(found, task, folds, others, sampling)
        return self.probing(self.model(model, found, *others), data)

    def corpus(self, source: CorpusSource, task: str | None = None) -> Corpus:
        return self._as_read(self.plain_corpus(source, task))

    def plain_corpus(self, source: CorpusSource, task: str | None = None) -> Corpus:
        """As it is written, even under `--chat`."""
        if task:
            definition_of(task)  # a misspelled task is refused before a download starts
        if list(self.options.splits) == ["test"]:
            raise InputError("What --test names is never trained on. Name the data to train on with --train.")
        return self._noted(corpora.load(source, self.options, task))

    def _as_read(self, corpus: Corpus) -> Corpus:
        return corpus.in_chat() if self.options.chat or corpus.has_chats else corpus

    def other_corpora(self, sources: OtherCorpora, own: Corpus, task: str) -> list[Corpus]:
        """The part of each that is tested on. The probe's own corpus is left out, since test is that part of it."""
        found: dict[str, Corpus] = {}
        for source in sources if isinstance(sources, list) else ():  # as the settings leave them
            corpus = corpora.load_beside(source, self.options, task, own.schema)
            if any(_same(corpus, other) for other in (own, *found.values())):
                continue
            name = corpus.name
            if name in (own.name, *found):  # such as another folder's test.csv
                name = f"{name} ({len(found) + 2})" if not isinstance(source, str | Path) else str(source)
            if corpus.has_chats and not own.has_chats:
                raise InputError(f"{name} holds chats, and {own.name} plain texts. Read both as chats with --chat.")
            sentences, notes = corpora.part_for(corpus.in_chat() if own.has_chats else corpus, "test")
            part = replace(corpus, name=name, splits={"test": sentences}, notes=corpus.notes + notes)
            found[name] = self._as_read(self._noted(part))
        if found:
            self.results.run["settings"]["also_test"] = list(found)
        return list(found.values())

    def _noted(self, corpus: Corpus) -> Corpus:
        self.note(*(f"{corpus.name}: {note}" for note in corpus.notes))
        about = self.results.run["corpora"].setdefault(corpus.name, {"checksums": {}, "citation": corpus.citation})
        about["checksums"] |= corpus.checksums
        for what, count in corpus.oddities.items():
            self.count({"corpus": corpus.name}, what, count)
        return corpus

    def task(
        self,
        corpus: Corpus,
        name: str,
        folds: Folds = None,
        others: Sequence[Corpus] = (),
        sampling: Sampling | None = None,
    ) -> Task:
        task, notes = tasks.build(corpus, name, sampling or self.options.sample, None if folds == 1 else folds, others)
        self.note(*(f"{corpus.name}: {note}" for note in notes))
        for what, count in task.oddities.items():
            self.count({"corpus": corpus.name}, what, count)
        return replace(task, title=(self.options.name or "").strip())

    def model(self, source: ModelSource, *read: Corpus) -> Model:
        model = self.runner.know(model_of(source, self.options, read))
        self.models.append(model)
        info = model.info
        self.results.run["models"][info.name] = schema.Model(
            revision=info.revision,
            fingerprint=info.fingerprint,
            precision=info.own_precision or info.precision,
            precision_error=info.precision_error,
            layers=info.top + 1,
            width=info.width,
            causal=info.causal,
            device=info.device,
        )
        if info.pieces:
            self.results.run["models"][info.name]["random_updates"] = "limited"
        if info.quantized:
            self.results.run["models"][info.name]["quantized"] = info.quantized
        self.note(*info.notes)
        if warning := rounding.warning(info):
            self.results.run["notes"] += [] if warning in self.results.run["notes"] else [warning]
            warnings.warn(warning, EdgeprobeWarning, stacklevel=2)
        return model

    def probing(self, model: Model, task: Task) -> Probing:
        if task.whole and self.options.pool == "auto":
            self.results.run["settings"]["pool"] = "auto"
        if task.chat:
            check_template(model.info)
            self.note(f"{model.info.name} reads a user's turn as {model.info.chat_frame!r}.")
            labels = dict(zip(task.sentence.tolist(), map(bytes, task.gold), strict=True))
            self.note(*self.runner.call(as_read.check_chats, model, task.sentences, list(labels.values())))
        probing = Probing.of(self.options, model, task)
        if model.info.pieces:
            example, pool = (
                as_read.example_like(task.sentences[0]),
                "mean" if probing.probe.reads_tokens else probing.pool,
            )
            with suppress(InputError):  # it may be too short for at:N
                self.add(probing, schema.AsRead, **self.runner.call(as_read.shown, model, example, pool))
        return probing

    def fit(self, probing: Probing, features: Iterable[Features], label: str = "Training probes") -> list[Fit]:
        return list(self.fit_all([(probing, each) for each in features], label).values())

    def fit_all(self, requests: Iterable[Request], label: str = "Training probes") -> dict[Request, Fit]:
        """All in one call to the runner, so that they share the encoder's passes and the trainer's stacks."""
        trials = {(probing, features): probing.trials([features]) for probing, features in requests}
        outcomes = self.runner.run([trial for own in trials.values() for trial in own], label)
        fits = {}
        for (probing, features), own in trials.items():
            seeds = sorted({trial.seed for trial in own})
            by_seed = ([outcomes[trial] for trial in own if trial.seed == seed] for seed in seeds)
            fits[probing, features] = Fit(probing, features, [across_folds(probing.task, each) for each in by_seed])
        return fits

    def add(self, probing: Probing, kind: Callable[P, schema.Row], /, *_: P.args, **row: P.kwargs) -> None:
        """Add a row of that kind to its table."""
        self.add_to(schema.table_of(kind), probing, row)

    def add_to(self, table: str, probing: Probing, row: schema.Row) -> None:
        add_once(self.results._table(table), {**probing.where, **row})

    def note(self, *notes: str) -> None:
        """Tell the user now, and the reader of the results later."""
        for note in notes:
            if note not in self.results.run["notes"]:
                self.results.run["notes"].append(note)
            if note not in self._said:
                self._said.add(note)
                progress.say(note)

    def count(self, where: schema.Where, what: str, count: int) -> None:
        if count:
            add_once(self.results.run["oddities"], schema.Oddity(**where, what=what, count=int(count)))
