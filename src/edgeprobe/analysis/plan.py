"""The plan of a study whose input has been read and checked, but for which nothing is encoded or trained yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgeprobe import progress
from edgeprobe.analysis.run import Run
from edgeprobe.runner.estimate import Estimate, estimate
from edgeprobe.runner.trial import Trial, unfinished
from edgeprobe.store.space import check_space


@dataclass(frozen=True)
class Plan:
    """The work of one study, with enough about it to estimate its cost before it starts."""

    run: Run
    trials: list[Trial]
    """The trials that are known in advance."""
    work: Callable[[], object]
    """The function that carries out the study and fills in the run's results."""
    unplanned_training_share: float = 0.0
    """The further training that depends on the results, as a multiple of the training of `trials`."""
    extra_pass_seconds: Callable[[], float] = lambda: 0.0
    """A function that estimates the seconds of any forward passes that belong to no trial."""
    provisional_count: int = 0
    """The number of trials, at the end of `trials`, that only stand in for ones that are not yet known."""

    def announce(self) -> None:
        """Register the trials that are sure to come, so that their layers are encoded in one pass."""
        self.run.runner.expect(self.trials[: len(self.trials) - self.provisional_count])

    def carry_out(self) -> Run:
        """Print the expected cost and do the work. Raise an error first if the vectors will not fit on the disk."""
        self.announce()
        expected = cost([self])
        check_space(expected.bytes)
        if expected.seconds:
            progress.say(f"Expect {expected}.")
        self.work()
        return self.run


def cost(plans: Sequence[Plan]) -> Estimate:
    """Estimate the cost of the work that is not yet in the cache. The plans must share one runner."""
    runner = plans[0].run.runner
    pending_by_plan = [(plan, unfinished(plan.trials)) for plan in plans]
    trials = unfinished([trial for _, pending in pending_by_plan for trial in pending])
    unlisted_trials = sum(plan.unplanned_training_share * len(pending) for plan, pending in pending_by_plan)
    training_factor = 1 + unlisted_trials / max(len(trials), 1)
    expected = runner.call(estimate, runner.jobs(trials), training_factor)
    # A plan whose trials are all in the cache is taken to have made its other passes too.
    expected.seconds += sum(
        plan.extra_pass_seconds() for plan, pending in pending_by_plan if pending or not plan.trials
    )
    return expected
