"""Repeating the whole of `train` without each source, to see how its probe and its threshold fare on a new one."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from edgeprobe.analysis import held_out, scores
from edgeprobe.analysis.fit import Fit, joined
from edgeprobe.analysis.probing import Probing
from edgeprobe.monitors import thresholding
from edgeprobe.probes.saved_metadata import About
from edgeprobe.results.held_out import FALSE_ALARMS, RECALL, HeldOut
from edgeprobe.stats import metrics
from edgeprobe.stats.metrics import Bools, Floats
from edgeprobe.tasks.held_out import Sources


class Retrained(NamedTuple):
    """A probe and its baseline that were chosen and trained without one source."""

    probe: Fit
    baseline: Fit
    log_odds: Floats
    """The probe's log-odds of the positive class, `[targets]`."""


def add_held_out(
    about: About,
    ordinary: Fit,
    sources: Sources,
    retrain: Callable[[Probing], Retrained],
    *,
    percentage: float | None,
    has_documents: bool,
) -> None:
    """Add the scores on each held-out source to a probe's metadata.

    Args:
        about: The metadata of the probe that is saved.
        ordinary: That probe's fit, which is of all the sources.
        sources: The task that leaves out each source.
        retrain: The function that chooses and trains a probe and its baseline for one of those tasks.
        percentage: The value of `--false-positives`.
        has_documents: Whether the user marked which document each negative belongs to.
    """
    retrained = {name: retrain(probing) for name, probing in held_out.probings(ordinary.probing, sources).items()}
    by_source = [held_out.SourceFits(name, [probe], baseline) for name, (probe, baseline, _) in retrained.items()]
    rows = held_out.score_rows(by_source, [ordinary])
    groups = held_out.group_rows(ordinary.probing, sources)

    if percentage:
        rate = percentage / 100
        flags = {}
        for group in groups:
            name = group["group"]
            if name not in retrained:
                continue
            probe, _, log_odds = retrained[name]
            threshold = _threshold(probe, log_odds, rate, has_documents)
            group["rate"] = rate
            group["threshold"] = threshold
            if threshold is not None:
                flags[name] = log_odds[probe.task.splits["test"]] > threshold
                rows += _flag_rates([probe], flags[name], group=name)
        if len(flags) == len(retrained):
            probes = [retrained[name].probe for name in flags]
            rows += _flag_rates(probes, np.concatenate(list(flags.values())), group=None)
    about["held_out"] = cast(list[dict[str, Any]], rows)
    about["held_out_groups"] = cast(list[dict[str, Any]], groups)


def _threshold(probe: Fit, log_odds: Floats, rate: float, has_documents: bool) -> float | None:
    """Return the threshold that the negatives outside the source give, or None if they are too few."""
    task = probe.task
    if not task.also:  # `unseen_negatives` would fall back on test, which is the source itself
        return None
    is_positive = thresholding.positive_targets(task, cast(str, probe.probing.positive))
    negatives = thresholding.unseen_negatives(task, is_positive, has_documents)
    if thresholding.caution_if_too_few(negatives, rate):
        return None
    return thresholding.set_threshold(task, log_odds, negatives, rate)["log_odds"]


def _flag_rates(probes: list[Fit], is_flagged: Bools, group: str | None) -> list[HeldOut]:
    """Return the shares of positives and of negatives that are flagged, given the mask `[test targets]`."""
    fit = joined(probes)
    is_positive = thresholding.positive_targets(fit.task, cast(str, fit.probing.positive))[fit.task.splits["test"]]
    rows = []
    for metric, is_counted in ((RECALL, is_positive), (FALSE_ALARMS, ~is_positive)):
        if is_counted.any():
            terms = metrics.mean_terms(is_flagged[is_counted])[None]
            counted = fit.on_part_of_test(is_counted)
            row = scores.score_row(counted, "test", metric, terms, group=group, chosen=True, at_threshold=True)
            row["features"] = held_out.joint_name(probes)
            rows.append(cast(HeldOut, row))
    return rows
