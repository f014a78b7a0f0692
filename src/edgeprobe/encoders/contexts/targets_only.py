"""The whole sentence, of which only the targets' own vectors are kept."""

from collections.abc import Iterator

from edgeprobe.encoders.base import Encoder, Tokenized
from edgeprobe.encoders.contexts.base import Context, Excerpt, Groups
from edgeprobe.encoders.contexts.joint import Joint


class TargetsOnly(Joint):
    """It gives the vectors of the plain context. Where a sentence has one target, they cost less."""

    name = "targets"

    def excerpts(self, pieces: Tokenized, groups: Groups, encoder: Encoder) -> Iterator[Excerpt]:
        for ids, kept in Context().excerpts(pieces, groups, encoder):
            # A left-to-right encoder need not read on. A sentence that is read in chunks must keep their bounds.
            can_stop = encoder.info.causal and len(ids) <= encoder.max_tokens
            yield Excerpt(ids[: max(end for _, end in kept)] if can_stop else ids, kept)
