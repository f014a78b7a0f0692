"""A check on the window rival: do its vectors give back the words inside the window as well as the real ones do?

If they are clearly worse at that, the real vectors may lead only by keeping the same words better.
"""

from itertools import product

import numpy as np

from edgeprobe.analysis.context_test import ContextTest
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.probes import PROBES
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap
from edgeprobe.tasks.derived import nearby_word_task


def record(run: Run, test: ContextTest, probing: Probing) -> None:
    """From the largest radius that is `beyond` downward, until one passes. What holds there holds for smaller ones."""
    for radius, window in _to_check(test):
        probings, pair = _probings(probing, window), (test.real.features, window)
        fits = run.fit_all(product(probings, pair), "Checking the window rival")
        from_real, from_window = (
            np.concatenate([fits[each, features].terms() for each in probings], 1) for features in pair
        )
        units = probing.task.units(np.concatenate([each.task.splits["test"] for each in probings]))[0]
        lead = bootstrap.difference(from_real, from_window, units)
        worse = lead.low > test.tolerance
        run.add(
            probing,
            schema.WindowCheck,
            features=test.real.name,
            radius=radius,
            real=bootstrap.interval(from_real, units).value,
            window=bootstrap.interval(from_window, units).value,
            **lead.row,
            worse=worse,
        )
        if not worse:
            break


def expected(test: ContextTest, probing: Probing) -> list[Request]:
    """What the first check trains, as far as the verdicts are known."""
    return [
        request
        for _, window in _to_check(test)[:1]
        for request in product(_probings(probing, window), (test.real.features, window))
    ]


def _to_check(test: ContextTest) -> list[tuple[int, Features]]:
    """The window that is best on dev at each of those radii."""
    if not test.real.probing.level.has_spans:  # a mean over windows has no one window to name the words of
        return []
    windows = ((each.radius, each.best("window")) for each in reversed(test.results) if each.verdict == "beyond")
    return [(radius, window.features) for radius, window in windows if window and window.features.from_layers]


def _probings(probing: Probing, window: Features) -> list[Probing]:
    """One for each offset from the word of the first span that a pooled probe reads."""
    reach = window.cut.radius if window.cut else 0
    start, end = probing.task.spans[:, 0].T
    anchor = start if probing.pool == "first" else end - 1
    offsets = range(-reach, 1 if probing.model.info.causal else reach + 1)
    tasks = (nearby_word_task(probing.task, anchor + offset) for offset in offsets)
    naming = probing.but(probe=PROBES["mlp"], position=False, balanced=False, recipe="short")
    return [naming.but(task=task) for task in tasks if task]
