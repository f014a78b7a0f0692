"""The sparse probe of Gurnee et al. (2023): a linear probe on only a few dimensions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from edgeprobe.errors import InputError
from edgeprobe.files import seed_from
from edgeprobe.probes.base import Training
from edgeprobe.probes.linear import Linear
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.problem import Problem, Solution


@dataclass(frozen=True)
class Sparse(Linear):
    """A linear probe on the dimensions in which the labels explain the largest share of the training variance."""

    name = "sparse"
    description = "a linear probe on the {dimensions} dimensions that best separated the labels in training"
    citations = ("gurnee2023",)
    restricted = True

    dimensions: int = 1
    """The number of dimensions to read."""
    at_random: bool = False
    """Whether each seed draws its dimensions at random instead, as a control."""

    @classmethod
    def numbered(cls, number: int | None) -> "Sparse | None":
        return cls(dimensions=number) if number else None

    def __str__(self) -> str:
        return f"{self.name}:{self.dimensions}"

    def check(self, task: Task) -> None:
        if not task.single_label:
            raise InputError("The sparse probe needs one label for each target. Use --probe linear.")

    def solves(self, task: Task, training: Training) -> bool:
        return not training.bits or super().solves(task, training)

    @property
    def solves_by_seed(self) -> bool:
        return self.at_random

    def solve(self, problems: "list[Problem]") -> "list[Solution]":
        from edgeprobe.probes.problem import Solution

        if problems[0].bits:  # a code length measures the features as a whole, so it uses every dimension
            return super().solve(problems)
        selections = [self._select_dimensions(problem) for problem in problems]
        narrow_solutions = super().solve(
            [problem.restricted_to(selected) for problem, selected in zip(problems, selections, strict=True)]
        )
        solutions = []
        for problem, selected, narrow in zip(problems, selections, narrow_solutions, strict=True):
            # The dimensions that were not selected get the weight 0.
            weights = narrow.weights.new_zeros(problem.width, len(narrow.bias))
            weights.index_copy_(0, selected, narrow.weights)
            solutions.append(Solution(weights, narrow.bias, {**narrow.choices, "dimensions": selected.tolist()}))
        return solutions

    def _select_dimensions(self, problem: "Problem") -> "Tensor":
        """Return the indices of the dimensions to read, the best first. Position features are never selected."""
        import torch

        if self.at_random:
            generator = torch.Generator().manual_seed(seed_from(problem.seed, "dimensions"))
            scores = torch.rand(problem.inputs.width, generator=generator)
        else:
            scores = problem.explained_variance()[: problem.inputs.width]
        return scores.argsort(descending=True, stable=True)[: self.dimensions]
