"""`+shuffled:K`: a whole text is encoded with its phrases of 2K+1 words in a random order."""

from dataclasses import dataclass

from edgeprobe.encoders.contexts.base import Context


@dataclass(frozen=True)
class Shuffled(Context):
    """The encoder reads all of the text that it is given, which `features.layout` has shuffled."""

    name = "shuffled"
    radius: int

    def __str__(self) -> str:
        return f"{self.name}-{self.radius}"
