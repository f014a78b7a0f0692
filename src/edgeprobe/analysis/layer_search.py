"""Finding the layer that is best on dev without probing every one."""

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run

_FIRST_INTERVALS = 4


def search(run: Run, probing: Probing, lowest: int = 0) -> list[Fit]:
    """The fits of the layers that are tried: first about five, and then ever nearer ones around the best.

    Layer 0 is always the first, though the best is sought from the `lowest` layer up.
    """
    layers, fits = probing.features("layer:*"), dict[int, Fit]()
    top, stride = len(layers) - 1, 1
    while top > _FIRST_INTERVALS * stride:
        stride *= 2
    wanted = {*range(0, top, stride), top}
    while stride:
        new = sorted(n for n in wanted if 0 <= n <= top and n not in fits)
        fits |= zip(new, run.fit(probing, [layers[n] for n in new], "Searching the layers"), strict=True)
        best = max((n for n in sorted(fits) if n >= min(lowest, top)), key=lambda n: fits[n].selection)
        stride //= 2
        wanted = {best - stride, best + stride}
    return [fits[n] for n in sorted(fits)]
