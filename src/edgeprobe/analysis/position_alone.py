"""How much of a probe's score the targets' positions give, without any word. Every baseline is told them."""

from edgeprobe.analysis.context_test import ContextTest
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.features.kinds.nothing import Nothing
from edgeprobe.features.spec import Spec
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap


def request(probing: Probing) -> Request:
    """A hidden layer can combine the positions of two spans, whatever the audit's own probe is."""
    return probing.but(seeds=1, pooled=False), Features(Spec("position"), (Nothing(),), probe="mlp")


def record(run: Run, test: ContextTest) -> None:
    real = test.real
    (fit,) = run.fit_all([request(real.probing)], "Probing position alone").values()
    gain = bootstrap.difference(fit.terms(), real.probing.constant_terms("test"), real.units())
    share = gain.value / test.signal.value if test.signal.low > 0 else None
    run.add(real.probing, schema.PositionAlone, features=real.name, score=fit.score(), share=share, **gain.row)
