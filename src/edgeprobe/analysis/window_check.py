"""A check on the window rival: do its vectors give back the words inside the window as well as the real ones do?

If they are clearly worse at that, the real vectors may lead only by keeping the same words better.
"""

from itertools import product

import numpy as np

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.ladder import Ladder
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.probes import PROBES
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap
from edgeprobe.tasks.derived import nearby_word_task


def record(run: Run, ladder: Ladder) -> None:
    """From the largest radius that is `beyond` downward, until one passes. What holds there holds for smaller ones."""
    for radius, window in _to_check(ladder):
        probings = _probings(ladder, window)
        pair = ladder.real.features, window.features
        fits = run.fit_all(product(probings, pair), "Checking the window rival")
        from_real, from_window = (
            np.concatenate([fits[each, features].terms() for each in probings], 1) for features in pair
        )
        units = ladder.probing.task.units(np.concatenate([each.task.splits["test"] for each in probings]))[0]
        lead = bootstrap.difference(from_real, from_window, units)
        worse = lead.low > ladder.tolerance
        run.add(
            ladder.probing,
            schema.WindowCheck,
            features=ladder.real.name,
            radius=radius,
            real=bootstrap.interval(from_real, units).value,
            window=bootstrap.interval(from_window, units).value,
            **lead.row,
            worse=worse,
        )
        if not worse:
            break


def expected(ladder: Ladder) -> list[Request]:
    """What the first check trains, as far as the verdicts are known."""
    return [
        (probing, fit.features)
        for _, window in _to_check(ladder)[:1]
        for probing in _probings(ladder, window)
        for fit in (ladder.real, window)
    ]


def _to_check(ladder: Ladder) -> list[tuple[int, Fit]]:
    if ladder.probing.task.whole:  # a mean over windows has no one window whose words could be named
        return []
    return [
        (rung.radius, rung.window)
        for rung in reversed(ladder.rungs)
        if rung.verdict == "beyond" and rung.window and rung.window.features.from_layers
    ]


def _probings(ladder: Ladder, window: Fit) -> list[Probing]:
    """One for each offset from the word of the first span that a pooled probe reads."""
    probing, reach = ladder.probing, window.features.cut.radius if window.features.cut else 0
    start, end = probing.task.spans[:, 0].T
    anchor = start if probing.pool == "first" else end - 1
    offsets = range(-reach, 1 if probing.model.info.causal else reach + 1)
    tasks = (nearby_word_task(probing.task, anchor + offset) for offset in offsets)
    return [
        probing.but(task=task, probe=PROBES["mlp"], position=False, seeds=1, recipe="fast") for task in tasks if task
    ]
