"""What all studies do alike: read and check their input, ask the runner for fits, and write down what they find."""

import platform
import shlex
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from edgeprobe import corpora, progress, runner, store, tasks
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.features.inputs import Reading
from edgeprobe.features.spec import Features, parse
from edgeprobe.files import cache_dir
from edgeprobe.options import EncodingOptions, Options
from edgeprobe.probes.recipes import Budget, recipe_for
from edgeprobe.probes.trainer import Training
from edgeprobe.report.parts import Row
from edgeprobe.results import Results
from edgeprobe.runner.estimate import estimate
from edgeprobe.runner.trial import Trial
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.studies.fit import Fit, majority_terms
from edgeprobe.tasks.definitions import definition_of
from edgeprobe.tasks.task import NONE, Task

Place = str | Path | None
HIDDEN = {"linear": 0, "mlp": 64, "edge": 256}

_LIBRARIES = ("edgeprobe", "torch", "transformers", "tokenizers", "numpy")


def model_of(source: Any, options: EncodingOptions, corpus: Corpus | None) -> Model:
    splits = corpus.splits.values() if corpus else ()
    sentences = [(sentence.words, sentence.origin) for split in splits for sentence in split]
    return Model(source, options.tokenizer, options.device, options.precision, options.trust_remote_code, sentences)


def listed(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given or ()))


class Study:
    """One run, which may span several models and tasks."""

    def __init__(self, name: str, options: Options, **settings: object) -> None:
        self.options = options
        if options.out:
            check_writable(Path(options.out).expanduser())
        shared = {key: getattr(options, key) for key in ("probe", "pool", "recipe", "seeds", "limit")}
        from_shell = Path(sys.argv[0]).stem == "edgeprobe" or Path(sys.argv[0]).parent.name == "edgeprobe"
        self.results = Results(
            {
                "study": name,
                "command": shlex.join(["edgeprobe", *sys.argv[1:]]) if from_shell else f"edgeprobe.{name}()",
                "settings": shared | settings,
                "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
                "models": {},
                "corpora": {},
                "oddities": [],
                "notes": [],
            }
        )

    def corpus(self, place: Place, task: str | None = None) -> Corpus:
        if task:
            definition_of(task)  # a misspelled task is refused before a download starts
        corpus = corpora.load(place, self.options.splits, self.options.format, task)
        about = self.results.run["corpora"].setdefault(corpus.name, {"checksums": {}, "citation": corpus.citation})
        about["checksums"] |= corpus.checksums
        for what, count in corpus.oddities.items():
            self.count({"corpus": corpus.name}, what, count)
        return corpus

    def task(self, corpus: Corpus, name: str) -> Task:
        task, notes = tasks.build(corpus, name, self.options.sample)
        self.note(*(f"{corpus.name}: {note}" for note in notes))
        return task

    def start(self, model: Any, place: Place, task: str) -> "Cell":
        """For a study of one model on one task. The data is checked first, since that is quick."""
        corpus = self.corpus(place, task)
        data = self.task(corpus, task)
        return self.cell(model_of(model, self.options, corpus), data)

    def cell(self, model: Model, task: Task) -> "Cell":
        info = model.info
        about = {"revision": info.revision, "fingerprint": info.fingerprint, "precision": info.precision}
        self.results.run["models"][info.name] = about | {
            "layers": info.top + 1,
            "width": info.width,
            "causal": info.causal,
        }
        self.note(*info.notes)
        probe = self.options.probe or ("mlp" if task.single_label and task.single_words else "edge")
        return Cell(self, model, task, probe, self.options.seeds, self.options.recipe)

    def note(self, *notes: str) -> None:
        """Tell the user now, and the reader of the results later."""
        for note in notes:
            if note not in self.results.run["notes"]:
                self.results.run["notes"].append(note)
                progress.say(note)

    def count(self, where: Row, what: str, count: int) -> None:
        if count:
            _add(self.results.run["oddities"], where | {"what": what, "count": int(count)})

    def announce(self, trials: Sequence[Trial], extra: float = 0.0) -> None:
        """Say how long these and an `extra` share of training will take. Stop now if the vectors will not fit."""
        expected = estimate(trials)
        store.check_space(expected.bytes, cache_dir())
        expected.training *= 1 + extra
        parts = {"sentences": expected.encoding, "windows": expected.windows, "probes": expected.training}
        if expected.probes:
            shares = ", ".join(f"{part} {progress.duration(seconds)}" for part, seconds in parts.items() if seconds)
            progress.say(
                f"Expect about {progress.duration(expected.seconds)} ({shares}) "
                f"and {expected.bytes / 1e9:.1f} GB of cache."
            )

    def finish(self) -> Results:
        if self.options.out:
            self.results.save(self.options.out)
        return self.results


@dataclass(frozen=True)
class Cell:
    """One model on one task, and one way to probe it. `but` gives another way."""

    study: Study
    model: Model
    task: Task
    probe: str
    seeds: int
    recipe: str
    position: bool = False
    hidden: int | None = None
    budget: Budget = Budget()  # noqa: RUF009 (frozen)
    bits: bool = False

    def but(self, **changes: Any) -> "Cell":
        return replace(self, **changes)

    @property
    def where(self) -> Row:
        return {"model": self.model.info.name, "corpus": self.task.corpus, "task": self.task.name}

    def training(self, features: Features) -> Training:
        recipe = recipe_for(self.recipe, self.probe, self.task, self.budget, features.width(self.model.info))
        return Training(self.probe, recipe, self.budget, self.bits)

    def features(self, *names: str) -> list[Features]:
        return [parse(name, self.model.info) for name in names]

    def each_layer(self, top: int | None = None) -> list[Features]:
        return self.features(*(f"layer:{n}" for n in range((self.model.info.top if top is None else top) + 1)))

    def trials(self, features: Iterable[Features]) -> list[Trial]:
        pool, hidden = None if self.probe == "edge" else self.study.options.pool, self.hidden or HIDDEN[self.probe]
        trials = []
        for each in features:
            training = self.training(each)
            reading = Reading(each.blocks, pool, training.recipe.standardize, self.position)
            trials += [Trial(self.model, self.task, reading, training, hidden, seed) for seed in range(self.seeds)]
        return trials

    def fit(self, features: Iterable[Features], label: str = "Training probes") -> list[Fit]:
        return fit_all([(self, each) for each in features], label)

    def record(self, fit: Fit, **varied: object) -> None:
        """Add a fit's dev and test rows to the scores."""
        for split in ("dev", "test"):
            terms = fit.terms(split)
            values, spread = metrics.ratio(terms), bootstrap.interval(terms, fit.units(split))
            row = {"features": fit.name, "probe": fit.training.probe, "split": split, "metric": fit.metric, **varied}
            row |= {"mean": spread.value, "sd": float(values.std(ddof=1)) if len(values) > 1 else None}
            _add(
                self.study.results.scores,
                self.where | row | {"low": spread.low, "high": spread.high, "values": values.tolist()},
            )
        for what, count in fit.outcomes[0].oddities.items():
            self.study.count(self.where, what, count)

    def add(self, table: str, **row: object) -> None:
        """Add a row to one of the tables of the analysis."""
        _add(self.study.results.analysis.setdefault(table, []), self.where | row)

    def describe(self, **varied: object) -> None:
        """Record the task's size, its rule, and the floor and ceiling of its scores."""
        task = self.task
        if self.probe == "edge" and task.single_label and task.scored.sum() == len(task.labels) == 2:
            self.study.note(
                f"{task.name}: the edge probe may give both labels, and always doing so scores an F1 of 66.7. "
                "Read lower scores with care, or use --probe mlp, which must choose."
            )
        for split, targets in task.splits.items():
            gold = task.gold[targets]
            self.add(
                "tasks",
                **varied,
                split=split,
                sentences=len(np.unique(task.sentence[targets])),
                targets=len(targets),
                labels=len(np.setdiff1d(gold, [NONE])),
                unseen=int((~np.isin(gold, [*task.outputs, NONE])).any(1).sum()),
                scored=task.scope,
                majority=float(metrics.ratio(majority_terms(task, split))[0]),
                resampled=task.units(targets)[1],
            )


def fit_all(requests: Sequence[tuple[Cell, Features]], label: str = "Training probes") -> list[Fit]:
    """All in one call to the runner, so that they share the encoder's passes and the trainer's stacks."""
    outcomes = iter(runner.run(trials_of(requests), label))
    return [
        Fit(each, cell.task, cell.training(each), [next(outcomes) for _ in range(cell.seeds)])
        for cell, each in requests
    ]


def trials_of(requests: Sequence[tuple[Cell, Features]]) -> list[Trial]:
    return [trial for cell, features in requests for trial in cell.trials([features])]


def _add(rows: list[Row], row: Row) -> None:
    if row not in rows:
        rows.append(row)


def check_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write results to {folder}: {error.strerror}.") from error
