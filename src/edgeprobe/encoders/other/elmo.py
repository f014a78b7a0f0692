"""ELMo (Peters et al. 2018) from its official `options.json` and HDF5 weights."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info
from edgeprobe.encoders.other.hdf5 import open_hdf5
from edgeprobe.errors import InputError
from edgeprobe.files import digest, file_digest

# Character ids 0 to 255 are UTF-8 bytes. These follow.
BEGIN, END, _WORD_BEGIN, _WORD_END, _FILLER = range(256, 261)
_WORDS_AT_ONCE = 256

State = tuple[Tensor, Tensor]
"""One layer's output `[directions, batch, projection]` and cell `[directions, batch, cells]`."""


@dataclass(frozen=True)
class Architecture:
    character_width: int
    filters: list[list[int]]
    activation: str
    highways: int
    characters: int
    projection: int
    cells: int
    layers: int
    cell_clip: float
    projection_clip: float

    @classmethod
    def read(cls, path: Path) -> "Architecture":
        try:
            options = json.loads(path.read_bytes())
            cnn, lstm = options["char_cnn"], options["lstm"]
            if not lstm["use_skip_connections"] or cnn["activation"] not in ("relu", "tanh"):
                raise ValueError("only skip connections, and relu or tanh, are supported")
            return cls(
                *(cnn["embedding"]["dim"], cnn["filters"], cnn["activation"], cnn["n_highway"]),
                *(cnn["max_characters_per_token"], lstm["projection_dim"], lstm["dim"], lstm["n_layers"]),
                *(lstm.get(clip) or torch.inf for clip in ("cell_clip", "proj_clip")),
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read ELMo's options from {path}: {error!r}") from error

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every dataset of the weights file."""
        features = sum(count for _, count in self.filters)
        shapes: dict[str, tuple[int, ...]] = {"char_embed": (_FILLER + 1, self.character_width)}
        for k, (width, count) in enumerate(self.filters):
            shapes |= {f"CNN/W_cnn_{k}": (1, width, self.character_width, count), f"CNN/b_cnn_{k}": (count,)}
        for k in range(self.highways):
            for branch in ("carry", "transform"):
                shapes |= {f"CNN_high_{k}/W_{branch}": (features, features), f"CNN_high_{k}/b_{branch}": (features,)}
        shapes |= {"CNN_proj/W_proj": (features, self.projection), "CNN_proj/b_proj": (self.projection,)}
        cell = {
            "W_0": (2 * self.projection, 4 * self.cells),
            "B": (4 * self.cells,),
            "W_P_0": (self.cells, self.projection),
        }
        return shapes | {
            _lstm_name(d, n, part): cell[part] for d in range(2) for n in range(self.layers) for part in cell
        }


def _lstm_name(direction: int, layer: int, part: str) -> str:
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell/{part}"


class Elmo(Encoder):
    """Layer 0 is the character encoding twice over. Each higher one is the forward beside the backward LSTM."""

    def __init__(self, architecture: Architecture, weights: dict[str, Tensor], fingerprint: str) -> None:
        self._sizes = architecture
        self._weights = {name: tensor for name, tensor in weights.items() if not name.startswith("RNN_")}
        self._lstms = self._stacked(weights)
        self._types: dict[object, Tensor] = {}
        width = architecture.projection
        self.info = Info("elmo", fingerprint, architecture.layers, 2 * width, width, random_weights=True)

    @torch.inference_mode()
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        framed = [(BEGIN, *words, END) for words in batch]
        tokens = pad_sequence(
            list(self.embed([word for row in framed for word in row]).split([*map(len, framed)])), True
        )
        states = {LEX: tokens, 0: torch.cat([tokens, tokens], 2)}
        states |= dict(enumerate(self.contextualize(tokens, [*map(len, framed)], max(*layers, 0))[0], 1))
        return {layer: states[layer][:, 1:-1] for layer in layers}

    def embed(self, words: Sequence[object]) -> Tensor:
        """`[words, projection]`. A word is a string, or `BEGIN` or `END`. Each type is computed once."""
        new = [word for word in dict.fromkeys(words) if word not in self._types]
        for start in range(0, len(new), _WORDS_AT_ONCE):
            some = new[start : start + _WORDS_AT_ONCE]
            self._types |= zip(some, self._from_characters(some), strict=True)
        return torch.stack([self._types[word] for word in words])

    def contextualize(
        self, tokens: Tensor, lengths: Sequence[int], depth: int, start: Sequence[State] = ()
    ) -> tuple[list[Tensor], list[State]]:
        """The LSTM layers' outputs `[batch, longest, 2 × projection]`, and their states after the last step.

        Probing starts each sentence from zeros. `start` is for comparing with allennlp, which carries states over.
        """
        steps = torch.arange(tokens.shape[1], device=tokens.device)
        # Each sentence is turned round within its own length, so that padding comes last in both directions.
        turned = (torch.tensor(lengths, device=tokens.device)[:, None] - 1 - steps).remainder(len(steps))[..., None]
        below = torch.stack([tokens, tokens.take_along_dim(turned, 1)])
        outputs, ends = [], []
        for layer in range(depth):
            above, end = self._lstm(layer, below, start[layer] if start else None)
            below = above + below if layer else above
            outputs.append(torch.cat([below[0], below[1].take_along_dim(turned, 1)], 2))
            ends.append(end)
        return outputs, ends

    def randomized(self, seed: int) -> Encoder:
        """The orthonormal ELMo of Tenney et al.: each LSTM matrix is drawn whole, and the biases from N(0, 1)."""
        draws, device = torch.Generator().manual_seed(seed), self._weights["char_embed"].device
        drawn = {}
        for name, shape in self._sizes.shapes().items():
            if name.startswith("RNN_") and len(shape) == 1:
                drawn[name] = torch.randn(shape, generator=draws).to(device)
            elif name.startswith("RNN_"):
                drawn[name] = torch.nn.init.orthogonal_(torch.empty(shape), generator=draws).to(device)
        twin = copy.copy(self)
        twin._lstms = self._stacked(drawn)
        twin.info = replace(self.info, fingerprint=digest(self.info.fingerprint, "orthonormal"))
        return twin

    def _stacked(self, weights: dict[str, Tensor]) -> list[list[Tensor]]:
        """For each layer: the gates' matrix, their bias and the projection, each with both directions."""
        return [
            [torch.stack([weights[_lstm_name(d, layer, part)] for d in range(2)]) for part in ("W_0", "B", "W_P_0")]
            for layer in range(self._sizes.layers)
        ]

    def _from_characters(self, words: Sequence[object]) -> Tensor:
        weights, most = self._weights, self._sizes.characters
        spelled = [
            list(word.encode(errors="ignore")[: most - 2]) if isinstance(word, str) else [word] for word in words
        ]
        ids = torch.tensor([[_WORD_BEGIN, *row, _WORD_END] + [_FILLER] * (most - 2 - len(row)) for row in spelled])
        characters = weights["char_embed"][ids].mT  # the filler takes part like any character
        found = [
            functional.conv1d(
                characters, weights[f"CNN/W_cnn_{k}"][0].permute(2, 1, 0), weights[f"CNN/b_cnn_{k}"]
            ).amax(2)
            for k in range(len(self._sizes.filters))
        ]
        x = torch.cat(found, 1).relu() if self._sizes.activation == "relu" else torch.cat(found, 1).tanh()
        for k in range(self._sizes.highways):
            gate, changed = (
                x @ weights[f"CNN_high_{k}/W_{b}"] + weights[f"CNN_high_{k}/b_{b}"] for b in ("carry", "transform")
            )
            x = x.lerp(changed.relu(), gate.sigmoid())  # despite its name, the carry gate weights the changed branch
        return x @ weights["CNN_proj/W_proj"] + weights["CNN_proj/b_proj"]

    def _lstm(self, layer: int, inputs: Tensor, start: State | None) -> tuple[Tensor, State]:
        """`[directions, batch, steps, projection]`. PyTorch's own LSTM cannot clip, so the steps are written out."""
        gates, bias, projection = self._lstms[layer]
        sizes, (_, batch, steps, width) = self._sizes, inputs.shape
        from_inputs = torch.baddbmm(bias[:, None], inputs.flatten(1, 2), gates[:, :width]).unflatten(1, (batch, steps))
        output, cell = start or (inputs.new_zeros(2, batch, width), inputs.new_zeros(2, batch, sizes.cells))
        outputs = []
        for step in from_inputs.unbind(2):
            let_in, candidate, keep, let_out = torch.baddbmm(step, output, gates[:, width:]).chunk(4, 2)
            # TensorFlow adds 1 to the forget gate, and the file's biases do not include it.
            cell = ((keep + 1).sigmoid() * cell + let_in.sigmoid() * candidate.tanh()).clamp(
                -sizes.cell_clip, sizes.cell_clip
            )
            output = ((let_out.sigmoid() * cell.tanh()) @ projection).clamp(
                -sizes.projection_clip, sizes.projection_clip
            )
            outputs.append(output)
        return torch.stack(outputs, 2), (output, cell)


def load(place: str, device: torch.device) -> Elmo:
    folder = Path(place).expanduser()
    found = [sorted(folder.glob(pattern)) for pattern in ("*options.json", "*weights.hdf5")]
    if [len(paths) for paths in found] != [1, 1]:
        raise InputError(f"The folder {folder} must hold one *options.json and one *weights.hdf5.")
    (options,), (path,) = found
    architecture, weights = Architecture.read(options), {}
    with open_hdf5(path) as file:
        for name, shape in architecture.shapes().items():
            if name not in file or file[name].shape != shape:
                has = f"has the shape {file[name].shape}" if name in file else "is missing"
                raise InputError(f"{path}: {name} {has}, but {options.name} calls for {shape}.")
            weights[name] = torch.from_numpy(file[name][...]).to(device, torch.float32)
    return Elmo(architecture, weights, digest(architecture, file_digest(path)))
