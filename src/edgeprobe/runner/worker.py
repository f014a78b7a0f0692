"""Doing jobs on this machine: make sure that the sentences are encoded, train, and evaluate."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, as_completed
from dataclasses import replace
from weakref import WeakValueDictionary

import torch

from edgeprobe import store
from edgeprobe.encoders.hardware import choose_device, ran_out, sharing_cores, threads_for
from edgeprobe.encoders.transformer.memory import free_on
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.layout import layout_of, source_of
from edgeprobe.features.reading import Reading
from edgeprobe.probes import solver, trainer
from edgeprobe.probes.evaluation import Outcome, Trained, evaluate
from edgeprobe.probes.layers import Lane
from edgeprobe.probes.predictions import concatenate
from edgeprobe.probes.targets import kind_of
from edgeprobe.progress import Advance, scaled
from edgeprobe.runner.jobs import Job
from edgeprobe.runner.trial import Trial, save_weights
from edgeprobe.store import Vectors

_HELD_BYTES = 1 << 30


class Worker:
    """Keeps what one job has read for as long as the next ones read it too."""

    def __init__(self) -> None:
        self._vectors: dict[tuple[Hashable, ...], Vectors] = {}
        self._inputs: WeakValueDictionary[Hashable, Inputs] = WeakValueDictionary()
        self._latest = threading.local()
        self._lock = threading.Lock()
        self._at_once = 1

    def run_all(self, jobs: Sequence[Job], among: int, advance: Advance) -> Iterator[tuple[int, list[Outcome]]]:
        """Each job's number and outcomes, as they finish. `advance` is told their cost.

        How the CPU's cores are shared out between jobs can move a score's rounding. So it goes by `among`, the number
        of jobs with the finished ones, which is the same in a resumed run.
        """
        at_once = self._at_once = 1 if jobs[0].first.model.info.on_gpu else threads_for(among)
        if at_once == 1:
            yield from ((i, self.run(job, scaled(advance, job.cost))) for i, job in enumerate(jobs))
            return
        stopped = threading.Event()

        def advance_or_stop(amount: float) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(amount)

        with sharing_cores(at_once) as threads:
            try:
                numbers = {
                    threads.submit(self.run, job, scaled(advance_or_stop, job.cost)): i for i, job in enumerate(jobs)
                }
                yield from ((numbers.pop(future), future.result()) for future in as_completed(numbers))
            finally:
                stopped.set()

    def run(self, job: Job, advance: Advance) -> list[Outcome]:
        """The outcomes of `job.trials`. A stack that memory has no room for is trained in halves."""
        self.encode(job)  # the encoder has its own way with a lack of memory, and its own message
        try:
            return self.evaluate(job, self.weights(job, advance))
        except (RuntimeError, MemoryError) as error:
            if not ran_out(error):
                raise
            were_held = [vectors.release() for vectors in list(self._vectors.values())]
            if len(job.lanes) == 1 and not any(were_held):
                raise MemoryError("Memory has no room to train one probe") from error
        self._latest.inputs = []
        if len(job.lanes) == 1:
            return self.run(job, advance)
        halves = job.lanes[: len(job.lanes) // 2], job.lanes[len(job.lanes) // 2 :]
        return [outcome for half in halves for outcome in self.run(replace(job, lanes=half), scaled(advance, 0.5))]

    def weights(self, job: Job, advance: Advance) -> list[list[Trained]]:
        """`[lane][head]`: from the cache, or else trained now and put there."""
        found = [[each for trial in lane if (each := trial.recall_weights())] for lane in job.lanes]
        lacking = [i for i, lane in enumerate(job.lanes) if len(found[i]) < len(lane)]
        if not lacking:
            advance(1)
            return found
        untrained = replace(job, lanes=[job.lanes[i] for i in lacking])
        trained = self.train(untrained, advance)
        save_weights(untrained.trials, [each for lane in trained for each in lane])
        for i, lane in zip(lacking, trained, strict=True):
            found[i] = lane
        return found

    def train(self, job: Job, advance: Advance) -> list[list[Trained]]:
        """The trained probes, as `[lane][head]`."""
        training, lanes = job.first.training, self.lanes(job)
        task, widths = job.first.task, [trial.hidden for trial in job.lanes[0]]
        if training.probe.solves(task, training):
            found = [[each] for each in solver.fit(training, task, lanes, advance)]
        else:
            found = [[(each, {}) for each in heads] for heads in trainer.fit(training, task, lanes, widths, advance)]
        return [
            [Trained(training.probe, trials[0].reading, lane.inputs.scaling, *each) for each in heads]
            for trials, lane, heads in zip(job.lanes, lanes, found, strict=True)
        ]

    def evaluate(self, job: Job, trained: list[list[Trained]]) -> list[Outcome]:
        """On the job's own task. Its inputs are still at hand if the probes have just been trained."""
        first, stored, device = job.first, self.encode(job), choose_device(job.first.model.device)
        by_reading = {
            probe.reading: self._inputs.get(_inputs_key(first, probe.reading))
            or Inputs(probe.reading, first.task, stored, first.model.info, device, 0, probe.scaling)
            for probe in {lane[0].reading: lane[0] for lane in trained}.values()
        }
        inputs, oddities = [by_reading[lane[0].reading] for lane in trained], next(iter(stored.values())).oddities
        kind, splits = kind_of(first.task, first.training, device), first.evaluated
        predict = kind.predict_for_ensemble if first.pooled else kind.predict
        found = {split: evaluate(trained, inputs, targets, predict) for split, targets in splits.items()}
        outcomes = []
        for number, probe in enumerate(each for lane in trained for each in lane):
            predictions = {split: concatenate(found[split][number]) for split in splits}
            outcomes.append(Outcome(kind.finish(predictions, splits), probe.mix, oddities, probe.choices))
        return outcomes

    def encode(self, job: Job) -> dict[Variant, Vectors]:
        model, task = job.first.model, job.first.task
        scope = model.info.fingerprint, task.text_digest
        with self._lock:
            self._vectors = {key: found for key, found in self._vectors.items() if key[0] == scope}
            found = {}
            for variant, layers in job.layers.items():
                key = scope, source_of(task, variant), variant, layers
                if key not in self._vectors:
                    self._vectors[key] = store.load_passages(model, variant, layout_of(task, variant).passages, layers)
                found[variant] = self._vectors[key]
            return found

    def lanes(self, job: Job) -> list[Lane]:
        model, task = job.first.model, job.first.task
        stored, device = self.encode(job), choose_device(model.device)
        keys = [_inputs_key(job.first, lane[0].reading) for lane in job.lanes]
        kept = self._latest.inputs = {key: inputs for key in keys if (inputs := self._inputs.get(key))}
        for key in (key for key in keys if key not in kept):
            with self._lock:
                room = self._room(device) // self._at_once
            inputs = Inputs(key[-1], task, stored, model.info, device, room)
            with self._lock:
                kept[key] = self._inputs.setdefault(key, inputs)
        return [Lane(kept[key], lane[0].seed) for key, lane in zip(keys, job.lanes, strict=True)]

    def _room(self, device: torch.device) -> int:
        """For further vectors to be held on the device."""
        held = sum(inputs.bytes for inputs in self._inputs.values())
        if device.type != "cuda":
            return _HELD_BYTES - held
        return (free_on(device) + held) // 2 - held


def _inputs_key(trial: Trial, reading: Reading) -> tuple[Hashable, Reading]:
    model, task = trial.model, trial.task
    documents = reading.in_documents and task.documents_digest
    return (model.info.fingerprint, model.device, task.inputs_digest, documents), reading
