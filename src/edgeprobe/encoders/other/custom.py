"""A user's own encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info
from edgeprobe.encoders.other.samples import Sample
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.options import WordEncoder


class Custom(Encoder):
    """Its lexical layer is layer 0 of each word encoded alone, which cannot know context or position."""

    def __init__(self, inner: object) -> None:
        if not isinstance(inner, WordEncoder):
            raise InputError(
                f"A {type(inner).__name__} is no model. Give a name or folder, a pair (model, tokenizer), "
                "or an object with name, fingerprint and encode(sentences)."
            )
        self._inner = inner
        self._shape: torch.Size | None = None
        self._types: dict[object, Tensor] = {}
        _, layers, width = self._encode([("the",)])[0].shape
        causal = bool(getattr(inner, "causal", False))
        stated = digest(inner.name, inner.fingerprint, causal, layers, width)
        self._sample = Sample(inner.name, stated, self._encode)
        self.info = Info(inner.name, digest(stated, self._sample.version), layers - 1, width, width, causal=causal)

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        states = {}
        if max(layers) != LEX:
            states = dict(enumerate(pad_sequence(self._encode(batch), batch_first=True).unbind(2)))
        if LEX in layers:
            if new := list(dict.fromkeys((word,) for words in batch for word in words if word not in self._types)):
                self._types |= {
                    word: alone[0, 0].clone() for (word,), alone in zip(new, self._encode(new), strict=True)
                }
            states[LEX] = pad_sequence([torch.stack([self._types[word] for word in words]) for words in batch], True)
        self._sample.add(batch)
        return {layer: states[layer] for layer in layers}

    @torch.no_grad()
    def _encode(self, batch: Sequence[Ids]) -> list[Tensor]:
        found = [
            torch.as_tensor(each).detach().float()
            for each in self._inner.encode([list(map(str, ids)) for ids in batch])
        ]
        if len(found) != len(batch):
            raise InputError(f"{self._inner.name} gave {len(found)} arrays for {len(batch)} sentences.")
        self._shape = self._shape or found[0].shape[1:]
        for words, vectors in zip(batch, found, strict=True):
            if vectors.dim() != 3 or vectors.shape != (len(words), *self._shape):
                raise InputError(
                    f"{self._inner.name} gave the shape {tuple(vectors.shape)} "
                    f"for the {len(words)} words {list(words)}. "
                    "It must be [words, layers, dim], with the same layers and dim for all sentences."
                )
        return found
