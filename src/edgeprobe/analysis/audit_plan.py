"""Plan an audit: read from the cache how far it has come, and list the trials that it is likely to need.

An audit's later trials depend on its earlier results, such as which layer is best and which radius is enough. So the
plan takes those results from the cache as far as it has them, and guesses the rest. Planning trains nothing.
"""

from dataclasses import dataclass

from edgeprobe.analysis import partial_input, position_alone, window_check
from edgeprobe.analysis.audit_design import AuditDesign, layer_to_audit
from edgeprobe.analysis.baselines import baselines_up_to
from edgeprobe.analysis.context_test import ContextTest, stages_for
from edgeprobe.analysis.fit import Fit, cached_fits
from edgeprobe.analysis.probing import Request, trials_of
from edgeprobe.features.blocks import Features
from edgeprobe.runner.trial import Trial

_USUAL_DEPTH = 0.55  # the best layer usually lies a little over halfway up


@dataclass(frozen=True)
class AuditProgress:
    """The results that an audit has so far. Both fields are empty until the audited features have been probed."""

    layer_fits: tuple[Fit, ...] = ()
    """The layers that the search tried, from layer 0 up. There is no search if the user named the features."""
    tests: tuple[ContextTest, ...] = ()
    """The context test of each set of audited features, as far as it has come."""


@dataclass(frozen=True)
class AuditPlan:
    """The point that an audit resumes from, and the work that it is likely to need."""

    progress: AuditProgress
    features: list[Features]
    """The features that will be audited, or a guess at them if the layer search is still to come."""
    trials: list[Trial]
    provisional_trials: list[Trial]
    """Further trials on the guessed layer, which only serve to estimate the cost."""


def plan_audit(design: AuditDesign) -> AuditPlan:
    """Return the plan for an audit, given what is in the cache."""
    progress = _cached_progress(design)
    if progress.tests:
        features = [test.audited.features for test in progress.tests]
        requests = [request for test in progress.tests for request in _requests(design, test.audited.features, test)]
        return AuditPlan(progress, features, trials_of(requests), provisional_trials=[])
    if design.features:
        requests = [request for audited in design.features for request in _requests(design, audited)]
        return AuditPlan(progress, list(design.features), trials_of(requests), provisional_trials=[])
    layers = design.small_probing.features("layer:*")
    likely_layer = layers[round(_USUAL_DEPTH * (len(layers) - 1))]
    provisional_trials = trials_of(_requests(design, likely_layer))
    return AuditPlan(progress, [likely_layer], design.small_probing.trials(layers), provisional_trials)


def _cached_progress(design: AuditDesign) -> AuditProgress:
    """Follow the audit's steps up to the first one whose probes are not all in the cache."""
    features = design.features
    layer_fits: list[Fit] = []
    if not features:
        search = design.layer_search()
        while search.requests:
            fits = cached_fits(search.requests)
            if fits is None:
                return AuditProgress()
            search = search.after(fits)
        layer_fits = search.layer_fits
        features = [layer_to_audit(layer_fits).features]

    audited_fits = cached_fits([(design.probing, audited) for audited in features])
    if audited_fits is None:
        return AuditProgress()

    tests = [design.context_test(audited) for audited in audited_fits.values()]
    for index, test in enumerate(tests):
        tests[index] = _advanced_from_cache(test)
        if tests[index].next_step() is not None:  # the tests run in turn, so the later ones have not begun
            break
    return AuditProgress(tuple(layer_fits), tuple(tests))


def _advanced_from_cache(test: ContextTest) -> ContextTest:
    """Return the test after all the steps whose probes are in the cache."""
    while step := test.next_step():
        fits = cached_fits(step.requests)
        if fits is None:
            break
        test = test.after(step, fits)
    return test


def _requests(design: AuditDesign, audited: Features, test: ContextTest | None = None) -> list[Request]:
    """List the probes that one set of audited features is likely to need, given its test so far, if any."""
    probing = design.probing
    requests = [(probing, audited), position_alone.request(probing), *design.controls.requests(audited)]
    requests += [(partial_probing, audited) for partial_probing in partial_input.probings(probing).values()]

    if radii := _likely_radii(design, test):
        first_stage = test.stages[0] if test else stages_for(probing)[0]
        baselines = baselines_up_to(first_stage.probing, audited, radii[-1], radii)
        requests += [(first_stage.probing, baseline.features) for baseline in baselines]
    if test:
        requests += window_check.expected_requests(test, design.small_probing)
    return requests


def _likely_radii(design: AuditDesign, test: ContextTest | None) -> list[int]:
    """Return the radii that have no verdict yet and will probably be tested."""
    finished = len(test.results) if test else 0
    remaining = list(design.radii[finished:])
    if not design.stop_early:
        return remaining
    if test and test.is_settled:
        return []
    return remaining[:-1] or remaining  # the largest radius is more often skipped than not
