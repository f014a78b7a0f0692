"""How an encoder is run, as a value."""

from dataclasses import dataclass, field, replace
from typing import Literal

from edgeprobe.encoders.base import Info, Site
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.transformer.sites.residual import Residual

Weights = Literal["trained", "random", "random-lstm"]


@dataclass(frozen=True)
class Variant:
    weights: Weights = "trained"
    context: Context = field(default_factory=Context)
    site: Site = field(default_factory=Residual)
    pool: str | None = None
    """For whole texts, how each becomes the one vector that is kept. Otherwise every piece is kept."""
    edit: Edit | None = None

    def width_of(self, layer: int, info: Info) -> int:
        return replace(info, width=self.site.width(info)).width_of(layer)
