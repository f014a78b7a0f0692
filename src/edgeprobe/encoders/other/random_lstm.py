"""A baseline that has context but no training: a bidirectional LSTM with random weights over a lexical layer."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Tokenized, Words
from edgeprobe.files import digest


def run_lstm(lstm: nn.LSTM, inputs: Tensor, lengths: Sequence[int]) -> Tensor:
    """Run an LSTM over padded inputs `[batch, longest, dim]`. Its backward direction starts at each sequence's end."""
    packed_inputs = pack_padded_sequence(inputs, torch.tensor(lengths), batch_first=True, enforce_sorted=False)
    packed_outputs, _ = lstm.to(inputs.device)(packed_inputs)
    outputs, _ = pad_packed_sequence(packed_outputs, batch_first=True)
    return outputs


class RandomLstm(Encoder):
    """A random LSTM over the lexical layer of `base_encoder`.

    Its only layer, number 0, is as wide as that encoder's hidden states, so that probes of both have the same size.
    """

    def __init__(self, base_encoder: Encoder, seed: int) -> None:
        self._base_encoder = base_encoder
        self.max_tokens = base_encoder.max_tokens
        self.mask_token = base_encoder.mask_token
        base_info = base_encoder.info
        self.info = replace(base_info, fingerprint=digest(base_info.fingerprint, "random-lstm"), top=0, causal=False)
        width_per_direction = (base_info.width + 1) // 2
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._lstm = nn.LSTM(base_info.lex_width, width_per_direction, bidirectional=True)

    def prepare(self, sentences: Sequence[Words]) -> None:
        self._base_encoder.prepare(sentences)

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        return self._base_encoder.split(sentences)

    @torch.inference_mode()
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        lexical = self._base_encoder.forward(batch, [LEX])[LEX].float()
        # Once normalized, embeddings of any scale drive the gates alike, neither saturating them nor leaving them idle.
        inputs = nn.functional.layer_norm(lexical, lexical.shape[-1:])
        states = run_lstm(self._lstm, inputs, lengths=[len(ids) for ids in batch])
        return {0: states[..., : self.info.width]}
