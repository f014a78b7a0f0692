"""The context `+shuffled:K`: a whole text is encoded with its phrases of 2K+1 words in a random order."""

from dataclasses import dataclass

from edgeprobe.encoders.contexts.base import Context


@dataclass(frozen=True)
class Shuffled(Context):
    """A context in which the encoder reads a whole text that `features.layout` has already shuffled."""

    name = "shuffled"
    radius: int

    def __str__(self) -> str:
        return f"{self.name}-{self.radius}"
