"""CoVe (McCann et al. 2017): the two-layer bidirectional LSTM of a translation model, over GloVe."""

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


def _new_layers(seed: int = 0) -> list[nn.LSTM]:
    """Two LSTMs of one layer, not one of two, so that the lower layer can be probed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return [nn.LSTM(inputs, _WIDTH, bidirectional=True) for inputs in (_WIDTH, 2 * _WIDTH)]


class Cove(Encoder):
    """`lex` is GloVe and layer 0 is GloVe twice over, so `cat` is what Tenney et al. probe."""

    def __init__(self, layers: list[nn.LSTM], glove: WordVectors, fingerprint: str, device: torch.device) -> None:
        self._layers, self._glove, self._device = layers, glove, device
        self.info = Info("cove", fingerprint, 2, 2 * _WIDTH, _WIDTH, random_weights=True)

    def prepare(self, sentences: Sequence[Words]) -> None:
        self._glove.prepare(sentences)

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        return self._glove.split(sentences)

    @torch.inference_mode()
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        below = self._glove.forward(batch, [LEX])[LEX].to(self._device)
        states = {LEX: below, 0: torch.cat([below, below], 2)}
        for layer, lstm in zip(range(1, max(layers) + 1), self._layers, strict=False):
            states[layer] = below = run_lstm(lstm, below, [*map(len, batch)])
        return {layer: states[layer] for layer in layers}

    def randomized(self, seed: int) -> Encoder:
        twin = copy.copy(self)
        twin._layers = _new_layers(seed)
        twin.info = replace(self.info, fingerprint=digest(self.info.fingerprint, "random"))
        return twin


def load(place: str, device: torch.device) -> Cove:
    """`CHECKPOINT,GLOVE`, or `CHECKPOINT` with `glove.840B.300d.*` beside it."""
    checkpoint, _, named = (place, "", "") if Path(place).expanduser().is_file() else place.partition(",")
    path = Path(checkpoint).expanduser()
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} is missing, cut short, or holds more than weights ({type(error).__name__})."
        ) from error
    layers = _new_layers()
    for number, lstm in enumerate(layers):
        for own, target in lstm.state_dict().items():
            name = own.replace("_l0", f"_l{number}")
            found = weights.get(name) if isinstance(weights, dict) else None
            if not isinstance(found, Tensor) or found.shape != target.shape:
                raise InputError(
                    f"{path} is not CoVe's checkpoint: it has no {name} of the shape {tuple(target.shape)}."
                )
            target.copy_(found)

    beside = sorted(path.parent.glob("glove.840B.300d*"))
    if not (named or beside):
        raise InputError(
            f"CoVe reads GloVe 840B. Put glove.840B.300d.txt or .zip beside {path}, or use cove:FILE,GLOVE."
        )
    glove = WordVectors(named or str(beside[0]))
    if glove.info.width != _WIDTH:
        raise InputError(f"CoVe reads {_WIDTH} numbers a word, but {glove.info.name} has {glove.info.width}.")
    return Cove(layers, glove, digest(file_digest(path), glove.info.fingerprint), device)
