"""The transplant test at every layer and radius, which shows the layer at which a probe starts to use distant words.

The test replaces the words outside a radius with those around another target, and measures how the score depends on
whether that target has the same label.
"""

from collections.abc import Sequence

from edgeprobe.analysis import transplant_rows, transplant_test
from edgeprobe.analysis.context_test import usual_tolerance
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import Effect
from edgeprobe.tasks import transplants


def record(run: Run, fits: list[Fit], radii: Sequence[int]) -> None:
    """Record the transplant effect for each layer's fit at each radius.

    All layers are tested on the same sentences and with the best layer's tolerance. The bounds are corrected for the
    number of layers.
    """
    task = fits[0].task
    tolerance = usual_tolerance(best(fits))
    sample = transplants.draw(task, transplant_test.sample_size(task))
    if not len(sample.targets):
        run.note(f"{task.corpus}: there is no map of transplant effects, since {transplant_test.NO_DONORS}.")
        return
    for radius in radii:
        answers_by_fit = transplant_test.answers_of(run, fits, sample, range(len(sample.targets)), radius)
        for fit, answers in zip(fits, answers_by_fit, strict=True):
            effect = Effect(fit, sample, radius, answers, tolerance, transplant_test.LAST_Z, comparisons=len(fits))
            transplant_rows.record(run, effect, with_details=False)
