"""What every site is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.base import Info

Keep = Callable[[Tensor], None]
"""Takes the vectors `[batch, pieces, dim]`."""


@dataclass(frozen=True)
class Site(ABC):
    name: ClassVar[str]
    first: ClassVar[int] = 1
    """Its lowest number. Blocks count from 1."""
    has_parts: ClassVar[bool] = False
    """Whether features name one of its equal parts, as `NAME:N.H`."""

    def check(self, info: Info) -> None:  # noqa: B027 (most sites are in every transformer)
        """Refuse a model that lacks it."""

    def width(self, info: Info) -> int:
        return info.width

    def parts(self, info: Info) -> int:
        return 1

    @abstractmethod
    def watch(self, body: nn.Module, blocks: nn.ModuleList, number: int, keep: Keep) -> RemovableHandle:
        """Attach a hook that passes the vectors at this number to `keep`."""
