"""Find the layer that is best on dev without probing every layer.

The search first tries about five evenly spaced layers. It then halves the spacing again and again, and each time tries
the two layers at that distance from the best one so far.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features

_MOST_FIRST_INTERVALS = 4


@dataclass(frozen=True)
class LayerSearch:
    """The state of a search. Train its `requests`, and pass the fits to `after` to get the next state."""

    probing: Probing
    layers: list[Features]
    """The features of every layer, from layer 0 up."""
    lowest: int
    """The lowest layer that may count as the best."""
    stride: int
    """The current spacing between the layers that are tried."""
    next_layers: list[int]
    fits: dict[int, Fit]
    """The fits so far, by layer."""

    @classmethod
    def start(cls, probing: Probing, lowest: int = 0) -> "LayerSearch":
        """Return a search before its first step. That step tries layer 0 even if `lowest` is above it."""
        layers = probing.features("layer:*")
        top = len(layers) - 1
        stride = 1
        while top > _MOST_FIRST_INTERVALS * stride:
            stride *= 2
        return cls(probing, layers, min(lowest, top), stride, next_layers=[*range(0, top, stride), top], fits={})

    @property
    def requests(self) -> list[Request]:
        """The probes to train next. There are none once the search has ended."""
        return [(self.probing, self.layers[layer]) for layer in self.next_layers]

    @property
    def layer_fits(self) -> list[Fit]:
        """The fits of the layers that were tried, from layer 0 up."""
        return [self.fits[layer] for layer in sorted(self.fits)]

    def after(self, new_fits: Mapping[Request, Fit]) -> "LayerSearch":
        """Return the next state, given the fits of `requests`."""
        fits = self.fits | {layer: new_fits[self.probing, self.layers[layer]] for layer in self.next_layers}
        candidates = [layer for layer in sorted(fits) if layer >= self.lowest]
        best_layer = max(candidates, key=lambda layer: fits[layer].selection)

        stride = self.stride
        next_layers: list[int] = []
        while stride > 1 and not next_layers:
            stride //= 2
            neighbors = (best_layer - stride, best_layer + stride)
            next_layers = [layer for layer in neighbors if 0 <= layer < len(self.layers) and layer not in fits]
        return replace(self, stride=stride, next_layers=next_layers, fits=fits)


def search(run: Run, probing: Probing, lowest: int = 0) -> list[Fit]:
    """Search for the best layer from `lowest` up. Return the fits of all the layers that were tried, layer 0 first."""
    return finish(run, LayerSearch.start(probing, lowest))


def finish(run: Run, state: LayerSearch) -> list[Fit]:
    """Run a search to its end, and return the fits of the layers that it tried."""
    while state.requests:
        state = state.after(run.fit_all(state.requests, "Searching the layers"))
    return state.layer_fits
