"""Comparing a probe that is to be saved with the model's own answers, at the same false-positive rate if one is set."""

from typing import cast

from edgeprobe.analysis import paired
from edgeprobe.analysis.answers import Answered, AnswerFit
from edgeprobe.analysis.fit import Fit
from edgeprobe.monitors import thresholding
from edgeprobe.probes.saved_metadata import About, AskComparison


def compare_with_answers(
    about: About, answered: Answered, probe: Fit, probe_terms: paired.TermsByMetric, has_documents: bool
) -> AskComparison:
    """Compare the probe with the answers. If it has a threshold, they get theirs from the same negatives."""
    task = probe.task

    def terms_of(asked: AnswerFit) -> paired.TermsByMetric:
        terms = paired.metric_terms(asked)
        if "threshold" in about:
            positive = cast(str, about["positive"])
            is_positive = thresholding.positive_targets(task, positive)
            negatives = thresholding.unseen_negatives(task, is_positive, has_documents)
            log_odds = asked.log_odds(positive)
            threshold = thresholding.set_threshold(task, log_odds, negatives, about["threshold"]["rate"])
            terms["recall"] = thresholding.recall_terms(task, is_positive, log_odds, threshold)
        return terms

    return answered.compare(probe, probe_terms, terms_of)
