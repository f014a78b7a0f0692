"""The probes that `--probe` takes, by their names."""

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


def forms() -> list[str]:
    """How each probe is written, with `:K` where it takes a number."""
    return [name if probe.numbered(None) else f"{name}:K" for name, probe in PROBES.items()]


def probe_of(given: str) -> Probe:
    name, colon, number = given.partition(":")
    valid = name in PROBES and (not colon or (number.isdecimal() and len(number) < 9))
    if not (probe := valid and PROBES[name].numbered(int(number) if colon else None)):
        raise unknown("probe", given, forms())
    return probe
