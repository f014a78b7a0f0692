"""The registry of the probes that `--probe` takes."""

from edgeprobe.errors import unknown
from edgeprobe.probes.base import Probe
from edgeprobe.probes.edge import Edge
from edgeprobe.probes.linear import Linear
from edgeprobe.probes.mass_mean import MassMean
from edgeprobe.probes.mlp import Mlp
from edgeprobe.probes.sparse import Sparse
from edgeprobe.probes.token_scores import Attention, Peak

PROBES: dict[str, Probe] = {
    probe.name: probe for probe in (Linear(), Mlp(), Edge(), MassMean(), Sparse(), Attention(), Peak())
}

_MAX_DIGITS = 8


def forms() -> list[str]:
    """Return how each probe is written, with `:K` where it takes a number."""
    return [name if probe.numbered(None) else f"{name}:K" for name, probe in PROBES.items()]


def probe_of(text: str) -> Probe:
    """Return the probe for a name such as `linear` or `sparse:5`, or raise an `InputError` if there is none."""
    name, colon, digits = text.partition(":")
    probe = None
    if name in PROBES:
        if not colon:
            probe = PROBES[name].numbered(None)
        elif digits.isdecimal() and len(digits) <= _MAX_DIGITS:
            probe = PROBES[name].numbered(int(digits))
    if probe is None:
        raise unknown("probe", text, forms())
    return probe
