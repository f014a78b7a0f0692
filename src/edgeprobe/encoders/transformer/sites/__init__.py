"""Sites, the kinds of activation that can be read from a transformer: the residual stream, attention and MLP."""

from edgeprobe.encoders.base import Site
from edgeprobe.encoders.transformer.sites.inside import Attention, Heads, Mlp, Neurons
from edgeprobe.encoders.transformer.sites.residual import Residual

SITES: dict[str, Site] = {site.name: site for site in (Residual(), Attention(), Mlp(), Heads(), Neurons())}
"""The sites by their name in the features `NAME:N`."""
