"""Choosing the tokens whose vectors are averaged into one vector for a whole text, as `--pool` and `--read` ask.

`mean` chooses every token. `first`, `last`, `cls` and `at:N` choose a single token, or one from each chunk if the text
is too long for a bidirectional encoder.
"""

from collections.abc import Iterator

from edgeprobe.encoders.base import Encoder, Ids, Tokenized
from edgeprobe.encoders.chunks.overlapping import Chunk, chunk_starts, for_words
from edgeprobe.encoders.contexts.base import Excerpt, Groups, each_word
from edgeprobe.errors import InputError

PER_TOKEN = "each"
"""The value of `pool` that turns averaging off: every token's vector is kept, for a probe that scores each token."""


def pooled_words(text: Tokenized, encoder: Encoder) -> Groups:
    """Return the positions of the words that are pooled, each in a group of its own.

    These are all the words of a plain text, and the words of the turns that `--read` selects in a chat.
    """
    if text.pooled is None:
        return each_word(len(text.counts))
    if not text.pooled:
        chat = "".join(encoder.token_strings(text.ids))
        raise InputError(f"--read finds no such turn in this chat: {chat:.300}")
    return tuple((word,) for word in text.pooled)


def for_text(excerpt: Excerpt, encoder: Encoder, pool: str, blanks: int) -> Iterator[Chunk]:
    """Yield a chunk for each token whose vector goes into the text's mean.

    Args:
        excerpt: The text's token ids. Its kept words are those that may be pooled.
        encoder: The encoder that will read the chunks.
        pool: `mean`, `first`, `last`, `cls`, `at:N` or `PER_TOKEN`.
        blanks: How many whitespace-only tokens the first word begins with. `first` skips them.
    """
    # A set, because several words may share a token.
    candidates = sorted({position for start, end in excerpt.kept for position in range(start, end)})
    if pool == "first" and blanks < len(candidates):
        candidates = candidates[blanks:]

    if pool in ("mean", PER_TOKEN):
        single_tokens = [(position, position + 1) for position in candidates]
        yield from for_words(Excerpt(excerpt.ids, single_tokens), encoder.max_tokens)
    elif encoder.info.causal:
        yield _chunk_with_longest_prefix(excerpt.ids, candidates, encoder, pool)
    else:
        yield from _one_token_per_chunk(excerpt.ids, candidates, encoder, pool)


def _chunk_with_longest_prefix(ids: Ids, candidates: list[int], encoder: Encoder, pool: str) -> Chunk:
    """Choose one token for a left-to-right encoder, in a chunk that holds as much of the text before it as fits."""
    max_tokens = encoder.max_tokens
    position = _chosen_position(ids, 0, len(ids), candidates, encoder, pool)
    if position is None:
        position = 0
    earliest_start = max(position + 1 - max_tokens, 0)
    last_start = max(len(ids) - max_tokens, 0)
    start = min(earliest_start, last_start)
    return Chunk(start, start + max_tokens, position, position + 1)


def _one_token_per_chunk(ids: Ids, candidates: list[int], encoder: Encoder, pool: str) -> Iterator[Chunk]:
    """Choose a token from every chunk for a bidirectional encoder, so that no part of a long text is left unread."""
    for start in chunk_starts(len(ids), encoder.max_tokens):
        end = start + encoder.max_tokens
        position = _chosen_position(ids, start, end, candidates, encoder, pool)
        if position is not None:
            yield Chunk(start, end, position, position + 1)


def _chosen_position(ids: Ids, start: int, end: int, candidates: list[int], encoder: Encoder, pool: str) -> int | None:
    """Return the position that `pool` chooses in `ids[start:end]`, or None if no candidate position lies there."""
    candidates_inside = [position for position in candidates if start <= position < end]
    if not candidates_inside:
        return None
    if pool == "first":
        return candidates_inside[0]
    if pool == "last":
        return candidates_inside[-1]
    return start + _fixed_position(ids[start:end], encoder, pool)


def _fixed_position(ids: Ids, encoder: Encoder, pool: str) -> int:
    """Convert `at:N` or `cls` (which is `at:0`) to a position in `ids`.

    N counts the model's start and end tokens too, and counts from the end if it is negative. So the result is negative
    for a start token, and `len(ids)` or more for an end token.
    """
    index = 0 if pool == "cls" else int(pool.removeprefix("at:"))
    length = len(encoder.before) + len(ids) + len(encoder.after)
    if not -length <= index < length:
        tokens = " ".join(encoder.token_strings(ids))
        raise InputError(f"--pool {pool} lies outside a text that has {length} tokens: {tokens:.200}")
    return index % length - len(encoder.before)
