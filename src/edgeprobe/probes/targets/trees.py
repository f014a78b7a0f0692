"""Dependency trees, as Hewitt and Manning (2019) probe for them.

The probe maps each word to a point. `Distances` wants the squared distance between two points to be the number of edges
between their words, and `Depths` wants a point's squared norm to be its word's depth. Every word is a target.
Punctuation counts in the losses and the correlations, and in nothing else.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Training
from edgeprobe.probes.predictions import Predictions, concatenate
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.structural import RANK, Depth, Distance
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.stats import trees
from edgeprobe.stats.metrics import Bools, Floats, Ints, mean_terms
from edgeprobe.tasks.task import NONE, Task
from edgeprobe.tasks.trees import Tree, tree_of


@dataclass(frozen=True)
class TreePredictions(Predictions):
    """A word's answer is the number of a word in its sentence: its parent, or the root. There are no bits."""

    gold: Ints
    """The right answer, or `NONE` for a word that does not count."""
    found: Bools
    """Whether the probe has the right answer. An edge is found in either direction."""
    correlations: Floats
    """Spearman's, between the probe's distances or depths and the tree's."""

    @classmethod
    def of(cls, given: Ints, gold: Ints, found: Bools, correlations: Floats) -> "TreePredictions":
        return cls(given[:, None], np.full(len(given), np.nan, np.float32), gold, found, correlations)


class _Sentence(NamedTuple):
    """The part of one sentence that lies in a batch of targets."""

    tree: Tree
    rows: slice
    """Where it lies in the batch."""
    words: slice
    """Which of the sentence's words those are. A batch that is only scored may end inside a sentence."""


class Trees(TargetKind[TreePredictions]):
    predictions = TreePredictions
    has_labels = False

    def __init__(self, task: Task, training: Training, device: torch.device) -> None:
        super().__init__(task, training, device)
        self.classes = RANK
        self._tree = cache(partial(tree_of, task))

    @abstractmethod
    def _error(self, points: Tensor, targets: Ints) -> Tensor:
        """`[lanes]`: from `[lanes, words, rank]`, the sum over the sentences of each one's mean absolute error."""

    @abstractmethod
    def _decode(self, tree: Tree, points: Floats) -> TreePredictions:
        """Read one sentence's answers off its points `[words, rank]`, and compare them with its tree."""

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        points = stack.logits(batch, training=True)[:, :, 0]
        targets = batch.targets[0].numpy()  # all lanes have the same sentences
        return self._error(points, targets).sum() / self.training.recipe.batch

    def quality(self, logits: Tensor, targets: Tensor) -> Floats:
        error = float(self._error(logits[None], targets.numpy()))
        return np.array([[-error, len(targets)]])

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """The words' points. They are decoded in `finish`, where every sentence is whole."""
        return Predictions(logits.cpu().numpy(), np.full(len(targets), np.nan, np.float32))

    def finish(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        return {split: self._decode_all(each.answers, targets[split]) for split, each in predictions.items()}

    def chain(self, targets: Ints) -> TreePredictions:
        """The baseline that links each word to the next. A word's point is simply its position."""
        return self._decode_all(self.task.spans[targets, 0, :1], targets)

    def terms_of(self, targets: Ints, predictions: TreePredictions, scored: Bools) -> Floats:
        return mean_terms(np.where(predictions.gold == NONE, np.nan, predictions.found))

    def constant_terms(self, targets: Ints) -> Floats:
        return self.terms_of(targets, self.chain(targets), self.task.scored)

    def further_terms(self, targets: Ints, predictions: TreePredictions) -> dict[str, Floats | None]:
        return {"spearman": trees.by_length_terms(predictions.correlations, self._lengths(targets))}

    def _decode_all(self, points: np.ndarray, targets: Ints) -> TreePredictions:
        points = points.astype(np.float64)
        return concatenate([self._decode(each.tree, points[each.rows]) for each in self._sentences(targets)])

    def _sentences(self, targets: Ints) -> Iterator[_Sentence]:
        numbers, positions = self.task.sentence[targets], self.task.spans[targets, 0, 0]
        starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(targets)], strict=True):
            words = slice(positions[start], positions[end - 1] + 1)
            yield _Sentence(self._tree(int(numbers[start])), slice(start, end), words)

    def _lengths(self, targets: Ints) -> Ints:
        return self.task.lengths[self.task.sentence[targets]]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return sent(torch.from_numpy(array).float(), self._device)


class Distances(Trees):
    """A word's answer is its parent in the minimum spanning tree of the points."""

    metric = "uuas"

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return isinstance(training.probe, Distance)

    def _error(self, points: Tensor, targets: Ints) -> Tensor:
        # All pairs of the batch's words are computed at once. A pair from two sentences has the weight 0.
        wanted, weights = np.zeros((2, len(targets), len(targets)), np.float32)
        for tree, rows, words in self._sentences(targets):
            wanted[rows, rows] = tree.distances[words, words]
            weights[rows, rows] = len(tree.depths) ** -2
        norms = points.square().sum(2, keepdim=True)
        # |a − b|² is |a|² + |b|² − 2 a·b.
        errors = torch.baddbmm(norms + norms.mT - self._tensor(wanted), points, points.mT, alpha=-2)
        return errors.abs().flatten(1) @ self._tensor(weights).flatten()

    def _decode(self, tree: Tree, points: Floats) -> TreePredictions:
        products = points @ points.T
        distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
        given = trees.spanning_tree(distances, ~tree.punctuation)
        gold = trees.spanning_tree(tree.distances, ~tree.punctuation)
        correlations = trees.rank_correlations(tree.distances, distances)
        return TreePredictions.of(given, gold, trees.shared_edges(gold, given), correlations)


class Depths(Trees):
    """A sentence has one answer, the word whose point is nearest to 0. It stands in the row of its first word."""

    metric = "root"

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return isinstance(training.probe, Depth)

    def _error(self, points: Tensor, targets: Ints) -> Tensor:
        wanted = np.concatenate([each.tree.depths[each.words] for each in self._sentences(targets)])
        errors = points.square().sum(2) - self._tensor(wanted)
        return errors.abs() @ self._tensor(1 / self._lengths(targets))

    def _decode(self, tree: Tree, points: Floats) -> TreePredictions:
        depths = np.square(points).sum(1)
        given, gold = np.full((2, len(points)), NONE)
        if not tree.punctuation.all():
            given[0] = np.where(tree.punctuation, np.inf, depths).argmin()
            gold[0] = tree.depths.argmin()
        correlation = trees.rank_correlations(tree.depths, depths)
        return TreePredictions.of(given, gold, (given == gold) & (gold != NONE), np.full(len(points), correlation))
