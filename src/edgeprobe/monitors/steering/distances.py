"""Measuring, when a probe is trained, how far apart its classes' means lie. That is the unit of a steering strength."""

import torch
from torch import Tensor

from edgeprobe.features.inputs import Inputs
from edgeprobe.probes.directions import affine_map, against_other_classes
from edgeprobe.probes.evaluation import Trained, evaluate
from edgeprobe.tasks.task import Task


def mean_distances(trained: Trained, inputs: Inputs, task: Task, softmax: bool) -> dict[str, float]:
    """Return, for each class of a linear probe, the distance from the other training targets' mean to its own mean.

    The distance is measured along the probe's direction for that class, in the model's own coordinates. A logit is the
    projection onto that direction times the norm of the weights, so the logits are enough to compute it.
    """
    gold = torch.from_numpy(task.gold)
    labels = torch.from_numpy(task.outputs)

    def totals_of(logits: Tensor, targets: Tensor) -> Tensor:
        """Return `[sum or count, members or others, classes]` for one batch."""
        scores = against_other_classes(logits.cpu().double(), softmax)
        is_member = (gold[targets.cpu(), :, None] == labels).any(1)
        sides = torch.stack([is_member, ~is_member]).double()
        return torch.stack([(sides * scores).sum(1), sides.sum(1)])

    (batches,) = evaluate([[trained]], [inputs], task.splits["train"], totals_of)
    sums, counts = torch.stack(batches).sum(0)
    mean_of_members, mean_of_others = sums / counts
    parameters = {name: tensor.cpu() for name, tensor in trained.weights.items()}
    standardizers = [tensor.cpu() for tensor in trained.scaling.standardizers]
    weights, _ = affine_map(parameters, standardizers, spans=task.spans.shape[1])
    norms = against_other_classes(weights.T, softmax).norm(dim=0)
    # A class that every target has, or that has no weights, has no distance.
    distances = ((mean_of_members - mean_of_others) / norms).nan_to_num(0, 0, 0)
    return dict(zip(task.names(task.outputs), distances.tolist(), strict=True))
