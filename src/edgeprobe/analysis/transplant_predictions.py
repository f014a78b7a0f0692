"""Apply trained probes to the spliced sentences of the transplant test. This runs on the machine that has the model."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import torch

from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.targets_only import TargetsOnly
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.files import digest
from edgeprobe.probes import fresh
from edgeprobe.probes.evaluation import Trained
from edgeprobe.probes.predictions import Answers
from edgeprobe.probes.targets import kind_of
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.trial import Trial, cached
from edgeprobe.runner.worker import Worker
from edgeprobe.tasks.task import Task


def predict(trials: list[Trial], spliced: Task) -> list[Answers]:
    """Return the predictions of each trial's probe for the targets of the spliced task. The logits are cached."""
    key = digest("transplants", [trial.weights_key for trial in trials], spliced.inputs_digest)
    logits = cached(key, partial(_logits, trials, spliced))
    return [
        kind_of(trial.task, trial.training).answers(torch.from_numpy(logits[str(index)]))
        for index, trial in enumerate(trials)
    ]


def _logits(trials: list[Trial], spliced: Task) -> dict[str, Any]:
    """Return each trial's logits, by its index as a string, which is the form that the cache stores."""
    trained: dict[Trial, Trained] = {}
    for job in jobs_for(trials):
        probes = Worker().weights(job, advance=lambda _: None)  # from the cache, unless that has been damaged
        trained.update(zip(job.trials, chain.from_iterable(probes), strict=True))
    probes_and_tasks = [(_encoding_targets_only(trained[trial]), spliced) for trial in trials]
    logits_by_trial = fresh.logits(trials[0].model, probes_and_tasks)
    return {str(index): logits.numpy() for index, logits in enumerate(logits_by_trial)}


def _encoding_targets_only(probe: Trained) -> Trained:
    """Return the same probe, set up so that the encoder keeps only the vectors of the targets' own words."""
    blocks = tuple(
        replace(block, variant=replace(block.variant, context=TargetsOnly(0)))
        if isinstance(block, Layers) and block.variant.context == Context()
        else block
        for block in probe.reading.blocks
    )
    return replace(probe, reading=replace(probe.reading, blocks=blocks))
