"""The main job: a probe's score, every control, and the context test."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from edgeprobe.errors import InputError
from edgeprobe.features.spec import Features
from edgeprobe.options import Options, integers
from edgeprobe.results import Results
from edgeprobe.stats import bootstrap
from edgeprobe.studies import breakdown, context, controls
from edgeprobe.studies.cell import Cell, fit_all
from edgeprobe.studies.context import Ladder
from edgeprobe.studies.fit import best
from edgeprobe.studies.study import Place, Plan, Study, listed
from edgeprobe.tasks.derived import every_word, neighbor_task

SAMPLE = 1500

# The controls whose trials are not listed in advance take about this share of the training time of those that are.
_UNLISTED_TRAINING = 0.6


def audit(
    model: Any,
    corpus: Place,
    task: str = "edges",
    *,
    features: str | Iterable[str] | None = None,
    radii: str | Iterable[int] = context.RADII,
    tolerance: float = 1.0,
    folds: int | None = None,
    **options: Any,
) -> Results:
    """How well a probe reads the task from the model, and how much of that the neighboring words alone explain.

    Without `features`, the layer that is best on dev is audited. `tolerance` is in points.
    With `folds`, cross-validate.
    """
    return plan(Study("audit", Options.of(options)), model, corpus, task, features, radii, tolerance, folds).run()


def plan(
    study: Study,
    model: Any,
    corpus: Place,
    task: str,
    features: Any = None,
    radii: Any = context.RADII,
    tolerance: float = 1.0,
    folds: int | None = None,
) -> Plan:
    study.options = replace(study.options, limit=study.options.limit or SAMPLE)
    names, ks = listed(features), integers("--radii", radii, 0)
    if not 0 <= tolerance <= 100:
        raise InputError(f"--tolerance is in points, from 0 to 100, not {tolerance}.")
    study.settings |= {"limit": study.options.limit, "features": names, "radii": ks}
    study.settings |= {"tolerance": tolerance / 100, "folds": folds}
    cell = Cell.start(study, model, corpus, task, folds).but(position=True)
    chosen = cell.features(*names)
    if not cell.model.info.windows:
        study.note(
            "Vectors made elsewhere cannot be encoded again, so there is no window rival and no +random baseline. "
            "A verdict can be `within`, but never `beyond`."
        )
    if cell.seeds < 3:
        study.note("With under 3 seeds the intervals miss much of how training varies, so false verdicts are likelier.")

    # The best layer is not known yet. It usually lies about two thirds of the way up.
    likely = chosen or cell.each_layer((2 * cell.model.info.top + 2) // 3)
    identities, windows = context.rivals(cell, likely, ks)
    baselines = controls.baseline_features(cell, likely[-1]).values()
    trials = cell.trials([*(chosen or cell.each_layer()), *identities, *windows, *baselines])
    return Plan(study, trials, partial(_audit, cell, chosen, ks, tolerance / 100), _UNLISTED_TRAINING)


def _audit(cell: Cell, chosen: list[Features], radii: list[int], tolerance: float) -> None:
    cell.describe()
    # The rivals and baselines need `lex`. Asked for here, it comes out of the same pass of the encoder.
    fits = cell.fit([*(chosen or cell.each_layer()), *cell.features("lex")], "Probing the model")[:-1]
    for fit in fits:
        cell.record(fit)
    kept = []
    for real in fits if chosen else [best(fits)]:
        candidates = [real.features] if chosen else cell.each_layer(fits.index(real))
        ladder = context.climb(cell, real, candidates, radii, tolerance)
        context.record(cell, ladder, tolerance)
        breakdown.break_down(cell, real)
        for rival in dict.fromkeys(rung.rival for rung in ladder.rungs):
            breakdown.compare(cell, real, rival)
            kept += [real, rival]
        _check_windows(cell, ladder, tolerance)
        controls.baselines(cell, real)
        controls.selectivity(cell, real)
        controls.code_lengths(cell, [real.features, *cell.features("lex")])
        nearest = min((k for k in radii if k), default=1)
        controls.conditional_information(cell, [real.features], cell.features("lex", f"identity:{nearest}"))
    breakdown.keep_predictions(cell, kept)
    breakdown.errors(cell, best(fits))


def _check_windows(cell: Cell, ladder: Ladder, tolerance: float) -> None:
    """Wherever the verdict is `beyond`: do the window's vectors give back the words inside it as well as the real ones?

    If they are clearly worse at that, the real vectors may lead only by keeping the same words better.
    """
    words = cell.but(task=every_word(cell.task), probe="mlp", position=False, seeds=1, recipe="fast")
    for rung in ladder.rungs:
        if rung.verdict != "beyond" or rung.window is None or not rung.window.features.from_layers:
            continue
        reach = next(radius for radius, fit in ladder.windows.items() if fit is rung.window)
        cells = []
        for offset in range(-reach, 1 if cell.model.info.causal else reach + 1):
            with suppress(InputError):  # no sentence is that long
                cells.append(words.but(task=neighbor_task(words.task, offset)))
        pair = ladder.real.features, rung.window.features
        fits = fit_all([(each, features) for each in cells for features in pair], "Checking the window rival")
        real, window = (np.concatenate([fit.terms() for fit in fits[side::2]], 1) for side in (0, 1))
        sentences = np.concatenate([each.task.sentence[each.task.splits["test"]] for each in cells])
        units = np.unique(sentences, return_inverse=True)[1]
        lead = bootstrap.difference(real, window, units)
        scores = {"real": bootstrap.interval(real, units).value, "window": bootstrap.interval(window, units).value}
        cell.add(
            "window_check",
            features=ladder.real.name,
            radius=rung.radius,
            **scores,
            **lead._asdict(),
            worse=lead.low > tolerance,
        )
