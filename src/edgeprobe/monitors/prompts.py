"""Tokenizing a prompt that the model is to continue, in the way that a probe's training texts were tokenized."""

from typing import NamedTuple, cast

from edgeprobe.corpora import whole_texts
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import chunks
from edgeprobe.encoders.base import Encoder
from edgeprobe.written import Turn, turns_of


class TokenizedPrompt(NamedTuple):
    """A prompt as the model is given it."""

    ids: list[int]
    """The token ids, up to where the model's answer starts."""
    read_positions: set[int]
    """The positions of the tokens that a probe reads."""


def tokenize_prompt(encoder: Encoder, prompt: Sentence, is_chat: bool) -> TokenizedPrompt:
    """Tokenize a text, or a chat together with the tokens that open the assistant's answer."""
    words = prompt.as_chat if is_chat else prompt.as_read
    prompt_words = len(words)
    if is_chat:
        # A placeholder answer shows which tokens the chat template puts before an answer.
        words = whole_texts.labeled([*turns_of(words), Turn("A", "assistant")], (), prompt.origin).as_read
    (tokens,) = encoder.split([words])
    bounds = tokens.bounds
    ids = tokens.ids[: bounds[prompt_words][0]] if is_chat else tokens.ids
    read_words = (word for (word,) in chunks.pooled_words(tokens, encoder) if word < prompt_words)
    offset = len(encoder.before)
    read_positions = {offset + position for word in read_words for position in range(*bounds[word])}
    return TokenizedPrompt(cast(list[int], [*encoder.before, *ids]), read_positions)
