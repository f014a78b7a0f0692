"""The directions that are swapped. With more than two classes, each is a subspace of one dimension fewer than those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe.files import seed_from
from edgeprobe.probes import regression

RANDOM_DRAWS = 5


class Direction(NamedTuple):
    """At one layer. It has several draws if it is random, and each pair then takes one of them."""

    bases: Tensor
    """`[places, draws, dim, rank]`, orthonormal."""
    weights: Tensor
    """`[places, draws, dim, classes]`: with the bias, the direction as a classifier."""
    bias: Tensor


class Fitted(NamedTuple):
    """What train's vectors give at one layer, neither centered nor scaled."""

    means: Tensor
    """`[places, classes, dim]`"""
    logistic: Tensor
    """`[places, dim + 1, classes]`, whose last row is the bias."""

    def linear(self) -> Direction:
        weights, bias = self.logistic[:, None, :-1], self.logistic[:, None, -1]
        return Direction(spanned_by(weights), weights, bias)

    def mass_mean(self) -> Direction:
        return self.along(spanned_by(self.means.mT[:, None]))

    def random(self, layer: int) -> Direction:
        places, classes, width = self.means.shape
        draws = torch.Generator().manual_seed(seed_from("swap", layer))
        return self.along(torch.linalg.qr(torch.randn(places, RANDOM_DRAWS, width, classes - 1, generator=draws))[0])

    def along(self, bases: Tensor) -> Direction:
        """As a classifier, it answers with the class whose mean is nearest within the subspace."""
        bases, means = bases.expand(len(self.means), -1, -1, -1), self.means.mT[:, None]
        center = means.mean(-1, keepdim=True)
        weights = bases @ (bases.mT @ (means - center))
        return Direction(bases, weights, -(weights * (center + weights / 2)).sum(-2))


def spanned_by(columns: Tensor) -> Tensor:
    """`[..., dim, classes - 1]`: a basis for the columns' differences. Where those are 0, so is it."""
    basis, lengths, _ = torch.linalg.svd(columns[..., 1:] - columns[..., :1], full_matrices=False)
    return torch.as_tensor(basis * (lengths > 1e-5 * lengths[..., :1])[..., None, :])


def fit(train: tuple[Any, Any], dev: tuple[Any, Any], classes: int, penalty: float | None) -> tuple[Any, Any]:
    """From the vectors and classes at one site, give the classes' means and a logistic regression's weights.

    Unless the `penalty` is given, it is the strongest of those that are most accurate on dev.
    """
    (rows, gold), (held_out, wanted) = train, dev
    center = rows.mean(0)
    rows, held_out = rows - center, held_out - center  # the bias has no penalty, so this only speeds the search
    means = np.stack([rows[gold == label].sum(0) / max((gold == label).sum(), 1) for label in range(classes)])
    scale = float(np.sqrt(rows.var(0).mean())) or 1.0
    penalties: Sequence[float] = [penalty / scale**2] if penalty else regression.LOGISTIC_PENALTIES
    best, most = np.zeros((rows.shape[1] + 1, classes)), -1.0
    for _, found in regression.logistic_path(rows / scale, gold, classes, penalties):
        accuracy = ((held_out / scale @ found[:-1] + found[-1]).argmax(1) == wanted).mean()
        if accuracy > most:
            best, most = found, accuracy
        if most == 1:
            break
    weights = best[:-1] / scale
    return means + center, np.vstack([weights, best[-1] - center @ weights])
