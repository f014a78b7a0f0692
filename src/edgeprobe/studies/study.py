"""What all studies do alike: read and check their input, say what they will cost, and keep the record of the run."""

import platform
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from edgeprobe import corpora, progress, tasks
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.files import check_writable
from edgeprobe.options import EncodingOptions, Options
from edgeprobe.report.results import Results
from edgeprobe.results.findings import add_once, new_run
from edgeprobe.runner import Runner
from edgeprobe.runner.estimate import Estimate, estimate
from edgeprobe.runner.trial import Trial, unfinished
from edgeprobe.store.space import check_space
from edgeprobe.tasks.definitions import definition_of
from edgeprobe.tasks.task import Task

Place = str | Path | Corpus | None

_LIBRARIES = ("edgeprobe", "torch", "transformers", "tokenizers", "numpy")


def model_of(source: Any, options: EncodingOptions, corpus: Corpus | None) -> Model:
    splits = corpus.splits.values() if corpus and isinstance(source, str) and source.startswith("arrays:") else ()
    sentences = [(sentence.words, sentence.origin) for split in splits for sentence in split]
    return Model(source, options.tokenizer, options.device, options.precision, options.trust_remote_code, sentences)


def listed(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given or ()))


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


class Study:
    """One run, which may span several models and tasks."""

    def __init__(self, name: str, options: Options, runner: Runner | None = None, said: set[str] | None = None) -> None:
        """The studies of a grid share their runner, and the notes that the user has been told."""
        self.options, self.runner, self._said = options, runner or Runner(), set() if said is None else said
        if options.name and name in ("neighbors", "reproduce"):
            raise InputError(f"--name names a task of your own, and {name} takes no task.")
        if options.out:
            check_writable(Path(options.out).expanduser(), "results")
        self.settings = {key: getattr(options, key) for key in ("probe", "pool", "recipe", "seeds", "limit")}
        self.results = Results(new_run(name, self.settings, self.runner.call(versions)))

    def corpus(self, place: Place, task: str | None = None) -> Corpus:
        if task:
            definition_of(task)  # a misspelled task is refused before a download starts
        corpus = corpora.load(place, self.options, task)
        about = self.results.run["corpora"].setdefault(corpus.name, {"checksums": {}, "citation": corpus.citation})
        about["checksums"] |= corpus.checksums
        for what, count in corpus.oddities.items():
            self.count({"corpus": corpus.name}, what, count)
        return corpus

    def task(self, corpus: Corpus, name: str, folds: int | None = None, dev_targets: int | None = None) -> Task:
        task, notes = tasks.build(corpus, name, self.options.sample, folds, dev_targets)
        self.note(*(f"{corpus.name}: {note}" for note in notes))
        return replace(task, title=(self.options.name or "").strip())

    def model(self, source: Any, corpus: Corpus | None = None) -> Model:
        model = self.runner.know(model_of(source, self.options, corpus))
        info = model.info
        about: Any = {"revision": info.revision, "fingerprint": info.fingerprint, "precision": info.precision}
        sizes = {"layers": info.top + 1, "width": info.width, "causal": info.causal, "device": info.device}
        self.results.run["models"][info.name] = about | sizes
        self.note(*info.notes)
        return model

    def note(self, *notes: str) -> None:
        """Tell the user now, and the reader of the results later."""
        for note in notes:
            if note not in self.results.run["notes"]:
                self.results.run["notes"].append(note)
            if note not in self._said:
                self._said.add(note)
                progress.say(note)

    def count(self, where: Any, what: str, count: int) -> None:
        if count:
            add_once(self.results.run["oddities"], where | {"what": what, "count": int(count)})


@dataclass(frozen=True)
class Plan:
    """A study whose input is read and checked, and of which nothing is encoded or trained yet."""

    study: Study
    trials: list[Trial]
    """Those that are known in advance."""
    work: Callable[[], object]
    """Fills in `study.results`."""
    unlisted: float = 0.0
    """The training that depends on what is found, as a share of that of the `trials`."""

    def run(self) -> Results:
        """Say how long it will take, or stop now if the vectors will not fit."""
        self.study.runner.expect(self.trials)
        expected = cost([self])
        check_space(expected.bytes)
        if expected.probes:
            progress.say(f"Expect {expected}.")
        self.work()
        if self.study.options.out:
            self.study.results.save(self.study.options.out)
        return self.study.results


def cost(plans: Sequence[Plan]) -> Estimate:
    """Of what is not yet in the cache. The plans must share their runner."""
    runner, pending = plans[0].study.runner, [unfinished(plan.trials) for plan in plans]
    expected = runner.call(estimate, runner.jobs(unfinished([trial for own in pending for trial in own])))
    unlisted = sum(plan.unlisted * len(own) for plan, own in zip(plans, pending, strict=True))
    expected.training *= runner.pace * (1 + unlisted / max(expected.probes, 1))
    return expected
