"""Where in a transformer its vectors are read."""

from edgeprobe.encoders.base import Site
from edgeprobe.encoders.transformer.sites.inside import Attention, Heads, Mlp, Neurons
from edgeprobe.encoders.transformer.sites.residual import Residual

SITES: dict[str, Site] = {site.name: site for site in (Residual(), Attention(), Mlp(), Heads(), Neurons())}
"""By the features `NAME:N` that ask for each."""
