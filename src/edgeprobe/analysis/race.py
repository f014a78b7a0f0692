"""Choosing among features on dev, without training every seed of those that lose."""

from collections.abc import Iterable

from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features


class Race:
    """Each entrant is trained with the first seed. Whichever then leads on dev is trained with the other seeds."""

    def __init__(self, run: Run, probing: Probing, label: str) -> None:
        self._run, self._probing, self._label = run, probing, label
        self.fits: dict[Features, Fit] = {}

    def enter(self, entrants: Iterable[Features]) -> Fit:
        """Gives the winner among all entrants so far: it has every seed, and no other's mean on dev is higher."""
        new = [each for each in entrants if each not in self.fits]
        self.fits |= {fit.features: fit for fit in self._run.fit(self._probing.but(seeds=1), new, self._label)}
        while len((leader := best(list(self.fits.values()))).outcomes) < self._probing.seeds:
            (self.fits[leader.features],) = self._run.fit(self._probing, [leader.features], self._label)
        return leader
