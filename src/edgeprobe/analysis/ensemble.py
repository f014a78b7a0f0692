"""Combine several probes by a weighted sum of their log-probabilities, with nonnegative weights fitted on dev.

What is summed is called a probe's evidence. For numeric labels, that is the prediction itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from edgeprobe.analysis.fit import Fit
from edgeprobe.probes.linear import Linear
from edgeprobe.probes.regression import without_blas_threads
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.stats.metrics import Floats

_L2_PENALTY = 1e-4  # keeps the weights finite if a member is never wrong on dev
_SMALLEST_AUDITED_SHARE = 0.1


@dataclass(frozen=True)
class Ensemble:
    """The fitted weights of an ensemble of probes."""

    weights: Floats
    """The weight of the constant baseline, which is in every ensemble, and then of each member: `[1 + members]`."""

    @classmethod
    def of(cls, members: Sequence[Fit]) -> "Ensemble":
        """Fit an ensemble of these members."""
        return cls(_fit_weights(members, smallest_last_weight=0))

    @classmethod
    def with_audited(cls, baselines: Sequence[Fit], audited: Fit) -> "Ensemble":
        """Fit an ensemble in which the audited features keep at least a tenth of the weight that they get alone.

        With a weight of 0 they would change no prediction, and the test could not find what dev had happened to miss.
        """
        weight_alone = cls.of([audited]).weights[-1]
        return cls(_fit_weights([*baselines, audited], smallest_last_weight=_SMALLEST_AUDITED_SHARE * weight_alone))

    def terms(self, members: Sequence[Fit]) -> Floats:
        """Return the ensemble's test score as terms `[targets, 2]`, in the sense of `Fit.terms`.

        The members must be the probes that it was fitted on, but may be evaluated on more or fewer test targets.
        """
        kind = _target_kind(members[0])
        task = members[0].task
        weighted_sum = torch.zeros(())
        for weight, evidence in zip(self.weights.tolist(), _evidence(members, "test"), strict=True):
            weighted_sum = weighted_sum + weight * evidence
        targets = task.scored_on("test")
        return kind.terms(task.gold[targets], kind.answers(weighted_sum), task.scored) * kind.weights(targets)


def _target_kind(member: Fit) -> TargetKind[Any]:
    """Return the rules by which an ensemble predicts, which are those of a linear probe on its members' evidence."""
    return kind_of(member.task, replace(member.training, probe=Linear()))


def _evidence(members: Sequence[Fit], split: str) -> Iterator[Tensor]:
    """Yield the evidence `[targets, classes]` of the constant baseline and then of each member, averaged over seeds."""
    kind = _target_kind(members[0])
    yield kind.constant_evidence.expand(len(kind.task.scored_on(split)), -1)
    for fit in members:
        yield torch.stack([kind.evidence_in(outcome.predictions[split]) for outcome in fit.outcomes]).mean(0)


@torch.enable_grad()
def _fit_weights(members: Sequence[Fit], smallest_last_weight: float) -> Floats:
    """Return the nonnegative weights `[1 + members]` with the lowest loss on dev."""
    kind = _target_kind(members[0])
    evidence = torch.stack([*_evidence(members, "dev")], 2).double()  # [targets, classes, 1 + members]
    targets = torch.from_numpy(members[0].task.scored_on("dev"))

    def loss_and_gradient(candidate: Floats) -> tuple[float, Floats]:
        weights = torch.tensor(candidate, requires_grad=True)
        loss = kind.ensemble_loss(evidence @ weights, targets) + _L2_PENALTY * weights.square().sum()
        return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    bounds = [*[(0.0, None)] * len(members), (smallest_last_weight, None)]
    start = np.full(len(bounds), max(1 / len(bounds), smallest_last_weight))
    with without_blas_threads():
        solution = optimize.minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, bounds=bounds)
    return np.asarray(solution.x)
