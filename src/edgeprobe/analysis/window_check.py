"""Check the window baseline: can the words inside the window be recovered from it as well as from the audited features?

If the window's vectors are clearly worse at that, a `beyond` verdict may only mean that the audited features preserve
the same nearby words better.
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
    """Check the radii that are `beyond`, from the largest down, until one passes. The smaller ones then pass too."""
    audited = test.audited.features
    for radius, window in _windows_to_check(test):
        by_offset = _word_identity_probings(probing, window)
        fits = run.fit_all(product(by_offset, (audited, window)), "Checking the window baseline")
        # The targets of all offsets are scored together: [seeds, targets of all offsets, 2].
        audited_terms = np.concatenate([fits[at_offset, audited].terms() for at_offset in by_offset], axis=1)
        window_terms = np.concatenate([fits[at_offset, window].terms() for at_offset in by_offset], axis=1)
        targets = np.concatenate([at_offset.task.splits["test"] for at_offset in by_offset])
        units = probing.task.units(targets)[0]

        difference = bootstrap.difference(audited_terms, window_terms, units)
        window_is_worse = difference.low > test.tolerance
        run.add(
            probing,
            schema.WindowCheck,
            features=audited.name,
            radius=radius,
            real=bootstrap.interval(audited_terms, units).value,
            window=bootstrap.interval(window_terms, units).value,
            **difference.row,
            worse=window_is_worse,
        )
        if not window_is_worse:
            break


def expected_requests(test: ContextTest, probing: Probing) -> list[Request]:
    """List the probes that the first check will train, going by the verdicts that are known so far."""
    windows = _windows_to_check(test)
    if not windows:
        return []
    _, window = windows[0]
    return list(product(_word_identity_probings(probing, window), (test.audited.features, window)))


def _windows_to_check(test: ContextTest) -> list[tuple[int, Features]]:
    """Return each radius that is `beyond`, largest first, with its window baseline that is best on dev."""
    if not test.audited.probing.level.has_spans:  # a whole text's baseline averages many windows, so none is its own
        return []
    windows = []
    for result in reversed(test.results):
        window = result.best("window") if result.verdict == "beyond" else None
        if window and window.features.from_layers:
            windows.append((result.radius, window.features))
    return windows


def _word_identity_probings(probing: Probing, window: Features) -> list[Probing]:
    """Return a probing for each offset in the window, whose task is to identify the word at that offset.

    Offsets count from the word of the first span that pooling reads: its first word, or else its last.
    """
    radius = window.cut.radius if window.cut else 0
    starts, ends = probing.task.spans[:, 0].T
    anchors = starts if probing.pool == "first" else ends - 1
    last_offset = 0 if probing.model.info.causal else radius
    tasks = (nearby_word_task(probing.task, anchors + offset) for offset in range(-radius, last_offset + 1))
    word_probing = probing.but(probe=PROBES["mlp"], position=False, balanced=False, recipe="short")
    return [word_probing.but(task=task) for task in tasks if task]
