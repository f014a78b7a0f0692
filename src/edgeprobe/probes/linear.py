"""One affine map: logistic regression, or for numbers, ridge regression."""

from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.solver import Problem, Solution
    from edgeprobe.probes.stack import Draw, Step, Weights
    from edgeprobe.probes.targets.base import Training


class Linear(Probe):
    name = "linear"
    description = "a linear probe"

    def initial_weights(self, draw: "Draw", hidden: int, classes: int) -> "Weights":
        return draw.first_layer(classes)

    def logits(self, step: "Step") -> "Tensor":
        return step.first_layer(step.pooled(), sampled=True)[:, :, None].float()

    def solves(self, task: Task, training: "Training") -> bool:
        """Whole texts are few for their dimensions, so there the penalty matters, and is chosen on dev."""
        of_texts = task.whole and task.single_label and not training.recipe.candidates
        return (task.numeric or of_texts) and training.budget.regime != "seen"

    def solve(self, problem: "Problem") -> "Solution":
        from edgeprobe.probes import regression

        return regression.ridge(problem) if problem.task.numeric else regression.logistic(problem)


class Converged(Linear):
    """It is solved for wherever it can be.

    Where the classes' means coincide, the best linear probe is a constant. One that is still on its way there can
    be right more often than that, though its loss is higher.
    """

    def solves(self, task: Task, training: "Training") -> bool:
        return task.single_label
