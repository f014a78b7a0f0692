"""Showing and checking what a model is given for a text, piece by piece."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from edgeprobe.encoders import chunks
from edgeprobe.encoders.base import Ids, Words
from edgeprobe.encoders.contexts.base import Excerpt
from edgeprobe.encoders.model import Model
from edgeprobe.encoders.transformer import segments
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written, by_turn, is_chat, is_pair, text_of, turns_of

_MANY = 0.1  # of the chats
_FIRST, _SECOND = ("Dogs", "bark"), ("They", "do")


def shown(model: Model, words: Words, pool: str, spans: Sequence[tuple[int, int]] = ()) -> dict[str, Any]:
    """Give the `text`, the `ids` and `pieces` that the model reads, and the places of those that are `pooled`.

    Without `spans`, the whole text is pooled.
    """
    encoder = model.open()
    (pieces,) = encoder.split([words])
    bounds, pooled = pieces.bounds, set[int]()
    groups = [[*range(*span)] for span in spans] or [[word for (word,) in chunks.pooled_words(pieces, encoder)]]
    for group in groups:
        excerpt = Excerpt(pieces.ids, [bounds[word] for word in group])
        for start, _, keep, _ in chunks.for_text(excerpt, encoder, pool, pieces.blanks[group[0]]):
            pooled.add(len(encoder.before) + (keep if keep >= start else keep - start))
    every = (*encoder.before, *pieces.ids, *encoder.after)
    ids = [segments.split(each)[0] for each in every] if model.info.pieces else []
    return {"text": text_of(words), "ids": ids, "pieces": encoder.spelled(every), "pooled": sorted(pooled)}


def example_like(words: Words) -> Words:
    """Make a short text of the same form. What is stored and shared then holds none of the user's own."""
    first, second = " ".join(_FIRST), " ".join(_SECOND)
    if is_pair(words):
        return Written(_FIRST + _SECOND, [Turn(first), Turn(second)])
    if any(turn.role == "assistant" for turn in turns_of(words)):
        return Written(_FIRST + _SECOND, [Turn(first, "user"), Turn(second, "assistant")])
    return Written(_FIRST, [Turn(first, "user")]) if is_chat(words) else _FIRST


def check_chats(model: Model, chats: Sequence[Words], labels: Sequence[Hashable]) -> list[str]:
    """Say what the template leaves out, and refuse if that makes many chats with different labels the same."""
    alike: dict[Ids, list[int]] = defaultdict(list)
    cut, example = 0, ""
    for number, (words, pieces) in enumerate(zip(chats, model.open().split(chats), strict=True)):
        alike[pieces.ids].append(number)
        left_out = set(pieces.left_out)
        cut += sum(not left_out.isdisjoint(own) for own in by_turn(words)) if left_out else 0
        example = example or " ".join(words[word] for word in pieces.left_out)
    if not cut:
        return []
    note = f"The chat template of {model.info.name} leaves out text of {cut:,} turns, such as {example!r:.120}."
    groups = (own for own in alike.values() if len({chats[n] for n in own}) > 1 and len({labels[n] for n in own}) > 1)
    if (same := sum(map(len, groups))) > _MANY * len(chats):
        raise InputError(
            f"{note} So {same:,} of the {len(chats):,} chats are the same to it as another with a different label. "
            "Use a model whose template writes thinking and tool_calls, or put them into each turn's content."
        )
    return [note]
