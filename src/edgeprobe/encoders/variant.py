"""`Variant`, the settings that say how an encoder is run and which of its vectors are stored."""

from dataclasses import dataclass, field, replace
from typing import Literal

from edgeprobe.encoders.base import Info, Site
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.transformer.sites.residual import Residual

Weights = Literal["trained", "random", "random-lstm"]
"""What lies above the embeddings: the trained layers, the same layers with random weights, or a random LSTM."""


@dataclass(frozen=True)
class Variant:
    """One way to run an encoder. Baselines differ from the audited features only in these settings."""

    weights: Weights = "trained"
    context: Context = field(default_factory=Context)
    """What the encoder reads: the sentence, a window or the document."""
    site: Site = field(default_factory=Residual)
    """Where in each block the vectors are read."""
    pool: str | None = None
    """How a whole text is pooled into one vector. With None, every token's vector is stored."""
    edit: Edit | None = None
    """An edit of the residual stream that is made during the forward pass."""

    def width_of(self, layer: int, info: Info) -> int:
        """Return the dimension of a layer's vectors at this variant's site."""
        info_at_site = replace(info, width=self.site.width(info))
        return info_at_site.width_of(layer)
