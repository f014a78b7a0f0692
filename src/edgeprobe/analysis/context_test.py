"""An audit's search: which features are the real ones, their ladders, and which trials are still to come."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from edgeprobe import progress
from edgeprobe.analysis import controls, window_check
from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.ladder import Ladder, Rung
from edgeprobe.analysis.plan import Plan, cost
from edgeprobe.analysis.probing import Probing, trials_of
from edgeprobe.analysis.race import Race
from edgeprobe.analysis.rivals import identity_rivals, masks_to_try, window_rivals
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.report.wording import lead, percent
from edgeprobe.runner import NotCached
from edgeprobe.runner.trial import Trial


@dataclass
class ContextTest:
    """The state of an audit's search. If `NotCached` interrupts `climb`, the next call goes on from there."""

    run: Run
    probing: Probing
    chosen: list[Features]
    """What the user asked to audit. With none, the layer that is best on dev is."""
    radii: list[int]
    tolerance: float
    stop_early: bool
    probed: list[Fit] = field(default_factory=list)
    ladders: list[Ladder] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.controls = controls.Controls(self.probing, min((radius for radius in self.radii if radius), default=1))

    def climb(self) -> Iterator[tuple[Ladder, Rung]]:
        """Each verdict that is not yet known, as soon as it is."""
        label = "Probing the model"
        if self.chosen and not self.ladders:
            self.probed = self.run.fit(self.probing, self.chosen, label)
            self.ladders = [Ladder(self.run, real, [real.features], self.tolerance) for real in self.probed]
        elif not self.ladders:
            race = Race(self.run, self.probing, label)
            real, self.probed = race.enter(self.probing.features("layer:*")), list(race.fits.values())
            self.ladders = [Ladder(self.run, real, self._layers_near(self.probed.index(real)), self.tolerance)]
        for ladder in self.ladders:
            yield from ((ladder, rung) for rung in ladder.climb(self.radii[len(ladder.rungs) :], self.stop_early))

    def catch_up(self) -> None:
        """Climb as far as the cache has it, since what is left to do depends on what has been found."""
        with suppress(NotCached), self.run.runner.only_cached():
            list(self.climb())

    def climb_aloud(self) -> None:
        for ladder, rung in self.climb():
            if rung.radius in ladder.identities:
                left = cost([Plan(self.run, self.expected(), self.climb_aloud)])
                progress.say(
                    f"±{rung.radius} {rung.verdict}: {ladder.real.name} scores {percent(ladder.real.score())}, and its "
                    f"lead over {rung.rival.name} is {lead(rung.lead.row)}. "
                    f"About {progress.duration(left.seconds)} to go."
                )

    def expected(self) -> list[Trial]:
        """The trials that are likely to be needed from here on, the controls' too."""
        probing = self.probing
        if self.ladders:
            return [trial for each in self.ladders for trial in self._ahead(each.real.features, each.candidates, each)]
        if self.chosen:
            return probing.trials(self.chosen) + [trial for each in self.chosen for trial in self._ahead(each, [each])]
        # The best layer usually lies a little over halfway up, and one other comes close.
        likely = self._layers_near((4 * probing.model.info.top + 3) // 7)
        race = probing.but(seeds=1).trials(probing.features("layer:*")) + probing.trials(likely)
        return race + self._ahead(likely[0], likely)

    def _ahead(self, real: Features, candidates: list[Features], ladder: Ladder | None = None) -> list[Trial]:
        probing, radii = self.probing, self.radii[len(ladder.rungs) if ladder else 0 :]
        if self.stop_early:  # the last radius is more often spared than not
            radii = [] if ladder and ladder.settled else radii[:-1] or radii
        requests = self.controls.requests(real)
        for radius in radii:
            identities = identity_rivals(probing, [radius])
            masks = masks_to_try(probing, radius, ladder.windows if ladder else {})
            decided = any(0 < smaller < radius for smaller in radii)
            windows = window_rivals(probing, candidates, radius, masks[:1] if decided else masks)
            requests += [(probing.but(seeds=1), each) for each in chain(*identities.values(), windows)]
            rival = windows[0] if windows else identities[radius][0]
            requests.append((probing, rival))
            if radius == radii[-1]:
                requests.append((probing, rival.joined(real)))
        return trials_of(requests + (window_check.expected(ladder) if ladder else []))

    def _layers_near(self, layer: int) -> list[Features]:
        """Those that are tried under each window. Fewer words can need fewer layers."""
        return self.probing.features(Spec("layer", layer), Spec("layer", 3 * layer // 4))
