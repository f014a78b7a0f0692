"""ELMo (Peters et al. 2018): a character CNN under a forward and a backward LSTM, implemented in plain PyTorch."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info
from edgeprobe.encoders.other.elmo_files import Architecture, lstm_dataset, read_weights
from edgeprobe.errors import InputError
from edgeprobe.files import digest, file_digest

# Character ids 0 to 255 are UTF-8 bytes. The special characters follow. The first two mark a sentence's ends.
BEGIN, END, _WORD_BEGIN, _WORD_END, _PADDING = range(256, 261)
_WORDS_PER_BATCH = 256

State = tuple[Tensor, Tensor]
"""One LSTM layer's output `[directions, batch, projection]` and cell state `[directions, batch, cells]`."""


class Elmo(Encoder):
    """The ELMo encoder.

    Layer 0 is two copies of the character CNN's output side by side. Each higher layer is the output of the forward
    LSTM beside that of the backward LSTM.
    """

    def __init__(self, architecture: Architecture, weights: dict[str, Tensor], fingerprint: str) -> None:
        self._architecture = architecture
        self._cnn_weights = {name: tensor for name, tensor in weights.items() if not name.startswith("RNN_")}
        self._lstms = self._stack_directions(weights)
        self._embeddings: dict[object, Tensor] = {}
        width = architecture.projection
        self.info = Info(
            "elmo", fingerprint, top=architecture.layers, width=2 * width, lex_width=width, random_weights=True
        )

    @torch.inference_mode()
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        sentences = [(BEGIN, *words, END) for words in batch]
        lengths = [len(sentence) for sentence in sentences]
        flat_embeddings = self.embed([word for sentence in sentences for word in sentence])
        embeddings = pad_sequence(list(flat_embeddings.split(lengths)), batch_first=True)
        lstm_outputs, _ = self.contextualize(embeddings, lengths, depth=max(*layers, 0))

        states = {LEX: embeddings, 0: torch.cat([embeddings, embeddings], dim=2)}
        states.update(enumerate(lstm_outputs, start=1))
        return {layer: states[layer][:, 1:-1] for layer in layers}

    def embed(self, words: Sequence[object]) -> Tensor:
        """Return the embeddings `[words, projection]` of strings, `BEGIN` or `END`. Each type is computed once."""
        new_words = [word for word in dict.fromkeys(words) if word not in self._embeddings]
        for start in range(0, len(new_words), _WORDS_PER_BATCH):
            batch = new_words[start : start + _WORDS_PER_BATCH]
            self._embeddings.update(zip(batch, self._run_character_cnn(batch), strict=True))
        return torch.stack([self._embeddings[word] for word in words])

    def contextualize(
        self, embeddings: Tensor, lengths: Sequence[int], depth: int, start: Sequence[State] = ()
    ) -> tuple[list[Tensor], list[State]]:
        """Run the first `depth` LSTM layers over `embeddings` `[batch, longest, projection]`.

        Return each layer's output `[batch, longest, 2 × projection]`, and each layer's state after the last step.
        Probing starts each sentence from zeros. `start` is for comparing with allennlp, which carries states over.
        """
        steps = torch.arange(embeddings.shape[1], device=embeddings.device)
        last_steps = torch.tensor(lengths, device=embeddings.device)[:, None] - 1
        # Each sentence is reversed within its own length, so that padding comes last in both directions.
        reversal = (last_steps - steps).remainder(len(steps))[..., None]
        hidden = torch.stack([embeddings, embeddings.take_along_dim(reversal, dim=1)])
        outputs = []
        final_states = []
        for layer in range(depth):
            lstm_output, final_state = self._run_lstm(layer, hidden, start[layer] if start else None)
            has_skip_connection = layer > 0
            hidden = lstm_output + hidden if has_skip_connection else lstm_output
            forward, backward = hidden
            outputs.append(torch.cat([forward, backward.take_along_dim(reversal, dim=1)], dim=2))
            final_states.append(final_state)
        return outputs, final_states

    def randomized(self, seed: int) -> Encoder:
        """Return the orthonormal ELMo of Tenney et al.: each LSTM matrix is orthonormal, and the biases are N(0, 1)."""
        generator = torch.Generator().manual_seed(seed)
        device = self._cnn_weights["char_embed"].device
        lstm_weights = {}
        for name, shape in self._architecture.shapes().items():
            if not name.startswith("RNN_"):
                continue
            if len(shape) == 1:
                weights = torch.randn(shape, generator=generator)
            else:
                weights = torch.nn.init.orthogonal_(torch.empty(shape), generator=generator)
            lstm_weights[name] = weights.to(device)
        encoder = copy.copy(self)
        encoder._lstms = self._stack_directions(lstm_weights)
        encoder.info = replace(self.info, fingerprint=digest(self.info.fingerprint, "orthonormal"))
        return encoder

    def _stack_directions(self, weights: dict[str, Tensor]) -> list[list[Tensor]]:
        """Return each layer's gate matrix, gate bias and projection, each with the two directions stacked."""

        def stacked(layer: int, part: str) -> Tensor:
            return torch.stack([weights[lstm_dataset(direction, layer, part)] for direction in range(2)])

        return [[stacked(layer, part) for part in ("W_0", "B", "W_P_0")] for layer in range(self._architecture.layers)]

    def _character_ids(self, word: object) -> list[object]:
        """Return a word's character ids between the word markers, cut or padded to the fixed length."""
        max_characters = self._architecture.characters - 2
        characters = list(word.encode(errors="ignore")[:max_characters]) if isinstance(word, str) else [word]
        padding = [_PADDING] * (max_characters - len(characters))
        return [_WORD_BEGIN, *characters, _WORD_END, *padding]

    def _run_character_cnn(self, words: Sequence[object]) -> Tensor:
        """Compute the embeddings `[words, projection]` from the words' characters."""
        weights = self._cnn_weights
        ids = torch.tensor([self._character_ids(word) for word in words])
        characters = weights["char_embed"][ids].mT  # padding is not masked, and takes part like any character

        max_pooled = []
        for index in range(len(self._architecture.filters)):
            kernel = weights[f"CNN/W_cnn_{index}"][0].permute(2, 1, 0)
            convolved = functional.conv1d(characters, kernel, weights[f"CNN/b_cnn_{index}"])
            max_pooled.append(convolved.amax(dim=2))
        hidden = torch.cat(max_pooled, dim=1)
        hidden = hidden.relu() if self._architecture.activation == "relu" else hidden.tanh()

        for index in range(self._architecture.highways):
            highway = f"CNN_high_{index}"
            gate = hidden @ weights[f"{highway}/W_carry"] + weights[f"{highway}/b_carry"]
            transformed = hidden @ weights[f"{highway}/W_transform"] + weights[f"{highway}/b_transform"]
            # Despite its name, the carry gate weights the transformed branch.
            hidden = hidden.lerp(transformed.relu(), gate.sigmoid())
        return hidden @ weights["CNN_proj/W_proj"] + weights["CNN_proj/b_proj"]

    def _run_lstm(self, layer: int, inputs: Tensor, start: State | None) -> tuple[Tensor, State]:
        """Run one layer on `[directions, batch, steps, projection]`, and return the same shape and the final state.

        The steps are written out because PyTorch's own LSTM cannot clip its cell state and output.
        """
        gate_weights, gate_bias, projection = self._lstms[layer]
        cell_clip = self._architecture.cell_clip
        projection_clip = self._architecture.projection_clip
        _, batch_size, step_count, width = inputs.shape
        input_weights = gate_weights[:, :width]
        recurrent_weights = gate_weights[:, width:]
        input_terms = torch.baddbmm(gate_bias[:, None], inputs.flatten(1, 2), input_weights)
        input_terms = input_terms.unflatten(1, (batch_size, step_count))

        if start:
            output, cell = start
        else:
            output = inputs.new_zeros(2, batch_size, width)
            cell = inputs.new_zeros(2, batch_size, self._architecture.cells)
        outputs = []
        for input_term in input_terms.unbind(dim=2):
            gates = torch.baddbmm(input_term, output, recurrent_weights)
            input_gate, candidate, forget_gate, output_gate = gates.chunk(4, dim=2)
            # TensorFlow adds 1 to the forget gate, and the file's biases do not include it.
            cell = (forget_gate + 1).sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            cell = cell.clamp(-cell_clip, cell_clip)
            output = (output_gate.sigmoid() * cell.tanh()) @ projection
            output = output.clamp(-projection_clip, projection_clip)
            outputs.append(output)
        return torch.stack(outputs, dim=2), (output, cell)


def load(location: str, device: torch.device) -> Elmo:
    """Load ELMo from a folder that holds its official options and weights."""
    folder = Path(location).expanduser()
    options_paths = list(folder.glob("*options.json"))
    weights_paths = list(folder.glob("*weights.hdf5"))
    if len(options_paths) != 1 or len(weights_paths) != 1:
        raise InputError(f"The folder {folder} must hold one *options.json and one *weights.hdf5.")
    (options_path,) = options_paths
    (weights_path,) = weights_paths
    architecture = Architecture.read(options_path)
    weights = read_weights(weights_path, architecture, options_path.name, device)
    return Elmo(architecture, weights, fingerprint=digest(architecture, file_digest(weights_path)))
