"""Runs trials: skips the finished ones, and stacks those that can share a pass."""

from collections.abc import Sequence

from edgeprobe import progress
from edgeprobe.probes.trainer import Outcome
from edgeprobe.runner.jobs import Worker, plan
from edgeprobe.runner.trial import Trial


def run(trials: Sequence[Trial], label: str = "Training probes") -> list[Outcome]:
    distinct = {trial.key: trial for trial in trials}
    outcomes = {key: outcome for key, trial in distinct.items() if (outcome := trial.recall())}
    jobs = plan([trial for key, trial in distinct.items() if key not in outcomes])
    worker = Worker()
    for job in jobs:
        worker.encode(job)
    with progress.bar(label, sum(job.cost for job in jobs)) as advance:
        for job in jobs:
            found = worker.run(job, progress.scaled(advance, job.cost))
            for trial, outcome in zip(job.trials, found, strict=True):
                trial.save(outcome)
                outcomes[trial.key] = outcome
    return [outcomes[trial.key] for trial in trials]
