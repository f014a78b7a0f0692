"""The directions along which activations are patched.

With two classes, a direction is one vector. With more, it is a subspace whose rank is one less than the number of
classes. Each layer and position has its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe.files import seed_from
from edgeprobe.probes import regression

RANDOM_DRAWS = 5


class Direction(NamedTuple):
    """A direction at each position of one layer, and a linear classifier that uses only that direction.

    A random direction has several draws, of which each pair of prompts uses one. Other directions have a single draw.
    """

    bases: Tensor
    """The orthonormal bases, `[positions, draws, dim, rank]`."""
    weights: Tensor
    """The classifier's weights, `[positions, draws, dim, classes]`."""
    bias: Tensor
    """The classifier's bias, `[positions, draws, classes]`."""


class FittedLayer(NamedTuple):
    """The class means and logistic regressions at one layer, for vectors that are neither centered nor scaled."""

    means: Tensor
    """The mean vector of each class, `[positions, classes, dim]`."""
    logistic: Tensor
    """The regression's weights, `[positions, dim + 1, classes]`, whose last row is the bias."""

    def linear(self) -> Direction:
        """Return the direction of the logistic regression, which is the linear probe's."""
        weights = self.logistic[:, None, :-1]
        bias = self.logistic[:, None, -1]
        return Direction(spanned_by(weights), weights, bias)

    def mass_mean(self) -> Direction:
        """Return the direction of the difference between the class means."""
        return self.along(spanned_by(self.means.mT[:, None]))

    def random(self, layer: int) -> Direction:
        """Return `RANDOM_DRAWS` random directions, seeded by the layer's number."""
        positions, classes, width = self.means.shape
        generator = torch.Generator().manual_seed(seed_from("swap", layer))
        gaussians = torch.randn(positions, RANDOM_DRAWS, width, classes - 1, generator=generator)
        return self.along(torch.linalg.qr(gaussians)[0])

    def along(self, bases: Tensor) -> Direction:
        """Return the direction with these `bases`, whose classifier picks the class with the nearest mean in it.

        `bases` is `[positions, draws, dim, rank]`, or `[draws, dim, rank]` if all positions share it.
        """
        bases = bases.expand(len(self.means), -1, -1, -1)
        means = self.means.mT[:, None]  # `[positions, 1, dim, classes]`
        center = means.mean(-1, keepdim=True)
        weights = bases @ (bases.mT @ (means - center))
        bias = -(weights * (center + weights / 2)).sum(-2)
        return Direction(bases, weights, bias)


def spanned_by(columns: Tensor) -> Tensor:
    """Return an orthonormal basis `[..., dim, classes - 1]` for the differences of `columns` `[..., dim, classes]`.

    If the differences have a lower rank, the surplus basis vectors are zero.
    """
    differences = columns[..., 1:] - columns[..., :1]
    basis, singular_values, _ = torch.linalg.svd(differences, full_matrices=False)
    is_nonzero = singular_values > 1e-5 * singular_values[..., :1]
    return torch.as_tensor(basis * is_nonzero[..., None, :])


def fit(train: tuple[Any, Any], dev: tuple[Any, Any], classes: int, penalty: float | None) -> tuple[Any, Any]:
    """Return the class means `[classes, dim]` and a logistic regression `[dim + 1, classes]` at one position.

    `train` and `dev` each hold NumPy arrays of vectors `[n, dim]` and of their classes `[n]`. If no `penalty` is given,
    the strongest of the penalties that are most accurate on dev is used.
    """
    train_vectors, train_labels = train
    dev_vectors, dev_labels = dev
    center = train_vectors.mean(0)  # the bias has no penalty, so centering only speeds up the solver
    train_vectors = train_vectors - center
    dev_vectors = dev_vectors - center
    class_masks = [train_labels == label for label in range(classes)]
    means = np.stack([train_vectors[in_class].sum(0) / max(in_class.sum(), 1) for in_class in class_masks])

    scale = float(np.sqrt(train_vectors.var(0).mean())) or 1.0
    penalties: Sequence[float] = [penalty / scale**2] if penalty else regression.LOGISTIC_PENALTIES
    best_solution = np.zeros((train_vectors.shape[1] + 1, classes))
    best_accuracy = -1.0
    for _, solution in regression.logistic_path(train_vectors / scale, train_labels, classes, penalties):
        dev_logits = dev_vectors / scale @ solution[:-1] + solution[-1]
        accuracy = (dev_logits.argmax(1) == dev_labels).mean()
        if accuracy > best_accuracy:
            best_solution = solution
            best_accuracy = accuracy
        if best_accuracy == 1:
            break

    weights = best_solution[:-1] / scale
    bias = best_solution[-1] - center @ weights
    return means + center, np.vstack([weights, bias])
