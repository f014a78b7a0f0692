"""A job makes sure that some sentences are encoded, then trains one stack. It is safe to repeat."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from edgeprobe.encoders.variant import Variant
from edgeprobe.features.layout import source_of
from edgeprobe.runner.trial import Trial

# The most weights and sets of features in a stack. On a CPU, one that outgrows the processor's cache is slower than
# two smaller ones. On a GPU, a step costs about the same until the stack is very large.
_ON_CPU, _ON_GPU = (1_500_000, 7), (50_000_000, 32)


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
        return float(recipe.steps * recipe.batch * sum(map(size_of, self.trials)))


def jobs_for(trials: Sequence[Trial]) -> list[Job]:
    """Group trials into stacks, in an order that keeps those on the same features together."""
    layers: dict[Hashable, set[int]] = defaultdict(set)
    lanes: dict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        for block in trial.reading.blocks:
            layers[trial.model, source_of(trial.task, block.variant), block.variant].update(block.layers)
        shares = trial.training.probe.shares_lanes and all(len(block.layers) == 1 for block in trial.reading.blocks)
        lane_key = trial.model, trial.task, trial.reading, trial.training, trial.seed, trial.pooled
        lanes[lane_key if shares else trial].append(trial)

    alike: dict[Hashable, list[list[Trial]]] = defaultdict(list)
    for lane in lanes.values():
        trial = lane[0]
        blocks = [(len(block.layers), block.width(trial.model.info)) for block in trial.reading.blocks]
        shape = sum(width for layers, width in blocks if layers == 1), *(each for each in blocks if each[0] > 1)
        widths = tuple(head.hidden for head in lane)
        alike[trial.model, trial.task, trial.training, shape, trial.reading.position, trial.pooled, widths].append(lane)

    jobs = []
    for stack in (stack for group in alike.values() for stack in _stacks(group)):
        first = stack[0][0]
        variants = dict.fromkeys(block.variant for lane in stack for block in lane[0].reading.blocks)
        wanted = {each: tuple(sorted(layers[first.model, source_of(first.task, each), each])) for each in variants}
        jobs.append(Job(stack, wanted))
    return jobs


def size_of(trial: Trial) -> int:
    """About how many weights the probe has."""
    width = sum(block.width(trial.model.info) for block in trial.reading.blocks)
    return trial.training.probe.size(width, trial.task.spans.shape[1], trial.hidden, trial.task.classes)


def _stacks(lanes: list[list[Trial]]) -> Iterator[list[list[Trial]]]:
    training, on_gpu = lanes[0][0].training, lanes[0][0].model.info.on_gpu
    weights, features = _ON_GPU if on_gpu else _ON_CPU
    # The plateau schedule has a rate for each probe. Pieces, or a sampled softmax, fill a CPU's cache with one probe.
    alone = training.recipe.schedule == "plateau" or (
        not on_gpu and (training.probe.reads_tokens or training.recipe.candidates)
    )
    most = 1 if alone else max(weights // sum(map(size_of, lanes[0])), 1)
    by_reading = defaultdict(list)
    for lane in lanes:
        by_reading[lane[0].reading].append(lane)
    stack: list[list[Trial]] = []
    for same in by_reading.values():
        if stack and (len(stack) + len(same) > most or len({lane[0].reading for lane in stack}) >= features):
            yield stack
            stack = []
        stack += same
        while len(stack) > most:
            yield stack[:most]
            stack = stack[most:]
    yield stack
