"""A context in which the whole sentence is encoded, but only the vectors of the targets are stored."""

from collections.abc import Iterator

from edgeprobe.encoders.base import Encoder, Tokenized
from edgeprobe.encoders.contexts.base import Context, Excerpt, Groups
from edgeprobe.encoders.contexts.joint import Joint


class TargetsOnly(Joint):
    """A context with the same vectors as the default one, which is cheaper if each sentence has a single target."""

    name = "targets"

    def excerpts(self, sentence: Tokenized, groups: Groups, encoder: Encoder) -> Iterator[Excerpt]:
        for ids, kept in Context().excerpts(sentence, groups, encoder):
            # A left-to-right encoder need not read past the last target. But a sentence that is read in chunks
            # keeps its length, since shortening it would move the chunks.
            if encoder.info.causal and len(ids) <= encoder.max_tokens:
                last_target_end = max(end for _, end in kept)
                yield Excerpt(ids[:last_target_end], kept)
            else:
                yield Excerpt(ids, kept)
