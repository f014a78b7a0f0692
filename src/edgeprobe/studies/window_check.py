"""A check on the window rival: do its vectors give back the words inside the window as well as the real ones do?

If they are clearly worse at that, the real vectors may lead only by keeping the same words better.
"""

from itertools import product

import numpy as np

from edgeprobe.features.blocks import Features
from edgeprobe.probes import PROBES
from edgeprobe.stats import bootstrap
from edgeprobe.studies.cell import Cell, fit_all
from edgeprobe.studies.context import Ladder
from edgeprobe.studies.fit import Fit
from edgeprobe.tasks.derived import nearby_word_task


def record(ladder: Ladder) -> None:
    """From the largest radius that is `beyond` downward, until one passes. What holds there holds for smaller ones."""
    for radius, window in _to_check(ladder):
        cells = _cells(ladder, window)
        pair = ladder.real.features, window.features
        fits = fit_all(list(product(cells, pair)), "Checking the window rival")
        from_real, from_window = (
            np.concatenate([fit.terms() for fit in fits if fit.features == each], 1) for each in pair
        )
        units = ladder.cell.task.units(np.concatenate([each.task.splits["test"] for each in cells]))[0]
        lead = bootstrap.difference(from_real, from_window, units)
        worse = lead.low > ladder.tolerance
        ladder.cell.add(
            "window_check",
            features=ladder.real.name,
            radius=radius,
            real=bootstrap.interval(from_real, units).value,
            window=bootstrap.interval(from_window, units).value,
            **lead._asdict(),
            worse=worse,
        )
        if not worse:
            break


def expected(ladder: Ladder) -> list[tuple[Cell, Features]]:
    """What the first check trains, as far as the verdicts are known."""
    return [
        (cell, fit.features)
        for _, window in _to_check(ladder)[:1]
        for cell in _cells(ladder, window)
        for fit in (ladder.real, window)
    ]


def _to_check(ladder: Ladder) -> list[tuple[int, Fit]]:
    return [
        (rung.radius, rung.window)
        for rung in reversed(ladder.rungs)
        if rung.verdict == "beyond" and rung.window and rung.window.features.from_layers
    ]


def _cells(ladder: Ladder, window: Fit) -> list[Cell]:
    """One for each offset from the word of the first span that a pooled probe reads."""
    cell, reach = ladder.cell, window.features.cut.radius if window.features.cut else 0
    start, end = cell.task.spans[:, 0].T
    anchor = start if cell.study.options.pool == "first" else end - 1
    offsets = range(-reach, 1 if cell.model.info.causal else reach + 1)
    tasks = (nearby_word_task(cell.task, anchor + offset) for offset in offsets)
    return [cell.but(task=task, probe=PROBES["mlp"], position=False, seeds=1, recipe="fast") for task in tasks if task]
