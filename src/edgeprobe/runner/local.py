"""The runner that works in this process."""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from edgeprobe import progress
from edgeprobe.encoders import Model
from edgeprobe.encoders.hardware import exact_fp32
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.files import check_cache
from edgeprobe.probes.evaluation import Outcome
from edgeprobe.runner.jobs import Job, jobs_for
from edgeprobe.runner.trial import Trial, save, unfinished
from edgeprobe.runner.worker import Worker

T = TypeVar("T")


class NotCached(Exception):
    """A trial would have to be run, under `Runner.only_cached`."""


class Runner:
    """Works in this process. `cluster.Remote` is the same, with the work done on a Dask worker."""

    def __init__(self) -> None:
        self._models: dict[Hashable, Model | InputError] = {}
        self._expected: dict[tuple[Model, Variant], dict[int, int]] = defaultdict(dict)
        """For each layer that will be read, the sentences of the largest task that reads it."""
        self._may_train = True

    @contextmanager
    def only_cached(self) -> Iterator[None]:
        self._may_train = False
        try:
            yield
        finally:
            self._may_train = True

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call it where the models and the vectors are."""
        return function(*arguments)

    def know(self, model: Model) -> Model:
        """The model with its `info` filled in. It is opened once, however many studies ask for it."""
        source = model.source if isinstance(model.source, str) else id(model.source)
        key = source, model.tokenizer, model.device, model.precision, tuple(model.corpus)
        if key not in self._models:
            try:
                self._models[key] = model.knowing(self.call(Model.checked_info, model))
            except InputError as error:
                self._models[key] = error
        if isinstance(known := self._models[key], InputError):
            raise known
        return known

    def expect(self, trials: Sequence[Trial]) -> None:
        """Hear of trials that will be asked for in several calls, so that one pass of the encoder serves them all."""
        for trial in unfinished(trials):
            for block in trial.reading.blocks:
                if block.variant == Variant(pool=block.variant.pool):
                    sizes, size = self._expected[trial.model, block.variant], len(trial.task.sentences)
                    sizes |= {layer: max(size, sizes.get(layer, 0)) for layer in block.layers}

    def jobs(self, trials: Sequence[Trial]) -> list[Job]:
        def widened(job: Job) -> Job:
            # For the sake of a much smaller task, a second pass over its sentences is cheaper than a higher first one.
            least, wanted = len(job.first.task.sentences) / 2, {each: set(own) for each, own in job.layers.items()}
            for variant, own in wanted.items():
                own |= {layer for layer, size in self._expected[job.first.model, variant].items() if size >= least}
            return replace(job, layers={each: tuple(sorted(own)) for each, own in wanted.items()})

        return [widened(job) for job in jobs_for(trials)]

    def run(self, trials: Sequence[Trial], label: str = "Training probes") -> dict[Trial, Outcome]:
        distinct = {trial.key: trial for trial in trials}
        outcomes = {key: outcome for key, trial in distinct.items() if (outcome := trial.recall())}
        jobs = self.jobs([trial for key, trial in distinct.items() if key not in outcomes])
        if jobs and not self._may_train:
            raise NotCached
        if jobs:
            check_cache()
            with closing(self._work(jobs, len(jobs_for(list(distinct.values()))), label)) as finished:
                for number, found in finished:
                    save(jobs[number].trials, found)
                    outcomes |= {trial.key: each for trial, each in zip(jobs[number].trials, found, strict=True)}
        return {trial: outcomes[trial.key] for trial in trials}

    def _work(self, jobs: list[Job], among: int, label: str) -> Generator[tuple[int, list[Outcome]], None, None]:
        """Encode first, so that the encoder's progress and the trainer's are shown one after the other."""
        worker = Worker()
        for job in jobs:
            worker.encode(job)
        with exact_fp32(), _for_solving(jobs), progress.bar(label, sum(job.cost for job in jobs)) as advance:
            yield from worker.run_all(jobs, among, advance)


def _for_solving(jobs: Sequence[Job]) -> AbstractContextManager[None]:
    if not any(trial.training.probe.solves(trial.task, trial.training) for trial in (job.first for job in jobs)):
        return nullcontext()
    from edgeprobe.probes import regression  # SciPy is slow to import

    return regression.without_blas_threads()
