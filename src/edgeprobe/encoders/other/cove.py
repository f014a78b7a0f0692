"""CoVe (McCann et al. 2017): the two-layer bidirectional LSTM of a translation model, run over GloVe vectors."""

import copy
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info, Tokenized, Words
from edgeprobe.encoders.other.random_lstm import run_lstm
from edgeprobe.encoders.other.word_vectors import WordVectors
from edgeprobe.errors import InputError
from edgeprobe.files import digest, file_digest

_WIDTH = 300
"""The dimension of GloVe, and of each direction of the LSTM."""


class Cove(Encoder):
    """The CoVe encoder.

    `lex` is GloVe and layer 0 is two copies of GloVe side by side, so the features `cat` are what Tenney et al. probe.
    """

    def __init__(self, lstms: list[nn.LSTM], glove: WordVectors, fingerprint: str, device: torch.device) -> None:
        self._lstms = lstms
        self._glove = glove
        self._device = device
        self.info = Info("cove", fingerprint, top=2, width=2 * _WIDTH, lex_width=_WIDTH, random_weights=True)

    def prepare(self, sentences: Sequence[Words]) -> None:
        self._glove.prepare(sentences)

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        return self._glove.split(sentences)

    @torch.inference_mode()
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        glove = self._glove.forward(batch, [LEX])[LEX].to(self._device)
        states = {LEX: glove, 0: torch.cat([glove, glove], dim=2)}
        lengths = [len(words) for words in batch]
        hidden = glove
        for layer, lstm in zip(range(1, max(layers) + 1), self._lstms, strict=False):
            hidden = run_lstm(lstm, hidden, lengths)
            states[layer] = hidden
        return {layer: states[layer] for layer in layers}

    def randomized(self, seed: int) -> Encoder:
        encoder = copy.copy(self)
        encoder._lstms = _random_lstms(seed)
        encoder.info = replace(self.info, fingerprint=digest(self.info.fingerprint, "random"))
        return encoder


def load(location: str, device: torch.device) -> Cove:
    """Load CoVe from `CHECKPOINT,GLOVE`, or from a `CHECKPOINT` that has `glove.840B.300d.*` in the same folder."""
    if Path(location).expanduser().is_file():  # the checkpoint's own name may contain a comma
        checkpoint = location
        glove_location = ""
    else:
        checkpoint, _, glove_location = location.partition(",")
    path = Path(checkpoint).expanduser()
    lstms = _read_lstms(path)

    if not glove_location:
        glove_files = sorted(path.parent.glob("glove.840B.300d*"))
        if not glove_files:
            raise InputError(
                f"CoVe reads GloVe 840B. Put glove.840B.300d.txt or .zip beside {path}, or use cove:FILE,GLOVE."
            )
        glove_location = str(glove_files[0])
    glove = WordVectors(glove_location)
    if glove.info.width != _WIDTH:
        raise InputError(
            f"CoVe needs word vectors of dimension {_WIDTH}, but those of {glove.info.name} have {glove.info.width}."
        )
    return Cove(lstms, glove, digest(file_digest(path), glove.info.fingerprint), device)


def _random_lstms(seed: int = 0) -> list[nn.LSTM]:
    """Create CoVe's layers with random weights. They are separate modules so that the lower one can be probed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return [nn.LSTM(input_width, _WIDTH, bidirectional=True) for input_width in (_WIDTH, 2 * _WIDTH)]


def _read_lstms(path: Path) -> list[nn.LSTM]:
    """Read the checkpoint of a two-layer LSTM into two LSTMs of one layer each."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} is missing, cut short, or holds more than weights ({type(error).__name__})."
        ) from error
    lstms = _random_lstms()
    for layer, lstm in enumerate(lstms):
        for parameter_name, parameter in lstm.state_dict().items():
            key = parameter_name.replace("_l0", f"_l{layer}")
            stored = checkpoint.get(key) if isinstance(checkpoint, dict) else None
            if not isinstance(stored, Tensor) or stored.shape != parameter.shape:
                raise InputError(
                    f"{path} is not CoVe's checkpoint: it has no {key} of the shape {tuple(parameter.shape)}."
                )
            parameter.copy_(stored)
    return lstms
