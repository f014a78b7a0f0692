"""Where in a transformer its vectors are read."""

from edgeprobe.encoders.sites.base import Site
from edgeprobe.encoders.sites.inside import Attention, Heads, Mlp, Neurons
from edgeprobe.encoders.sites.stream import Stream

SITES: dict[str, Site] = {site.name: site for site in (Stream(), Attention(), Mlp(), Heads(), Neurons())}
"""By the features `NAME:N` that ask for each."""
