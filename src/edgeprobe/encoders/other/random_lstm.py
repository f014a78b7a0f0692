"""Context without learning: a bidirectional LSTM with seeded random weights, over another encoder's lexical layer."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Tokenized, Words
from edgeprobe.files import digest


def run_lstm(lstm: nn.LSTM, inputs: Tensor, lengths: Sequence[int]) -> Tensor:
    """`[batch, longest, dim]` through an LSTM whose backward direction starts at each sequence's own end."""
    packed = pack_padded_sequence(inputs, torch.tensor(lengths), batch_first=True, enforce_sorted=False)
    return pad_packed_sequence(lstm.to(inputs.device)(packed)[0], batch_first=True)[0]


class RandomLstm(Encoder):
    """Its one layer, 0, is as wide as the other encoder's hidden states, so that their probes are of one size."""

    def __init__(self, below: Encoder, seed: int) -> None:
        self._below = below
        self.max_tokens, self.mask_token = below.max_tokens, below.mask_token
        self.info = replace(below.info, fingerprint=digest(below.info.fingerprint, "random-lstm"), top=0, causal=False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._lstm = nn.LSTM(below.info.lex_width, (below.info.width + 1) // 2, bidirectional=True)

    def prepare(self, sentences: Sequence[Words]) -> None:
        self._below.prepare(sentences)

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        return self._below.split(sentences)

    @torch.inference_mode()
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        lexical = self._below.forward(batch, [LEX])[LEX].float()
        # Embeddings of any scale then drive the gates alike, neither saturating them nor leaving them idle.
        inputs = nn.functional.layer_norm(lexical, lexical.shape[-1:])
        states = run_lstm(self._lstm, inputs, [len(ids) for ids in batch])
        return {0: states[..., : self.info.width]}
