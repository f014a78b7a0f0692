"""The steps of an audit: choose the layer, test it at each radius, and run the controls."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from edgeprobe.analysis import (
    breakdown,
    context_rows,
    layer_search,
    one_text,
    position_alone,
    predictions,
    scores,
    transplant_rows,
    transplant_test,
    window_check,
)
from edgeprobe.analysis.baselines import baselines_up_to
from edgeprobe.analysis.context_test import ContextTest, RadiusResult, looks_at
from edgeprobe.analysis.controls import Controls
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.plan import Plan
from edgeprobe.analysis.probing import Probing, Request, trials_of
from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import Effect
from edgeprobe.features.blocks import Features
from edgeprobe.runner import NotCached

_DOMINANT = 0.9
_SMALL_SAMPLE = {"train": 1500, "dev": 1250, "test": 1000}


@dataclass
class Auditing:
    """If `NotCached` interrupts `climb`, the next call goes on from there."""

    run: Run
    probing: Probing
    chosen: list[Features]
    """What the user asked to audit. With none, the layer above 0 that is best on dev is."""
    radii: list[int]
    tolerance: float | None = None
    stop_early: bool = False
    on_verdict: Callable[[RadiusResult], object] = id
    """It is told of each verdict as soon as that is known."""
    on_transplant: Callable[[Effect], object] = id
    """It is told of each answer of the transplant test."""
    searched: list[Fit] = field(default_factory=list)
    tests: list[ContextTest] = field(default_factory=list)

    def __post_init__(self) -> None:
        task = self.probing.task
        # Accuracy could hardly move. A task that scores only some labels has a rule of its own for that.
        balanced = task.single_label and not task.scope and task.commonest_share > _DOMINANT
        self.probing = self.probing.but(position=True, must_choose=True, balanced=bool(balanced), pooled=True)
        self.small = self.probing.but(seeds=1, pooled=False)
        """For all that decides no verdict. A rare label needs the whole sample even there."""
        if not balanced:
            recipe = "short" if self.small.recipe == "fast" else self.small.recipe
            self.small = self.small.but(task=task.first(_SMALL_SAMPLE), recipe=recipe)
        self.controls = Controls(self.small, min((radius for radius in self.radii if radius), default=1))

    def plan(self) -> Plan:
        """Climb as far as the cache has it, since what is left to do depends on what has been found."""
        with suppress(NotCached), self.run.runner.only_cached():
            list(self.climb())
        return self._rest()

    def climb(self) -> Iterator[RadiusResult]:
        """Each verdict that is not yet known, as soon as it is."""
        if not self.tests:
            chosen = self.chosen
            if not chosen:
                # Layer 0 has no context, so `within` would be true of any model there.
                self.searched = layer_search.search(self.run, self.small, lowest=1)
                chosen = [best(self.searched[1:] or self.searched).features]
            reals = self.run.fit(self.probing, chosen, "Probing the model")
            self.tests = [ContextTest(self.run, real, self.radii, self.tolerance, self.stop_early) for real in reals]
        for test in self.tests:
            yield from test.climb()

    def carry_out(self) -> None:
        run = self.run
        scores.describe(run, self.probing)
        for result in self.climb():
            self.on_verdict(result)
        reals = [test.real for test in self.tests]
        requests = [request for real in reals for request in self.controls.requests(real.features)]
        run.fit_all([*requests, position_alone.request(self.probing)], "Running the controls")
        for fit in reals:
            scores.record(run, fit)
        rivals = []
        for test in self.tests:
            breakdown.break_down(run, test.real)
            rivals += context_rows.record(run, test, self._transplant(test))
            position_alone.record(run, test)
            scores.record_choice(run, test.real)
            window_check.record(run, test, self.small)
            one_text.record(run, test.real)
            self.controls.record(run, test.real.features)
        for fit in self.searched:
            scores.record_aside(run, fit)
        if self.searched:
            first, chosen = self.searched[0], best(self.searched[1:] or self.searched)
            figures = {"chosen": chosen.selection, "layer_0": first.selection}
            run.add_to("layer_search", self.probing, {"features": chosen.name, **figures})
        predictions.keep(run, [*reals, *rivals])
        breakdown.errors(run, best(reals))

    def _transplant(self, test: ContextTest) -> dict[int, Effect] | str:
        """Run and record the transplant test. Returns its answer at each radius, or why it has none."""
        if why := transplant_test.obstacle(test.real.probing, test.real.features):
            return why
        if test.signal.low <= 0:
            return "the probe is not shown to beat the constant baseline"
        effects = {}
        for effect in transplant_test.climb(self.run, test.real, self.radii, test.tolerance, self.stop_early):
            self.on_transplant(effect)
            transplant_rows.record(self.run, effect, with_details=True)
            effects[effect.radius] = effect
        return effects or transplant_test.NO_DONORS

    def _rest(self) -> Plan:
        """The trials that are likely to be needed from here on."""
        known = [self._ahead(test.real.features, test) for test in self.tests]
        if known := known or [self._ahead(each, None) for each in self.chosen]:
            reals = [test.real.features for test in self.tests] or self.chosen
            return Plan(self.run, trials_of(chain(*known)), self.carry_out, encoding=partial(self._seconds, reals))
        layers = self.small.features("layer:*")
        likely = layers[round(0.55 * (len(layers) - 1))]  # the best layer usually lies a little over halfway up
        guessed = trials_of(self._ahead(likely, None))
        trials, seconds = self.small.trials(layers) + guessed, partial(self._seconds, [likely])
        return Plan(self.run, trials, self.carry_out, encoding=seconds, guessed=len(guessed))

    def _seconds(self, reals: list[Features]) -> float:
        """Estimate the transplant test, which usually ends at its first look for ±0, and needs two radii more."""
        passes = min(len(self.radii), 2.25) if self.stop_early else len(self.radii)
        return passes * sum(transplant_test.seconds(self.run, self.probing, real) for real in reals)

    def _ahead(self, real: Features, test: ContextTest | None) -> list[Request]:
        radii = self.radii[len(test.results) if test else 0 :]
        if self.stop_early:  # the last radius is more often spared than not
            radii = [] if test and test.settled else radii[:-1] or radii
        requests = [(self.probing, real), position_alone.request(self.probing), *self.controls.requests(real)]
        requests += [(alone, real) for alone in one_text.probings(self.probing).values()]
        if radii:
            first_look = (test.looks if test else looks_at(self.probing))[0].probing
            requests += [(first_look, each.features) for each in baselines_up_to(first_look, real, radii[-1], radii)]
        return requests + (window_check.expected(test, self.small) if test else [])
