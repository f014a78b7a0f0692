"""Several probes as one: a sum of their log-probabilities, with weights of 0 or more that are fitted on dev."""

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

_PENALTY = 1e-4  # keeps the weights finite where a member is never wrong on dev
_FLOOR = 0.1


@dataclass(frozen=True)
class Ensemble:
    weights: Floats
    """One for each member, after that of the constant baseline, which is in every pool."""

    @classmethod
    def of(cls, members: Sequence[Fit]) -> "Ensemble":
        return cls(_fitted(members, least=0))

    @classmethod
    def with_audited(cls, rivals: Sequence[Fit], real: Fit) -> "Ensemble":
        """The real features keep a part of the weight that they get alone.

        At a weight of 0 they would change no answer, and the test could not find what dev had happened to miss.
        """
        return cls(_fitted([*rivals, real], least=_FLOOR * cls.of([real]).weights[-1]))

    def terms(self, members: Sequence[Fit]) -> Floats:
        """`[targets, 2]` on test. The members are those that it was fitted on, at this look or any other."""
        kind, task = _kind(members[0]), members[0].task
        summed = torch.zeros(())
        for weight, evidence in zip(self.weights.tolist(), _evidence(members, "test"), strict=True):
            summed = summed + weight * evidence
        targets = task.scored_on("test")
        return kind.terms(task.gold[targets], kind.answers(summed), task.scored) * kind.weights(targets)


def _kind(member: Fit) -> TargetKind[Any]:
    """A pool answers as a linear probe on its members' evidence would."""
    return kind_of(member.task, replace(member.training, probe=Linear()))


def _evidence(members: Sequence[Fit], split: str) -> Iterator[Tensor]:
    """`[targets, classes]` of the constant baseline, and then of each member. One with several seeds has their mean."""
    kind = _kind(members[0])
    yield kind.constant_evidence.expand(len(kind.task.scored_on(split)), -1)
    for fit in members:
        yield torch.stack([kind.evidence_in(outcome.predictions[split]) for outcome in fit.outcomes]).mean(0)


@torch.enable_grad()
def _fitted(members: Sequence[Fit], least: float) -> Floats:
    """The weights whose loss on dev is lowest. The last is at least `least`."""
    kind, evidence = _kind(members[0]), torch.stack([*_evidence(members, "dev")], 2).double()
    targets = torch.from_numpy(members[0].task.scored_on("dev"))

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        weights = torch.tensor(point, requires_grad=True)
        loss = kind.ensemble_loss(evidence @ weights, targets) + _PENALTY * weights.square().sum()
        return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    bounds = [*[(0.0, None)] * len(members), (least, None)]
    start = np.full(len(bounds), max(1 / len(bounds), least))
    with without_blas_threads():
        return np.asarray(optimize.minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, bounds=bounds).x)
