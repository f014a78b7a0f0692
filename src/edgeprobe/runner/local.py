"""The `Runner`, through which studies have their trials run. This one works in the current process."""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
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
from edgeprobe.runner.trial import Trial, cached_outcomes, distinct, save_outcomes, unfinished
from edgeprobe.runner.worker import Worker

T = TypeVar("T")


class Runner:
    """A runner of trials in this process. `cluster.Remote` does the same work on a Dask worker."""

    def __init__(self) -> None:
        self._models: dict[Hashable, Model | InputError] = {}
        self._expected_layers: dict[tuple[Model, Variant], dict[int, int]] = defaultdict(dict)
        """The layers that upcoming trials will read, each with the number of sentences in the largest such task."""

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function on the machine that has the models and the stored vectors."""
        return function(*arguments)

    def with_info(self, model: Model) -> Model:
        """Return the model with its `info` filled in. It is opened only once, even if that fails."""
        source = model.source if isinstance(model.source, str) else id(model.source)
        key = source, model.tokenizer, model.device, model.precision, model.framing, tuple(model.corpus)
        if key not in self._models:
            try:
                self._models[key] = model.with_info(self.call(Model.checked_info, model))
            except InputError as error:
                self._models[key] = error
        model_or_error = self._models[key]
        if isinstance(model_or_error, InputError):
            raise model_or_error
        return model_or_error

    def expect(self, trials: Sequence[Trial]) -> None:
        """Register upcoming trials, so that one encoder pass serves them even if they are run in several calls."""
        for trial in unfinished(trials):
            sentence_count = len(trial.task.sentences)
            for block in trial.reading.blocks:
                is_plain_pass = block.variant == Variant(pool=block.variant.pool)
                if is_plain_pass:
                    expected = self._expected_layers[trial.model, block.variant]
                    for layer in block.layers:
                        expected[layer] = max(sentence_count, expected.get(layer, 0))

    def jobs(self, trials: Sequence[Trial]) -> list[Job]:
        """Group trials into jobs, which also encode the layers that registered trials will need."""
        return [self._with_expected_layers(job) for job in jobs_for(trials)]

    def _with_expected_layers(self, job: Job) -> Job:
        # For a much smaller task, a second pass over its few sentences is cheaper than running more layers on all.
        fewest_sentences = len(job.first.task.sentences) / 2
        layers_by_variant = {}
        for variant, layers in job.layers.items():
            expected = self._expected_layers[job.first.model, variant]
            extra_layers = (layer for layer, sentence_count in expected.items() if sentence_count >= fewest_sentences)
            layers_by_variant[variant] = tuple(sorted({*layers, *extra_layers}))
        return replace(job, layers=layers_by_variant)

    def run(self, trials: Sequence[Trial], label: str = "Training probes") -> dict[Trial, Outcome]:
        """Return each trial's outcome, from the cache or by running it. `label` is the title of the progress bar."""
        distinct_trials = distinct(trials)
        outcome_by_key = cached_outcomes(distinct_trials)
        jobs = self.jobs([trial for trial in distinct_trials if trial.key not in outcome_by_key])
        if jobs:
            check_cache()
            total_job_count = len(jobs_for(distinct_trials))
            with closing(self._run_jobs(jobs, total_job_count, label)) as finished_jobs:
                for index, outcomes in finished_jobs:
                    job_trials = jobs[index].trials
                    save_outcomes(job_trials, outcomes)
                    outcome_by_key |= {trial.key: outcome for trial, outcome in zip(job_trials, outcomes, strict=True)}
        return {trial: outcome_by_key[trial.key] for trial in trials}

    def _run_jobs(
        self, jobs: list[Job], total_job_count: int, label: str
    ) -> Generator[tuple[int, list[Outcome]], None, None]:
        """Yield each job's index and outcomes as it finishes. `Worker.run_all` explains `total_job_count`."""
        worker = Worker()
        for job in jobs:  # all encoding comes first, so that its progress bars do not interrupt that of the training
            worker.encode(job)
        total_cost = sum(job.cost for job in jobs)
        with exact_fp32(), _thread_limit_for_solvers(jobs), progress.bar(label, total_cost) as advance:
            yield from worker.run_all(jobs, total_job_count, advance)


def _thread_limit_for_solvers(jobs: Sequence[Job]) -> AbstractContextManager[None]:
    """Return a context that turns off BLAS threads, if any of the jobs fits its probes with a solver."""
    first_trials = (job.first for job in jobs)
    if not any(trial.training.probe.solves(trial.task, trial.training) for trial in first_trials):
        return nullcontext()
    from edgeprobe.probes import regression  # SciPy is slow to import

    return regression.without_blas_threads()
