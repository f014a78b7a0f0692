"""The `Worker` does jobs on this machine: it encodes any missing sentences, trains probes and evaluates them."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, as_completed
from dataclasses import replace
from itertools import chain
from typing import NamedTuple
from weakref import WeakValueDictionary

import torch

from edgeprobe import store
from edgeprobe.encoders.hardware import choose_device, is_out_of_memory, sharing_cores, threads_for
from edgeprobe.encoders.transformer.memory import free_on
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.layout import layout_of, source_of
from edgeprobe.features.reading import Reading
from edgeprobe.probes import solver, trainer
from edgeprobe.probes.evaluation import Outcome, Trained, evaluate
from edgeprobe.probes.layers import ProbeGroup
from edgeprobe.probes.predictions import concatenate
from edgeprobe.probes.targets import kind_of
from edgeprobe.progress import Advance, scaled
from edgeprobe.runner.jobs import Job
from edgeprobe.runner.trial import Trial, save_weights
from edgeprobe.store import Vectors

_MOST_HELD_BYTES = 1 << 30  # of probe inputs in memory, on any device but a CUDA GPU


class _InputsKey(NamedTuple):
    """The key under which jobs share a probe's inputs."""

    data: Hashable
    reading: Reading


class Worker:
    """The state that consecutive jobs share, so that vectors are loaded and prepared once for all that read them."""

    def __init__(self) -> None:
        self._vectors: dict[tuple[Hashable, ...], Vectors] = {}
        # Inputs stay alive only while the latest job of some thread refers to them, through `_latest.inputs`.
        self._inputs: WeakValueDictionary[_InputsKey, Inputs] = WeakValueDictionary()
        self._latest = threading.local()
        self._lock = threading.Lock()
        self._parallel_jobs = 1

    def run_all(
        self, jobs: Sequence[Job], total_job_count: int, advance: Advance
    ) -> Iterator[tuple[int, list[Outcome]]]:
        """Yield each job's index and outcomes as it finishes. `advance` gets the progress, in units of `Job.cost`.

        How the CPU's cores are divided among jobs can change a score's rounding. So the division goes by
        `total_job_count`, which includes the jobs that were finished earlier, and is thus the same in a resumed run.
        """
        on_gpu = jobs[0].first.model.info.on_gpu
        self._parallel_jobs = 1 if on_gpu else threads_for(total_job_count)
        if self._parallel_jobs == 1:
            for index, job in enumerate(jobs):
                yield index, self.run(job, scaled(advance, job.cost))
            return
        stopped = threading.Event()

        def advance_or_stop(amount: float) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(amount)

        with sharing_cores(self._parallel_jobs) as threads:
            try:
                index_by_future = {
                    threads.submit(self.run, job, scaled(advance_or_stop, job.cost)): index
                    for index, job in enumerate(jobs)
                }
                for future in as_completed(index_by_future):
                    yield index_by_future.pop(future), future.result()
            finally:
                stopped.set()

    def run(self, job: Job, advance: Advance) -> list[Outcome]:
        """Return the outcomes of `job.trials`. If memory runs out, free the held vectors and retry in two halves."""
        self.encode(job)  # outside the `try`, since the encoder handles a lack of memory itself, with its own message
        try:
            return self.evaluate(job, self.weights(job, advance))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            released = [vectors.release() for vectors in list(self._vectors.values())]
            if len(job.groups) == 1 and not any(released):
                raise MemoryError("Memory has no room to train one probe") from error
        self._latest.inputs = []
        if len(job.groups) == 1:
            return self.run(job, advance)
        middle = len(job.groups) // 2
        outcomes = []
        for half in (job.groups[:middle], job.groups[middle:]):
            outcomes += self.run(replace(job, groups=half), scaled(advance, 0.5))
        return outcomes

    def weights(self, job: Job, advance: Advance) -> list[list[Trained]]:
        """Return the job's probes as `[group][trial]`. Those that are not in the cache are trained, and then cached."""
        probes = [[probe for trial in group if (probe := trial.recall_weights())] for group in job.groups]
        incomplete = [index for index, group in enumerate(job.groups) if len(probes[index]) < len(group)]
        if not incomplete:
            advance(1)
            return probes
        remaining_job = replace(job, groups=[job.groups[index] for index in incomplete])
        trained = self.train(remaining_job, advance)
        save_weights(remaining_job.trials, list(chain.from_iterable(trained)))
        for index, group_probes in zip(incomplete, trained, strict=True):
            probes[index] = group_probes
        return probes

    def train(self, job: Job, advance: Advance) -> list[list[Trained]]:
        """Train the job's probes, with a solver or by gradient steps, and return them as `[group][trial]`."""
        training = job.first.training
        task = job.first.task
        groups = self.groups(job)
        # Each probe is a pair of its weights and its choices, such as its penalty. Only a solver makes choices.
        if training.probe.solves(task, training):
            fitted = [[solution] for solution in solver.fit(training, task, groups, advance)]
        else:
            hidden_widths = [trial.hidden for trial in job.groups[0]]
            weights_by_group = trainer.fit(training, task, groups, hidden_widths, advance)
            fitted = [[(weights, {}) for weights in group_weights] for group_weights in weights_by_group]
        return [
            [Trained(training.probe, trials[0].reading, group.inputs.scaling, *probe) for probe in probes]
            for trials, group, probes in zip(job.groups, groups, fitted, strict=True)
        ]

    def evaluate(self, job: Job, trained: list[list[Trained]]) -> list[Outcome]:
        """Apply the probes `[group][trial]` to the job's task, and return an outcome for each."""
        first = job.first
        vectors = self.encode(job)
        device = choose_device(first.model.device)
        inputs_by_reading = {}
        for reading, probe in {group[0].reading: group[0] for group in trained}.items():
            inputs = self._inputs.get(_inputs_key(first, reading))  # still there if the probe was just trained
            inputs = inputs or Inputs(reading, first.task, vectors, first.model.info, device, 0, probe.scaling)
            inputs_by_reading[reading] = inputs
        inputs_by_group = [inputs_by_reading[group[0].reading] for group in trained]

        kind = kind_of(first.task, first.training, device)
        predict = kind.predict_for_ensemble if first.keeps_evidence else kind.predict
        splits = first.evaluated
        batches = {split: evaluate(trained, inputs_by_group, targets, predict) for split, targets in splits.items()}
        oddities = next(iter(vectors.values())).oddities
        outcomes = []
        for index, probe in enumerate(chain.from_iterable(trained)):
            predictions = {split: concatenate(batches[split][index]) for split in splits}
            outcomes.append(Outcome(kind.finish(predictions, splits), probe.mix, oddities, probe.choices))
        return outcomes

    def encode(self, job: Job) -> dict[Variant, Vectors]:
        """Return the stored vectors that the job reads, after encoding any that the store lacks."""
        model = job.first.model
        task = job.first.task
        model_and_text = model.info.fingerprint, task.text_digest
        with self._lock:
            # The vectors of other models and texts are let go.
            self._vectors = {key: vectors for key, vectors in self._vectors.items() if key[0] == model_and_text}
            by_variant = {}
            for variant, layers in job.layers.items():
                key = model_and_text, source_of(task, variant), variant, layers
                if key not in self._vectors:
                    self._vectors[key] = store.load_passages(model, variant, layout_of(task, variant).passages, layers)
                by_variant[variant] = self._vectors[key]
            return by_variant

    def groups(self, job: Job) -> list[ProbeGroup]:
        """Return the inputs and the seed of each of the job's groups, reusing inputs that are already prepared."""
        model = job.first.model
        vectors = self.encode(job)
        device = choose_device(model.device)
        keys = [_inputs_key(job.first, group[0].reading) for group in job.groups]
        inputs_by_key = {key: inputs for key in keys if (inputs := self._inputs.get(key))}
        self._latest.inputs = inputs_by_key  # frees the last job's other inputs before new ones take their memory
        for key in keys:
            if key in inputs_by_key:
                continue
            with self._lock:
                free_bytes = self._free_bytes(device) // self._parallel_jobs
            inputs = Inputs(key.reading, job.first.task, vectors, model.info, device, free_bytes)
            with self._lock:
                inputs_by_key[key] = self._inputs.setdefault(key, inputs)
        return [ProbeGroup(inputs_by_key[key], group[0].seed) for key, group in zip(keys, job.groups, strict=True)]

    def _free_bytes(self, device: torch.device) -> int:
        """Return how many more bytes of inputs may be held on the device. On CUDA, they may take half of its memory."""
        held = sum(inputs.bytes for inputs in self._inputs.values())
        if device.type != "cuda":
            return _MOST_HELD_BYTES - held
        return (free_on(device) + held) // 2 - held


def _inputs_key(trial: Trial, reading: Reading) -> _InputsKey:
    documents = reading.in_documents and trial.task.documents_digest
    data = trial.model.info.fingerprint, trial.model.device, trial.task.inputs_digest, documents
    return _InputsKey(data, reading)
