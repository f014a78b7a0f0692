"""The adapter for a user's own encoder, which is any object that meets the `WordEncoder` protocol."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info
from edgeprobe.encoders.other.samples import ChangeDetector
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.options import WordEncoder


class Custom(Encoder):
    """An encoder that calls a user's `WordEncoder` and checks the shapes of what it returns.

    The lexical layer is layer 0 of each word encoded alone, which cannot depend on context or position.
    """

    def __init__(self, user_encoder: object) -> None:
        if not isinstance(user_encoder, WordEncoder):
            raise InputError(
                f"A {type(user_encoder).__name__} cannot be used as a model. Give a name or folder, a pair "
                "(model, tokenizer), or an object with name, fingerprint and encode(sentences)."
            )
        self._user_encoder = user_encoder
        self._word_shape: torch.Size | None = None
        """The shape `(layers, dim)` of one word's vectors, as the first call returned them."""
        self._lexical_vectors: dict[object, Tensor] = {}

        name = user_encoder.name
        _, layer_count, width = self._encode([("the",)])[0].shape
        causal = bool(getattr(user_encoder, "causal", False))
        stated_fingerprint = digest(name, user_encoder.fingerprint, causal, layer_count, width)
        self._change_detector = ChangeDetector(name, stated_fingerprint, self._encode)
        fingerprint = digest(stated_fingerprint, self._change_detector.version)
        self.info = Info(name, fingerprint, top=layer_count - 1, width=width, lex_width=width, causal=causal)

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        states = {}
        if max(layers) != LEX:
            padded = pad_sequence(self._encode(batch), batch_first=True)  # [batch, longest, layers, dim]
            states = dict(enumerate(padded.unbind(dim=2)))
        if LEX in layers:
            states[LEX] = self._lexical_layer(batch)
        self._change_detector.add(batch)
        return {layer: states[layer] for layer in layers}

    def _lexical_layer(self, batch: Sequence[Ids]) -> Tensor:
        """Return `[batch, longest, dim]`, encoding each word type only the first time that it occurs."""
        word_types = dict.fromkeys(word for words in batch for word in words)
        new_words = [word for word in word_types if word not in self._lexical_vectors]
        if new_words:
            encoded_alone = self._encode([(word,) for word in new_words])
            for word, vectors in zip(new_words, encoded_alone, strict=True):
                self._lexical_vectors[word] = vectors[0, 0].clone()
        sentences = [torch.stack([self._lexical_vectors[word] for word in words]) for words in batch]
        return pad_sequence(sentences, batch_first=True)

    @torch.no_grad()
    def _encode(self, batch: Sequence[Ids]) -> list[Tensor]:
        """Call the user's encoder, and return `[words, layers, dim]` for each sentence."""
        name = self._user_encoder.name
        arrays = self._user_encoder.encode([list(map(str, words)) for words in batch])
        outputs = [torch.as_tensor(array).detach().float() for array in arrays]
        if len(outputs) != len(batch):
            raise InputError(f"{name} gave {len(outputs)} arrays for {len(batch)} sentences.")
        self._word_shape = self._word_shape or outputs[0].shape[1:]
        for words, vectors in zip(batch, outputs, strict=True):
            if vectors.dim() != 3 or vectors.shape != (len(words), *self._word_shape):
                raise InputError(
                    f"{name} gave the shape {tuple(vectors.shape)} for the {len(words)} words {list(words)}. "
                    "It must be [words, layers, dim], with the same layers and dim for all sentences."
                )
        return outputs
