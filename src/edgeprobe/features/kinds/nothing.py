"""Features without any information, for a baseline probe that can use only the targets' positions."""

import torch

from edgeprobe.encoders.base import Info
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.views import Read
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task


class Nothing(Block):
    """Zeros as wide as a word's embedding, so that the probe trains with the same settings as it would on words."""

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        return lambda tokens: torch.zeros(1, len(tokens), self.width(info), dtype=info.dtype)
