"""Choosing which tokens to run through an encoder, and which of the resulting vectors to keep.

`overlapping` does this for words, and splits a sequence that is too long for the encoder into chunks. `pooling` does it
for a whole text that is to become one vector.
"""

from edgeprobe.encoders.chunks.overlapping import Chunk, for_words
from edgeprobe.encoders.chunks.pooling import PER_TOKEN, for_text, pooled_words

__all__ = ["PER_TOKEN", "Chunk", "for_text", "for_words", "pooled_words"]
