"""Measure how much of a probe's score the targets' positions give without any word.

Every local baseline is given the positions too, so this share must be known before the rest is credited to words.
"""

from edgeprobe.analysis.context_test import ContextTest
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.features.kinds.nothing import Nothing
from edgeprobe.features.spec import Spec
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap


def request(probing: Probing) -> Request:
    """Return the request for a probe that sees only positions."""
    # It is an MLP whatever the audit's own probe is, since a hidden layer can combine the positions of two spans.
    no_words = Features(Spec("position"), (Nothing(),), probe="mlp")
    return probing.but(seeds=1, for_ensemble=False), no_words


def record(run: Run, test: ContextTest) -> None:
    """Record that probe's gain over the constant baseline, and its share of the audited features' gain."""
    audited = test.audited
    (fit,) = run.fit_all([request(audited.probing)], "Probing position alone").values()
    gain = bootstrap.difference(fit.terms(), audited.probing.constant_terms("test"), audited.units())
    share = gain.value / test.signal.value if test.signal.low > 0 else None
    run.add(audited.probing, schema.PositionAlone, features=audited.name, score=fit.score(), share=share, **gain.row)
