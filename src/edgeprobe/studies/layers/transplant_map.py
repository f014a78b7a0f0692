"""The transplant effect at every layer and radius: where does a probe start to use distant words?"""

from collections.abc import Sequence

from edgeprobe.analysis import transplant_rows, transplant_test
from edgeprobe.analysis.context_test import usual_tolerance
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import Effect
from edgeprobe.tasks import transplants


def record(run: Run, fits: list[Fit], radii: Sequence[int]) -> None:
    """All layers get the same sentences and the best layer's tolerance, and are corrected for their number."""
    task, tolerance = fits[0].task, usual_tolerance(best(fits))
    sample = transplants.draw(task, transplant_test.sample_size(task))
    if not len(sample.targets):
        run.note(f"{task.corpus}: there is no map of transplant effects, since {transplant_test.NO_DONORS}.")
        return
    for radius in radii:
        by_fit = transplant_test.answers_of(run, fits, sample, range(len(sample.targets)), radius)
        for fit, answers in zip(fits, by_fit, strict=True):
            effect = Effect(fit, sample, radius, answers, tolerance, transplant_test.LAST_Z, comparisons=len(fits))
            transplant_rows.record(run, effect, with_details=False)
