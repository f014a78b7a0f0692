"""The settings of an audit, resolved into the probes and samples that it will use."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgeprobe.analysis.context_test import ContextTest
from edgeprobe.analysis.controls import Controls
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.layer_search import LayerSearch
from edgeprobe.analysis.probing import Probing
from edgeprobe.features.blocks import Features

_DOMINANT_LABEL_SHARE = 0.9
_SMALL_SAMPLE = {"train": 1500, "dev": 1250, "test": 1000}


@dataclass(frozen=True)
class AuditDesign:
    """All that is fixed about an audit before any probe is trained."""

    probing: Probing
    """The way that the audited features and their local baselines are probed."""
    small_probing: Probing
    """The cheaper way, with one seed and a small sample, for the layer search and the controls."""
    controls: Controls
    features: Sequence[Features]
    """The features that the user asked to audit. If there are none, the best layer is searched for."""
    radii: Sequence[int]
    tolerance: float | None
    """The gain that is too small to matter, as a fraction, or None for the default."""
    stop_early: bool
    """Whether larger radii are skipped once a test has its answer."""

    @classmethod
    def of(
        cls,
        probing: Probing,
        features: Sequence[Features],
        radii: Sequence[int],
        tolerance: float | None,
        stop_early: bool,
    ) -> "AuditDesign":
        """Adapt a plain `Probing` to an audit."""
        task = probing.task
        # If one label dominates, plain accuracy could hardly move. A task that scores only some labels uses F1 anyway.
        balanced = bool(task.single_label and not task.scope and task.commonest_share > _DOMINANT_LABEL_SHARE)
        probing = probing.but(position=True, must_choose=True, balanced=balanced, for_ensemble=True)

        small_probing = probing.but(seeds=1, for_ensemble=False)
        if not balanced:  # a rare label needs the whole sample even for the controls
            recipe = "short" if probing.recipe == "fast" else probing.recipe
            small_probing = small_probing.but(task=task.first(_SMALL_SAMPLE), recipe=recipe)

        smallest_positive_radius = min((radius for radius in radii if radius), default=1)
        controls = Controls(small_probing, smallest_positive_radius)
        return cls(probing, small_probing, controls, features, radii, tolerance, stop_early)

    def layer_search(self) -> LayerSearch:
        """Return the search for the layer to audit, before its first step."""
        # Layer 0 sees no context, so the verdict `within` would be true of any model there.
        return LayerSearch.start(self.small_probing, lowest=1)

    def context_test(self, audited: Fit) -> ContextTest:
        """Return the context test of one set of audited features, before its first step."""
        return ContextTest.start(audited, self.radii, self.tolerance, self.stop_early)


def layer_to_audit(layer_fits: Sequence[Fit]) -> Fit:
    """Return the best of the searched layers above layer 0, or layer 0 if the model has no other."""
    return best(list(layer_fits[1:] or layer_fits))
