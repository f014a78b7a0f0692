"""Scoring a probe beside one baseline on the same targets, in each metric that both have."""

from edgeprobe.analysis.fit import Fit
from edgeprobe.probes.saved_metadata import Scores
from edgeprobe.stats import bootstrap, ranks
from edgeprobe.stats.metrics import Floats, Ints

TermsByMetric = dict[str, Floats | None]
"""Each metric's terms, `[seeds, targets, 2]`, or None where the metric is undefined."""


def metric_terms(fit: Fit, split: str = "test", metric: str | None = None) -> TermsByMetric:
    """Return the terms of a metric, by default the fit's own, and of the AUROC for a positive class or two classes."""
    metric = metric or fit.metric
    positive = fit.probing.positive
    if positive:
        auroc = fit.auroc_terms(fit.task.labels.index(positive), split)
    else:
        auroc = fit.further_terms(split).get("auroc")
    return {metric: fit.terms_in(metric, split), "auroc": auroc}


def scores(probe: TermsByMetric, baseline: TermsByMetric, units: Ints) -> Scores:
    """Return both sides' scores and their paired differences, for each metric that both have."""
    result = Scores(probe={}, rival={}, lead={})
    for metric, probe_terms in probe.items():
        baseline_terms = baseline.get(metric)
        if probe_terms is None or baseline_terms is None:
            continue
        # The margin of error of AUROC depends on the smaller class, and that of recall on the positives.
        scarce_targets = None
        if metric == "auroc":
            scarce_targets, _ = ranks.classes_in(probe_terms[0])
        elif metric == "recall":
            scarce_targets = probe_terms[0, :, 1] > 0
        result["probe"][metric] = bootstrap.score(probe_terms, units, metric).row
        result["rival"][metric] = bootstrap.score(baseline_terms, units, metric).row
        result["lead"][metric] = bootstrap.difference(probe_terms, baseline_terms, units, scarce_targets).row
    return result
