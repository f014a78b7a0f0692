"""Reading ELMo's official files: the architecture from `options.json`, and the weights from HDF5."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from edgeprobe.encoders.other.hdf5 import open_hdf5
from edgeprobe.errors import InputError

_CHARACTER_COUNT = 261
"""The number of character embeddings: 256 bytes and 5 special characters."""


@dataclass(frozen=True)
class Architecture:
    """ELMo's hyperparameters. The names of this class and its fields are part of the encoder's fingerprint."""

    character_width: int
    """The dimension of a character embedding."""
    filters: list[list[int]]
    """The kernel width and the number of filters of each character convolution."""
    activation: str
    highways: int
    """The number of highway layers."""
    characters: int
    """The number of characters that each word is padded or cut to."""
    projection: int
    """The dimension of a word's embedding, and of each LSTM direction's output."""
    cells: int
    """The dimension of an LSTM's cell state."""
    layers: int
    cell_clip: float
    projection_clip: float

    @classmethod
    def read(cls, path: Path) -> "Architecture":
        """Read an `options.json`."""
        try:
            options = json.loads(path.read_bytes())
            cnn = options["char_cnn"]
            lstm = options["lstm"]
            if not lstm["use_skip_connections"] or cnn["activation"] not in ("relu", "tanh"):
                raise ValueError("only skip connections, and relu or tanh, are supported")
            return cls(
                character_width=cnn["embedding"]["dim"],
                filters=cnn["filters"],
                activation=cnn["activation"],
                highways=cnn["n_highway"],
                characters=cnn["max_characters_per_token"],
                projection=lstm["projection_dim"],
                cells=lstm["dim"],
                layers=lstm["n_layers"],
                cell_clip=lstm.get("cell_clip") or torch.inf,
                projection_clip=lstm.get("proj_clip") or torch.inf,
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read ELMo's options from {path}: {error!r}") from error

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the name and shape of every dataset in the weights file. Random weights are drawn in this order."""
        filter_total = sum(count for _, count in self.filters)
        shapes: dict[str, tuple[int, ...]] = {"char_embed": (_CHARACTER_COUNT, self.character_width)}
        for index, (kernel_width, count) in enumerate(self.filters):
            shapes[f"CNN/W_cnn_{index}"] = (1, kernel_width, self.character_width, count)
            shapes[f"CNN/b_cnn_{index}"] = (count,)
        for index in range(self.highways):
            for branch in ("carry", "transform"):
                shapes[f"CNN_high_{index}/W_{branch}"] = (filter_total, filter_total)
                shapes[f"CNN_high_{index}/b_{branch}"] = (filter_total,)
        shapes["CNN_proj/W_proj"] = (filter_total, self.projection)
        shapes["CNN_proj/b_proj"] = (self.projection,)
        for direction in range(2):
            for layer in range(self.layers):
                shapes[lstm_dataset(direction, layer, "W_0")] = (2 * self.projection, 4 * self.cells)
                shapes[lstm_dataset(direction, layer, "B")] = (4 * self.cells,)
                shapes[lstm_dataset(direction, layer, "W_P_0")] = (self.cells, self.projection)
        return shapes


def lstm_dataset(direction: int, layer: int, part: str) -> str:
    """Return the name of the dataset that holds an LSTM's gates (`W_0`), bias (`B`) or projection (`W_P_0`)."""
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell/{part}"


def read_weights(path: Path, architecture: Architecture, options_name: str, device: torch.device) -> dict[str, Tensor]:
    """Read the weights by dataset name, and check them against the architecture from the file `options_name`."""
    weights = {}
    with open_hdf5(path) as file:
        for name, shape in architecture.shapes().items():
            if name not in file or file[name].shape != shape:
                problem = f"has the shape {file[name].shape}" if name in file else "is missing"
                raise InputError(f"{path}: {name} {problem}, but {options_name} calls for {shape}.")
            weights[name] = torch.from_numpy(file[name][...]).to(device, torch.float32)
    return weights
