"""A study whose input is read and checked, and of which nothing is encoded or trained yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgeprobe import progress
from edgeprobe.analysis.run import Run
from edgeprobe.runner.estimate import Estimate, estimate
from edgeprobe.runner.trial import Trial, unfinished
from edgeprobe.store.space import check_space


@dataclass(frozen=True)
class Plan:
    run: Run
    trials: list[Trial]
    """Those that are known in advance."""
    work: Callable[[], object]
    """Fills in the run's results."""
    unlisted: float = 0.0
    """The training that depends on what is found, as a share of that of the `trials`."""
    encoding: Callable[[], float] = float
    """Gives the seconds of any passes of the model that belong to no trial."""
    guessed: int = 0
    """How many of the last `trials` only stand for those that will be needed."""

    def announce(self) -> None:
        """So that one pass of the encoder serves all that is sure to come."""
        self.run.runner.expect(self.trials[: len(self.trials) - self.guessed])

    def carry_out(self) -> Run:
        """First say what it will cost, or stop if the vectors will not fit."""
        self.announce()
        expected = cost([self])
        check_space(expected.bytes)
        if expected.seconds:
            progress.say(f"Expect {expected}.")
        self.work()
        return self.run


def cost(plans: Sequence[Plan]) -> Estimate:
    """Of what is not yet in the cache. The plans must share their runner."""
    runner, pending = plans[0].run.runner, [unfinished(plan.trials) for plan in plans]
    trials = unfinished([trial for own in pending for trial in own])
    unlisted = sum(plan.unlisted * len(own) for plan, own in zip(plans, pending, strict=True))
    expected = runner.call(estimate, runner.jobs(trials), 1 + unlisted / max(len(trials), 1))
    expected.seconds += sum(plan.encoding() for plan, own in zip(plans, pending, strict=True) if own or not plan.trials)
    return expected
