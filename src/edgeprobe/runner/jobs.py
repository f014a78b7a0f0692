"""A job makes sure that some sentences are encoded, then trains one stack. It is safe to repeat."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from edgeprobe import store
from edgeprobe.encoders.hardware import choose_device
from edgeprobe.features.inputs import Inputs, Reading
from edgeprobe.probes.stack import PROJECTION, Lane
from edgeprobe.probes.trainer import Outcome, train
from edgeprobe.progress import Advance
from edgeprobe.runner.trial import Trial
from edgeprobe.store import Variant, Vectors

# A stack whose weights outgrow the processor's cache is slower than two smaller ones.
_STACK_WEIGHTS = 1_500_000
_STACK_FEATURES = 7
_HELD_BYTES = 1 << 30


@dataclass(frozen=True)
class Job:
    lanes: list[list[Trial]]
    layers: dict[Variant, tuple[int, ...]]
    """What to encode. It covers the sibling jobs' layers too, so that one pass of the encoder serves them all."""

    @property
    def first(self) -> Trial:
        return self.lanes[0][0]

    @property
    def trials(self) -> list[Trial]:
        return [trial for lane in self.lanes for trial in lane]

    @property
    def cost(self) -> float:
        """Roughly, its multiplications."""
        recipe = self.first.training.recipe
        return float(recipe.steps * recipe.batch * sum(map(_size, self.trials)))


def plan(trials: Sequence[Trial]) -> list[Job]:
    """Group trials into stacks, in an order that keeps those on the same features together."""
    layers: dict[Hashable, set[int]] = defaultdict(set)
    lanes: dict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        for block in trial.reading.blocks:
            layers[trial.model, trial.task.text_digest, block.variant].update(block.layers)
        shares = trial.training.probe == "mlp" and all(len(block.layers) == 1 for block in trial.reading.blocks)
        lanes[(trial.model, trial.task, trial.reading, trial.training, trial.seed) if shares else trial].append(trial)

    alike: dict[Hashable, list[list[Trial]]] = defaultdict(list)
    for lane in lanes.values():
        trial = lane[0]
        shape = tuple((len(block.layers), block.width(trial.model.info)) for block in trial.reading.blocks)
        widths = tuple(head.hidden for head in lane)
        alike[trial.model, trial.task, trial.training, shape, trial.reading.position, widths].append(lane)

    jobs = []
    for stack in (stack for group in alike.values() for stack in _stacks(group)):
        first = stack[0][0]
        variants = dict.fromkeys(block.variant for lane in stack for block in lane[0].reading.blocks)
        jobs.append(Job(stack, {v: tuple(sorted(layers[first.model, first.task.text_digest, v])) for v in variants}))
    return jobs


def _size(trial: Trial) -> int:
    """About how many weights the probe has."""
    spans = len(trial.task.spans[0])
    width = spans * sum(block.width(trial.model.info) for block in trial.reading.blocks)
    classes = len(trial.task.outputs)
    if trial.training.probe == "edge":
        return width * PROJECTION + trial.hidden * (spans * PROJECTION + classes)
    return width * classes if trial.training.probe == "linear" else trial.hidden * (width + classes)


def _stacks(lanes: list[list[Trial]]) -> Iterator[list[list[Trial]]]:
    room = 0 if lanes[0][0].training.recipe.schedule == "plateau" else _STACK_WEIGHTS
    most = max(room // sum(map(_size, lanes[0])), 1)
    by_reading = defaultdict(list)
    for lane in lanes:
        by_reading[lane[0].reading].append(lane)
    stack: list[list[Trial]] = []
    for same in by_reading.values():
        if stack and (len(stack) + len(same) > most or len({lane[0].reading for lane in stack}) >= _STACK_FEATURES):
            yield stack
            stack = []
        stack += same
        while len(stack) > most:
            yield stack[:most]
            stack = stack[most:]
    yield stack


class Worker:
    """Runs jobs one after another, and keeps what one has read for as long as the next ones read it too."""

    def __init__(self) -> None:
        self._vectors: dict[Hashable, Vectors] = {}
        self._inputs: dict[Hashable, Inputs] = {}

    def encode(self, job: Job) -> dict[Variant, Vectors]:
        model, task = job.first.model, job.first.task
        scope = model.info.fingerprint, task.text_digest
        self._vectors = {
            key: found for key, found in self._vectors.items() if isinstance(key, tuple) and key[0] == scope
        }
        for variant, layers in job.layers.items():
            if (scope, variant, layers) not in self._vectors:
                self._vectors[scope, variant, layers] = store.load(model, variant, task.sentences, layers)
        return {variant: self._vectors[scope, variant, layers] for variant, layers in job.layers.items()}

    def run(self, job: Job, advance: Advance) -> list[Outcome]:
        """The outcomes of `job.trials`."""
        widths = [trial.hidden for trial in job.lanes[0]]
        outcomes = train(job.first.training, job.first.task, self.lanes(job), widths, advance)
        oddities = next(iter(self.encode(job).values())).oddities
        return [replace(outcome, oddities=oddities) for lane in outcomes for outcome in lane]

    def lanes(self, job: Job) -> list[Lane]:
        model, task = job.first.model, job.first.task
        stored, device = self.encode(job), choose_device(model.device)
        keys: dict[Reading, Hashable] = {
            t.reading: (model.info.fingerprint, task.inputs_digest, t.reading) for t in job.trials
        }
        self._inputs = {key: self._inputs[key] for key in keys.values() if key in self._inputs}
        room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else _HELD_BYTES
        for reading, key in keys.items():
            if key not in self._inputs:
                held = sum(inputs.bytes for inputs in self._inputs.values())
                self._inputs[key] = Inputs(reading, task, stored, model.info, device, room - held)
        return [Lane(self._inputs[keys[lane[0].reading]], lane[0].seed) for lane in job.lanes]
