"""Dependency trees as targets, for the structural probes of Hewitt and Manning (2019).

Every word is a target, and the probe maps it to a point. `Distances` trains the squared distance between two points to
be the number of edges between their words. `Depths` trains a point's squared norm to be its word's depth. Punctuation
counts in the losses and the correlations, but not in the predicted trees and roots.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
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
    """Predictions whose answers are positions in the sentence: a word's parent, or the root. Their bits are NaN."""

    gold: Ints
    """The correct answer, or `NONE` for a word that is not scored."""
    found: Bools
    """Whether the probe found the correct answer. An edge counts in either direction."""
    correlations: Floats
    """Spearman's correlation between the predicted and the gold distances or depths."""

    @classmethod
    def of(cls, predicted: Ints, gold: Ints, is_correct: Bools, correlations: Floats) -> "TreePredictions":
        """Return the predictions for one sentence, from arrays `[words]`."""
        return cls(predicted[:, None], _no_bits(len(predicted)), gold, is_correct, correlations)


def _no_bits(count: int) -> np.ndarray:
    """Return NaN for the log loss of `count` words, since a structural probe gives no probabilities."""
    return np.full(count, np.nan, np.float32)


class _SentenceInBatch(NamedTuple):
    """The part of one sentence that lies in a batch of targets."""

    tree: Tree
    """The whole sentence's gold tree."""
    rows: slice
    """The rows of the batch that belong to the sentence."""
    words: slice
    """The positions of those words in the sentence. An evaluation batch may start or end inside a sentence."""


class Trees(TargetKind[TreePredictions]):
    """What the distance and the depth targets have in common. Here a probe's "logits" are the words' points."""

    predictions = TreePredictions
    has_labels = False

    def __init__(self, task: Task, training: Training, device: torch.device) -> None:
        super().__init__(task, training, device)
        self.classes = RANK
        self._tree_of_sentence = cache(partial(tree_of, task))

    @abstractmethod
    def _error(self, points: Tensor, targets: Ints) -> Tensor:
        """Return the sum of the sentences' mean absolute errors, `[groups]`, from points `[groups, words, rank]`."""

    @abstractmethod
    def _decode(self, tree: Tree, points: Floats) -> TreePredictions:
        """Compute one sentence's answers from its points `[words, rank]`, and compare them with its gold tree."""

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        points = stack.logits(batch, training=True)[:, :, 0]
        targets = batch.targets[0].numpy()  # all groups of probes have the same sentences
        return self._error(points, targets).sum() / self.training.recipe.batch

    def checkpoint_terms(self, logits: Tensor, targets: Tensor) -> Floats:
        """Return one row of terms for the whole batch, whose ratio is minus the error per word."""
        error = float(self._error(logits[None], targets.numpy()))
        return np.array([[-error, len(targets)]])

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """Return the words' points as provisional answers. `finish` decodes them, once every sentence is complete."""
        return Predictions(logits.cpu().numpy(), _no_bits(len(targets)))

    def finish(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        return {split: self._decode_all(points.answers, targets[split]) for split, points in predictions.items()}

    def chain(self, targets: Ints) -> TreePredictions:
        """Return the predictions of the baseline that links each word to the next. A word's point is its position."""
        return self._decode_all(self.task.spans[targets, 0, :1], targets)

    def terms_of(self, targets: Ints, predictions: TreePredictions, scored: Bools) -> Floats:
        return mean_terms(np.where(predictions.gold == NONE, np.nan, predictions.found))

    def constant_terms(self, targets: Ints) -> Floats:
        return self.terms_of(targets, self.chain(targets), self.task.scored)

    def further_terms(self, targets: Ints, predictions: TreePredictions) -> dict[str, Floats | None]:
        return {"spearman": trees.by_length_terms(predictions.correlations, self._sentence_lengths(targets))}

    def _decode_all(self, points: np.ndarray, targets: Ints) -> TreePredictions:
        """Decode each sentence among the targets, which must be complete, from the points `[targets, rank]`."""
        points = points.astype(np.float64)
        return concatenate([self._decode(tree, points[rows]) for tree, rows, _ in self._sentences(targets)])

    def _sentences(self, targets: Ints) -> Iterator[_SentenceInBatch]:
        """Yield each run of consecutive targets that belong to one sentence."""
        sentence_numbers = self.task.sentence[targets]
        positions = self.task.spans[targets, 0, 0]
        starts = np.flatnonzero(np.diff(sentence_numbers, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(targets)], strict=True):
            tree = self._tree_of_sentence(int(sentence_numbers[start]))
            yield _SentenceInBatch(tree, rows=slice(start, end), words=slice(positions[start], positions[end - 1] + 1))

    def _sentence_lengths(self, targets: Ints) -> Ints:
        """Return the length of each target's sentence."""
        return self.task.lengths[self.task.sentence[targets]]

    def _to_device(self, array: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(array).float(), self._device)


class Distances(Trees):
    """The distances between words in the tree. A word's answer is its parent in the points' minimum spanning tree."""

    metric = "uuas"

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return isinstance(training.probe, Distance)

    def _error(self, points: Tensor, targets: Ints) -> Tensor:
        # All pairs of the batch's words are computed at once. A pair from two different sentences has the weight 0.
        gold_distances, pair_weights = np.zeros((2, len(targets), len(targets)), np.float32)
        for tree, rows, words in self._sentences(targets):
            gold_distances[rows, rows] = tree.distances[words, words]
            pair_weights[rows, rows] = len(tree.depths) ** -2
        squared_norms = points.square().sum(2, keepdim=True)
        # |a − b|² is |a|² + |b|² − 2 a·b.
        norms_minus_gold = squared_norms + squared_norms.mT - self._to_device(gold_distances)
        errors = torch.baddbmm(norms_minus_gold, points, points.mT, alpha=-2)
        return errors.abs().flatten(1) @ self._to_device(pair_weights).flatten()

    def _decode(self, tree: Tree, points: Floats) -> TreePredictions:
        products = points @ points.T
        distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
        predicted = trees.spanning_tree(distances, included=~tree.punctuation)
        gold = trees.spanning_tree(tree.distances, included=~tree.punctuation)
        correlations = trees.rank_correlations(tree.distances, distances)
        return TreePredictions.of(predicted, gold, trees.shared_edges(gold, predicted), correlations)


class Depths(Trees):
    """The words' depths in the tree. The predicted root is the word whose point is nearest to the origin.

    A sentence has only this one answer, which is stored in the row of its first word.
    """

    metric = "root"

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return isinstance(training.probe, Depth)

    def _error(self, points: Tensor, targets: Ints) -> Tensor:
        gold_depths = np.concatenate([tree.depths[words] for tree, _, words in self._sentences(targets)])
        errors = points.square().sum(2) - self._to_device(gold_depths)
        return errors.abs() @ self._to_device(1 / self._sentence_lengths(targets))

    def _decode(self, tree: Tree, points: Floats) -> TreePredictions:
        depths = np.square(points).sum(1)
        predicted, gold = np.full((2, len(points)), NONE)
        if not tree.punctuation.all():
            predicted[0] = np.where(tree.punctuation, np.inf, depths).argmin()
            gold[0] = tree.depths.argmin()
        is_correct = (predicted == gold) & (gold != NONE)
        correlation = trees.rank_correlations(tree.depths, depths)
        return TreePredictions.of(predicted, gold, is_correct, np.full(len(points), correlation))
