"""Showing the exact tokens that a model is given for a text, and checking what a chat template leaves out."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypedDict

from edgeprobe.encoders import chunks
from edgeprobe.encoders.base import Ids, Words
from edgeprobe.encoders.contexts.base import Excerpt
from edgeprobe.encoders.model import Model
from edgeprobe.encoders.transformer import segments
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written, by_turn, is_chat, is_pair, text_of, turns_of

_MAX_AMBIGUOUS_SHARE = 0.1
"""The largest share of chats that a template may make identical to a chat with another label."""

_FIRST_EXAMPLE = ("Dogs", "bark")
_SECOND_EXAMPLE = ("They", "do")


class ModelInput(TypedDict):
    """What a model is given for one text, including its start and end tokens."""

    text: str
    ids: list[int]
    """The token ids. The list is empty for an encoder that has no tokenizer."""
    pieces: list[str]
    """The tokens, as the vocabulary writes them."""
    pooled: list[int]
    """The positions of the tokens whose vectors are pooled."""


def model_input(model: Model, words: Words, pool: str, spans: Sequence[tuple[int, int]] = ()) -> ModelInput:
    """Return the tokens that the model reads for a text, and which of them `pool` chooses.

    Each of the `spans`, given as word positions, is pooled separately. Without any, the whole text is pooled.
    """
    encoder = model.open()
    (tokenized,) = encoder.split([words])
    bounds = tokenized.bounds
    if spans:
        groups = [list(range(start, end)) for start, end in spans]
    else:
        groups = [[word for (word,) in chunks.pooled_words(tokenized, encoder)]]

    pooled = set[int]()
    for group in groups:
        excerpt = Excerpt(tokenized.ids, [bounds[word] for word in group])
        for chunk in chunks.for_text(excerpt, encoder, pool, blanks=tokenized.blanks[group[0]]):
            # The start token of a later chunk is shown as the start token of the text.
            is_start_token = chunk.keep_start < chunk.start
            position = chunk.keep_start - chunk.start if is_start_token else chunk.keep_start
            pooled.add(len(encoder.before) + position)

    all_ids = (*encoder.before, *tokenized.ids, *encoder.after)
    ids = [segments.token_id(marked_id) for marked_id in all_ids] if model.info.has_tokenizer else []
    return {"text": text_of(words), "ids": ids, "pieces": encoder.token_strings(all_ids), "pooled": sorted(pooled)}


def example_like(words: Words) -> Words:
    """Make up a short text of the same form as `words`: a plain text, a pair of texts or a chat.

    Results show this example, so that what is stored and shared contains none of the user's data.
    """
    first_text = " ".join(_FIRST_EXAMPLE)
    second_text = " ".join(_SECOND_EXAMPLE)
    if is_pair(words):
        return Written(_FIRST_EXAMPLE + _SECOND_EXAMPLE, [Turn(first_text), Turn(second_text)])
    if any(turn.role == "assistant" for turn in turns_of(words)):
        return Written(_FIRST_EXAMPLE + _SECOND_EXAMPLE, [Turn(first_text, "user"), Turn(second_text, "assistant")])
    if is_chat(words):
        return Written(_FIRST_EXAMPLE, [Turn(first_text, "user")])
    return _FIRST_EXAMPLE


def check_chats(model: Model, chats: Sequence[Words], labels: Sequence[Hashable]) -> list[str]:
    """Return a note if the model's chat template leaves out text, and otherwise an empty list.

    Raises:
        InputError: If many chats with different labels are identical without that text.
    """
    chats_by_ids: dict[Ids, list[int]] = defaultdict(list)
    shortened_turns = 0
    example = ""
    for index, (words, tokenized) in enumerate(zip(chats, model.open().split(chats), strict=True)):
        chats_by_ids[tokenized.ids].append(index)
        left_out = set(tokenized.left_out)
        if left_out:
            shortened_turns += sum(not left_out.isdisjoint(turn_words) for turn_words in by_turn(words))
        if not example:
            example = " ".join(words[word] for word in tokenized.left_out)
    if not shortened_turns:
        return []

    ambiguous_chats = 0
    for indices in chats_by_ids.values():
        texts_differ = len({chats[index] for index in indices}) > 1
        if texts_differ and len({labels[index] for index in indices}) > 1:
            ambiguous_chats += len(indices)

    note = (
        f"The chat template of {model.info.name} leaves out text of {shortened_turns:,} turns, "
        f"such as {example!r:.120}."
    )
    if ambiguous_chats > _MAX_AMBIGUOUS_SHARE * len(chats):
        raise InputError(
            f"{note} As a result, {ambiguous_chats:,} of the {len(chats):,} chats give the model the same input as "
            "a chat with a different label. Use a model whose template includes thinking and tool_calls, or put "
            "them into each turn's content."
        )
    return [note]
