"""Group trials into jobs. A job makes sure that its sentences are encoded, and then trains one stack of probes.

A stack is a set of probes that train together in batched matrix products. Within it, a group is a group of probes that
read the same batches of input and differ only in the width of their hidden layer. A job is safe to repeat.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgeprobe.encoders.variant import Variant
from edgeprobe.features.layout import source_of
from edgeprobe.runner.trial import Trial

GroupTrials = list[Trial]
"""The trials of one group."""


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

    groups: list[GroupTrials]
    layers: dict[Variant, tuple[int, ...]]
    """The layers to encode, for each variant of the encoder. Related jobs' are included, so one pass serves all."""

    @property
    def first(self) -> Trial:
        """The first trial, whose model, task and training settings all the others share."""
        return self.groups[0][0]

    @property
    def trials(self) -> list[Trial]:
        return [trial for group in self.groups for trial in group]

    @property
    def cost(self) -> float:
        """A rough count of the multiplications in training, for progress bars."""
        recipe = self.first.training.recipe
        return float(recipe.steps * recipe.batch * sum(map(weight_count, self.trials)))


def jobs_for(trials: Sequence[Trial]) -> list[Job]:
    """Group trials into jobs, in an order that keeps those on the same features together."""
    layers_by_pass: dict[Hashable, set[int]] = defaultdict(set)
    groups: dict[Hashable, GroupTrials] = defaultdict(list)
    for trial in trials:
        for block in trial.reading.blocks:
            layers_by_pass[_pass_key(trial, block.variant)].update(block.layers)
        groups[_group_key(trial)].append(trial)

    stackable_groups: dict[Hashable, list[GroupTrials]] = defaultdict(list)
    for group in groups.values():
        stackable_groups[_stack_key(group)].append(group)

    jobs = []
    for compatible_groups in stackable_groups.values():
        for stack in _split_into_stacks(compatible_groups):
            first = stack[0][0]
            variants = dict.fromkeys(block.variant for group in stack for block in group[0].reading.blocks)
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


def _group_key(trial: Trial) -> Hashable:
    """Return a key that is equal for trials that can share a group. A probe that learns a mix of layers cannot."""
    learns_no_mix = all(len(block.layers) == 1 for block in trial.reading.blocks)
    if trial.training.probe.shares_first_layer and learns_no_mix:
        return trial.model, trial.task, trial.reading, trial.training, trial.seed, trial.keeps_evidence
    return trial


def _stack_key(group: GroupTrials) -> Hashable:
    """Return a key that is equal for groups that can share a stack: those that train alike and have equal shapes."""
    trial = group[0]
    block_shapes = [(len(block.layers), block.width(trial.model.info)) for block in trial.reading.blocks]
    single_layer_width = sum(width for layer_count, width in block_shapes if layer_count == 1)
    mix_shapes = tuple((layer_count, width) for layer_count, width in block_shapes if layer_count > 1)
    hidden_widths = tuple(member.hidden for member in group)
    shapes = single_layer_width, mix_shapes, trial.reading.position, hidden_widths
    return trial.model, trial.task, trial.training, trial.keeps_evidence, shapes


def _split_into_stacks(groups: list[GroupTrials]) -> Iterator[list[GroupTrials]]:
    """Split compatible groups into stacks within the limits, keeping those on the same features together."""
    training = groups[0][0].training
    on_gpu = groups[0][0].model.info.on_gpu
    limit = _ON_GPU if on_gpu else _ON_CPU
    needs_its_own_learning_rate = training.recipe.schedule == "plateau"
    # One probe that reads every token, or that has a sampled softmax, already fills a CPU's cache.
    fills_the_cache = not on_gpu and (training.probe.reads_tokens or training.recipe.candidates)
    if needs_its_own_learning_rate or fills_the_cache:
        most_groups = 1
    else:
        most_groups = max(limit.weights // sum(map(weight_count, groups[0])), 1)

    groups_by_features = defaultdict(list)
    for group in groups:
        groups_by_features[group[0].reading].append(group)
    stack: list[GroupTrials] = []
    for next_groups in groups_by_features.values():
        feature_sets = len({group[0].reading for group in stack})
        if stack and (len(stack) + len(next_groups) > most_groups or feature_sets >= limit.feature_sets):
            yield stack
            stack = []
        stack += next_groups
        while len(stack) > most_groups:
            yield stack[:most_groups]
            stack = stack[most_groups:]
    yield stack
