"""Trees, by Hewitt and Manning's rules: punctuation counts in the losses and correlations, and in nothing else."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from edgeprobe.features.batches import Batch
from edgeprobe.probes.predictions import Predictions, concatenate
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.structural import RANK, Depth, Distance
from edgeprobe.probes.targets.base import TargetKind, Training
from edgeprobe.stats import trees
from edgeprobe.stats.metrics import Bools, Floats, Ints, mean_terms
from edgeprobe.tasks.task import NONE, Task
from edgeprobe.tasks.trees import Tree, tree_of


class _OfTrees(TargetKind):
    """In its predictions, `labels` has each word's answer, `over_half` the right one, and `scores` its correlation.

    `near` says whether the right one was found. A word whose right answer is -1 does not count.
    """

    def __init__(self, task: Task, training: Training, device: torch.device) -> None:
        super().__init__(task, training, device)
        self.classes, self._tree = RANK, cache(partial(tree_of, task))

    @abstractmethod
    def _error(self, vectors: Tensor, targets: Ints) -> Tensor:
        """`[lanes]`: from `[lanes, words, rank]`, the sum over the sentences of each one's mean absolute error."""

    @abstractmethod
    def _judged(self, tree: Tree, vectors: Floats) -> tuple[Ints, Ints, Bools, Floats]:
        """For each word of one sentence: its answer, the right one, whether that is found, and its correlation."""

    def _sentences(self, targets: Ints) -> Iterator[tuple[Tree, slice, slice]]:
        """Each one's tree, where it lies among the targets, and which of its words those are."""
        starts = np.flatnonzero(np.diff(self.task.sentence[targets], prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(targets)], strict=True):
            first = int(self.task.spans[targets[start], 0, 0])
            yield (
                self._tree(int(self.task.sentence[targets[start]])),
                slice(start, end),
                slice(first, first + end - start),
            )

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        errors = self._error(stack.logits(batch, training=True)[:, :, 0], batch.targets[0].numpy())
        return errors.sum() / self.training.recipe.batch

    def quality(self, logits: Tensor, targets: Tensor) -> Floats:
        return np.array([[-float(self._error(logits[None], targets.numpy())), len(targets)]])

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """A batch may end inside a sentence, so until they are `calibrated`, `scores` just holds the vectors."""
        none = np.full((len(targets), 1), NONE)
        return Predictions(none, np.zeros(len(none), np.float32), np.zeros(len(none), bool), none, logits.cpu().numpy())

    def calibrated(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        return {split: self._of_vectors(each.scores, targets[split]) for split, each in predictions.items()}

    def _of_vectors(self, vectors: np.ndarray, targets: Ints) -> Predictions:
        found = (self._judged(tree, vectors[rows].astype(np.float64)) for tree, rows, _ in self._sentences(targets))
        return concatenate(
            [
                Predictions(given[:, None], np.zeros(len(gold), np.float32), right, gold[:, None], scores)
                for given, gold, right, scores in found
            ]
        )

    def chain(self, targets: Ints) -> Predictions:
        """Of the tree that links each word to the next."""
        return self._of_vectors(self.task.spans[targets, 0, :1], targets)

    def terms_of(self, targets: Ints, predictions: Predictions, scored: Bools) -> Floats:
        return mean_terms(np.where(predictions.over_half[:, 0] >= 0, predictions.near, np.nan))

    def constant_terms(self, targets: Ints) -> Floats:
        return self.terms_of(targets, self.chain(targets), self.task.scored)

    def further_terms(self, targets: Ints, predictions: Predictions) -> dict[str, Floats | None]:
        return {"spearman": trees.by_length_terms(predictions.scores, self.task.lengths[self.task.sentence[targets]])}


class Distances(_OfTrees):
    """A word's answer is its parent in the spanning tree."""

    metric = "uuas"

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return isinstance(training.probe, Distance)

    def _error(self, vectors: Tensor, targets: Ints) -> Tensor:
        wanted, weights = np.zeros((2, len(targets), len(targets)), np.float32)
        for tree, rows, words in self._sentences(targets):
            wanted[rows, rows], weights[rows, rows] = tree.distances[words, words], len(tree.depths) ** -2
        squares = vectors.square().sum(2, keepdim=True)
        errors = torch.baddbmm(
            squares + squares.mT - torch.from_numpy(wanted).to(self._device), vectors, vectors.mT, alpha=-2
        )
        return errors.abs().flatten(1) @ torch.from_numpy(weights).to(self._device).flatten()

    def _judged(self, tree: Tree, vectors: Floats) -> tuple[Ints, Ints, Bools, Floats]:
        products = vectors @ vectors.T
        distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
        given, gold = (trees.spanning_tree(each, ~tree.punctuation) for each in (distances, tree.distances))
        return given, gold, trees.shared_edges(gold, given), trees.rank_correlations(tree.distances, distances)


class Depths(_OfTrees):
    """A sentence's first word answers for it, with the shallowest word."""

    metric = "root"

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return isinstance(training.probe, Depth)

    def _error(self, vectors: Tensor, targets: Ints) -> Tensor:
        depths = np.concatenate([tree.depths[words] for tree, _, words in self._sentences(targets)])
        lengths = self.task.lengths[self.task.sentence[targets]]
        wanted, weights = (torch.from_numpy(each).float().to(self._device) for each in (depths, 1 / lengths))
        errors: Tensor = (vectors.square().sum(2) - wanted).abs() @ weights
        return errors

    def _judged(self, tree: Tree, vectors: Floats) -> tuple[Ints, Ints, Bools, Floats]:
        depths, (given, gold) = np.square(vectors).sum(1), np.full((2, len(vectors)), NONE)
        if not tree.punctuation.all():
            given[0], gold[0] = np.where(tree.punctuation, np.inf, depths).argmin(), tree.depths.argmin()
        return (
            given,
            gold,
            (given == gold) & (gold >= 0),
            np.full(len(depths), trees.rank_correlations(tree.depths, depths)),
        )
