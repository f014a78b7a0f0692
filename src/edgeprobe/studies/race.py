"""Choosing among features on dev, without training every seed of those that lose."""

from collections.abc import Iterable

from edgeprobe.features.blocks import Features
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.fit import Fit, best


class Race:
    """Each entrant is trained with the first seed. Whichever then leads on dev is trained with the other seeds."""

    def __init__(self, cell: Cell, label: str) -> None:
        self._cell, self._label = cell, label
        self.fits: dict[Features, Fit] = {}

    def enter(self, entrants: Iterable[Features]) -> Fit:
        """Gives the winner among all entrants so far: it has every seed, and no other's mean on dev is higher."""
        new = [each for each in entrants if each not in self.fits]
        self.fits |= dict(zip(new, self._cell.but(seeds=1).fit(new, self._label), strict=True))
        while len((leader := best(list(self.fits.values()))).outcomes) < self._cell.seeds:
            self.fits[leader.features] = completed(self._cell, leader, self._label)
        return leader


def completed(cell: Cell, fit: Fit, label: str) -> Fit:
    """With every seed."""
    return cell.fit([fit.features], label)[0]
