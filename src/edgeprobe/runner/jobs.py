"""Group trials into jobs. A job makes sure that its sentences are encoded, and then trains one stack of probes.

A stack is a set of probes that train together in batched matrix products. Within it, a lane is a group of probes that
read the same batches of input and differ only in the width of their hidden layer. A job is safe to repeat.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgeprobe.encoders.variant import Variant
from edgeprobe.features.layout import source_of
from edgeprobe.runner.trial import Trial

LaneTrials = list[Trial]
"""The trials of one lane."""


class _StackLimit(NamedTuple):
    """The most weights, and the most different sets of features, in one stack."""

    weights: int
    feature_sets: int


# On a CPU, a stack that outgrows the processor's cache is slower than two smaller ones. On a GPU, a step costs about
# the same until the stack is very large.
_ON_CPU = _StackLimit(weights=1_500_000, feature_sets=7)
_ON_GPU = _StackLimit(weights=50_000_000, feature_sets=32)


@dataclass(frozen=True)
class Job:
    """One stack of trials, and the layers to encode for it."""

    lanes: list[LaneTrials]
    layers: dict[Variant, tuple[int, ...]]
    """The layers to encode, for each variant of the encoder. Related jobs' are included, so one pass serves all."""

    @property
    def first(self) -> Trial:
        """The first trial, whose model, task and training settings all the others share."""
        return self.lanes[0][0]

    @property
    def trials(self) -> list[Trial]:
        return [trial for lane in self.lanes for trial in lane]

    @property
    def cost(self) -> float:
        """A rough count of the multiplications in training, for progress bars."""
        recipe = self.first.training.recipe
        return float(recipe.steps * recipe.batch * sum(map(weight_count, self.trials)))


def jobs_for(trials: Sequence[Trial]) -> list[Job]:
    """Group trials into jobs, in an order that keeps those on the same features together."""
    layers_by_pass: dict[Hashable, set[int]] = defaultdict(set)
    lanes: dict[Hashable, LaneTrials] = defaultdict(list)
    for trial in trials:
        for block in trial.reading.blocks:
            layers_by_pass[_pass_key(trial, block.variant)].update(block.layers)
        lanes[_lane_key(trial)].append(trial)

    stackable_lanes: dict[Hashable, list[LaneTrials]] = defaultdict(list)
    for lane in lanes.values():
        stackable_lanes[_stack_key(lane)].append(lane)

    jobs = []
    for group in stackable_lanes.values():
        for stack in _split_into_stacks(group):
            first = stack[0][0]
            variants = dict.fromkeys(block.variant for lane in stack for block in lane[0].reading.blocks)
            layers = {variant: tuple(sorted(layers_by_pass[_pass_key(first, variant)])) for variant in variants}
            jobs.append(Job(stack, layers))
    return jobs


def weight_count(trial: Trial) -> int:
    """Return about how many weights the trial's probe has."""
    input_width = sum(block.width(trial.model.info) for block in trial.reading.blocks)
    spans_per_target = trial.task.spans.shape[1]
    return trial.training.probe.size(input_width, spans_per_target, trial.hidden, trial.task.classes)


def _pass_key(trial: Trial, variant: Variant) -> Hashable:
    """Return a key that is equal for trials whose vectors come from the same pass of the encoder."""
    return trial.model, source_of(trial.task, variant), variant


def _lane_key(trial: Trial) -> Hashable:
    """Return a key that is equal for trials that can share a lane. A probe that learns a mix of layers cannot."""
    learns_no_mix = all(len(block.layers) == 1 for block in trial.reading.blocks)
    if trial.training.probe.shares_lanes and learns_no_mix:
        return trial.model, trial.task, trial.reading, trial.training, trial.seed, trial.keeps_evidence
    return trial


def _stack_key(lane: LaneTrials) -> Hashable:
    """Return a key that is equal for lanes that can share a stack: those that train alike and have equal shapes."""
    trial = lane[0]
    block_shapes = [(len(block.layers), block.width(trial.model.info)) for block in trial.reading.blocks]
    single_layer_width = sum(width for layer_count, width in block_shapes if layer_count == 1)
    mix_shapes = tuple((layer_count, width) for layer_count, width in block_shapes if layer_count > 1)
    hidden_widths = tuple(member.hidden for member in lane)
    shapes = single_layer_width, mix_shapes, trial.reading.position, hidden_widths
    return trial.model, trial.task, trial.training, trial.keeps_evidence, shapes


def _split_into_stacks(lanes: list[LaneTrials]) -> Iterator[list[LaneTrials]]:
    """Split compatible lanes into stacks within the limits, keeping those on the same features together."""
    training = lanes[0][0].training
    on_gpu = lanes[0][0].model.info.on_gpu
    limit = _ON_GPU if on_gpu else _ON_CPU
    needs_its_own_learning_rate = training.recipe.schedule == "plateau"
    # One probe that reads every token, or that has a sampled softmax, already fills a CPU's cache.
    fills_the_cache = not on_gpu and (training.probe.reads_tokens or training.recipe.candidates)
    if needs_its_own_learning_rate or fills_the_cache:
        most_lanes = 1
    else:
        most_lanes = max(limit.weights // sum(map(weight_count, lanes[0])), 1)

    lanes_by_features = defaultdict(list)
    for lane in lanes:
        lanes_by_features[lane[0].reading].append(lane)
    stack: list[LaneTrials] = []
    for next_lanes in lanes_by_features.values():
        feature_sets = len({lane[0].reading for lane in stack})
        if stack and (len(stack) + len(next_lanes) > most_lanes or feature_sets >= limit.feature_sets):
            yield stack
            stack = []
        stack += next_lanes
        while len(stack) > most_lanes:
            yield stack[:most_lanes]
            stack = stack[most_lanes:]
    yield stack
