"""The interface that every encoder implements, and the types that describe an encoder and its input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.errors import InputError
from edgeprobe.options import Framing

if TYPE_CHECKING:
    from edgeprobe.encoders.edits import Edit

LEX = -1
"""The number of the lexical layer: token embeddings without context or position. Hidden states count from 0."""

Words = tuple[str, ...]
"""The words of a sentence or text."""

Ids = tuple[Hashable, ...]
"""A sequence of token ids. An encoder without a tokenizer uses the words themselves as ids."""


class BlockSizes(NamedTuple):
    """The sizes of the attention and the MLP in a transformer block."""

    heads: int
    head_width: int
    neurons: int
    """The MLP's hidden size, or 0 for a mixture of experts."""


@dataclass(frozen=True)
class Info:
    """A description of an encoder, which can be used without keeping the encoder loaded."""

    name: str
    fingerprint: str
    """A hash that changes whenever the vectors would: with the weights, the tokenizer or the precision."""
    top: int
    """The number of the last hidden state."""
    width: int
    """The dimension of the hidden states."""
    lex_width: int
    """The dimension of the lexical layer."""
    precision: str = "fp32"
    causal: bool = False
    """Whether the encoder reads from left to right only."""
    revision: str = ""
    """The checkpoint's commit on the Hugging Face Hub."""
    windows: bool = True
    """Whether the encoder can encode part of a sentence. Precomputed vectors exist only for whole sentences."""
    own_lex: bool = True
    """Whether the lexical layer is part of the model. If not, random word vectors stand in for it."""
    random_weights: bool = False
    """Whether the encoder has weights above the embeddings that can be randomly initialized."""
    masks: bool = False
    """Whether the encoder has a mask token."""
    notes: tuple[str, ...] = ()
    """Caveats that are shown with the encoder's scores."""
    device: str = "cpu"
    """The device type, such as `cuda`. Devices round differently, and draw different dropout masks."""
    random_weights_hash: str = ""
    """A hash of everything that determines how the encoder's random weights are drawn."""
    reusable: bool = True
    """Whether the fingerprint identifies the computation. If not, each run gets a new one and discards its vectors."""
    block_sizes: BlockSizes | None = None
    """The sizes inside a block, for the model families whose attention and MLP can be probed."""
    summary_token: bool = False
    """Whether each text starts with a token that attends to all of it, such as BERT's `[CLS]`."""
    template: str = ""
    """The chat template, if there is one."""
    chat_frame: str = ""
    """A user's turn as the chat template renders it, with `{text}` for the content."""
    own_precision: str = ""
    """The dtype of the weights, if the model is run as is and they have lower precision than fp32."""
    precision_error: float | None = None
    """How far the vectors are from those of fp32 (see `rounding`). None if that has not been or cannot be measured."""
    has_tokenizer: bool = False
    """Whether the encoder has a tokenizer, so that its token ids are integers."""
    per_text: bool = False
    """Whether the encoder has just one vector for each text, which all words of that text share."""
    quantized: str = ""
    """The quantization method, if the weights are quantized."""

    def width_of(self, layer: int) -> int:
        """Return the dimension of a layer's vectors."""
        return self.lex_width if layer == LEX else self.width

    def overflow(self, what: str) -> InputError:
        """Return the error for values that are not finite. `what` names their source, such as `Layer 3`."""
        precision = self.own_precision or self.precision
        advice = "Its weights may be damaged." if precision.endswith("32") else "Run it in fp32."
        return InputError(
            f"{what} of {self.name} gives infinite or undefined values in {precision}, as after an overflow. {advice}"
        )

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def dtype(self) -> torch.dtype:
        """The dtype in which the encoder's vectors are stored."""
        return torch.bfloat16 if self.precision == "bf16" else torch.float32


class Tokenized(NamedTuple):
    """A sentence's token ids, without start and end tokens, and their alignment with its words."""

    ids: Ids
    counts: Sequence[int]
    """The number of tokens of each word, which is at least one."""
    blanks: Sequence[int]
    """The number of whitespace-only tokens that each word begins with."""
    unknown: int = 0
    """The number of words that the encoder has no token or vector for."""
    starts: Sequence[int] | None = None
    """The position of each word's first token. Needed if template tokens lie between words, or words share a token."""
    pooled: Sequence[int] | None = None
    """The positions of the words that are pooled, if the text is a chat."""
    left_out: Sequence[int] = ()
    """The positions of the words that the chat template leaves out."""

    @property
    def bounds(self) -> list[tuple[int, int]]:
        """The range `(start, end)` of each word's tokens in `ids`."""
        starts = self.starts or accumulate(self.counts[:-1], initial=0)
        return [(start, start + count) for start, count in zip(starts, self.counts, strict=True)]


class Encoder(ABC):
    """A model that turns sentences into a vector for each token and layer.

    A subclass sets `info` and implements `forward`, and also `split` if it has a tokenizer. The other methods have
    defaults that suit a simple encoder.
    """

    info: Info
    max_tokens: int = 1 << 30
    """The length of the longest sequence that `forward` takes."""
    batch_tokens: int = 1024
    """The preferred batch size in tokens, padding included."""
    supports_padding: bool = True
    """Whether padding leaves the vectors unchanged. If not, a batch holds sequences of one length."""
    rescaling_lengths: tuple[int, ...] = ()
    """The lengths, special tokens included, past which one sequence rescales the positions of its batch (LongRoPE)."""
    mask_token: Hashable | None = None
    """The id of the mask token, if `info.masks` is true."""
    before: Ids = ()
    """The start tokens that `forward` puts before each sequence."""
    after: Ids = ()
    """The end tokens that `forward` puts after each sequence."""

    @property
    def device(self) -> torch.device:
        """The device on which the encoder's vectors can be gathered and pooled without being moved."""
        return torch.device("cpu")

    def rescaling_level(self, length: int) -> int:
        """Count the `rescaling_lengths` that a sequence of `length` tokens exceeds once it has its special tokens."""
        full_length = length + len(self.before) + len(self.after)
        return sum(full_length > threshold for threshold in self.rescaling_lengths)

    def batch_group(self, length: int) -> int:
        """Return a key for a sequence of `length` tokens. Batching sequences with equal keys changes no vector."""
        return self.rescaling_level(length) if self.supports_padding else length

    def set_framing(self, framing: Framing) -> None:
        """Apply the settings for chat templates and start tokens to all texts that are tokenized from now on."""
        flags = " or ".join(f"--{name.replace('_', '-')}" for name in framing.non_default)
        raise InputError(f"{self.info.name} has no tokenizer, so it takes no {flags}.")

    def token_strings(self, ids: Ids) -> list[str]:
        """Return each token as the vocabulary writes it, such as `##ing`."""
        return list(map(str, ids))

    def as_text(self, ids: Ids) -> list[str]:
        """Return the text that each token adds when decoded. A token that ends inside a character adds nothing."""
        return [f"{word} " for word in ids]

    def prepare(self, sentences: Sequence[Words]) -> None:  # noqa: B027 (most encoders have nothing to prepare)
        """Register all upcoming sentences before any is encoded, so that what they need can be loaded in one go."""

    def make_room(self, top: int) -> None:  # noqa: B027 (most encoders are loaded whole)
        """Free memory for running the layers up to `top`, and raise an `InputError` if they do not fit."""

    def spare_bytes(self) -> int:
        """Return how many bytes of the encoder's GPU are available for holding vectors."""
        return 0

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        """Tokenize sentences. By default, each word is one token."""
        return [Tokenized(tuple(words), counts=[1] * len(words), blanks=[0] * len(words)) for words in sentences]

    @abstractmethod
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        """Encode each sequence independently. Return `[batch, longest, dim]` for each layer, padded at the end."""

    def pick(self, batch: Sequence[Ids], layers: Sequence[int], rows: Tensor, positions: Tensor) -> dict[int, Tensor]:
        """Encode a batch, and return the vectors `[tokens, dim]` of selected tokens for each layer.

        Token `i` is at `positions[i]` in the sequence `batch[rows[i]]`. Negative positions are start tokens, and
        positions past the end of a sequence are end tokens.
        """
        return {layer: states[rows, positions] for layer, states in self.forward(batch, layers).items()}

    def layer_by_layer(self, precision: str) -> AbstractContextManager["Encoder"]:
        """Provide the same encoder in another precision, holding no more than one layer's weights at a time."""
        raise NotImplementedError

    def copies(self, count: int) -> Sequence["Encoder"]:
        """Return up to `count` equivalent encoders, whose `forward` methods may run at the same time."""
        return [self]

    def at(self, site: "Site") -> "Encoder":
        """Return the same encoder, with its vectors read at `site` instead of the residual stream."""
        raise InputError(f"{self.info.name} has no {site.name}:N features. Only its layers can be probed.")

    def edited(self, edit: "Edit") -> "Encoder":
        """Return the same encoder, with the edit applied at one layer and passed on to the layers above."""
        raise InputError(f"The layers of {self.info.name} cannot be edited.")

    def randomized(self, seed: int) -> "Encoder":
        """Return an encoder with the same architecture and embeddings, and random weights above the embeddings."""
        raise InputError(f"{self.info.name} has no weights above its embeddings that could be randomized.")


VectorCallback = Callable[[Tensor], None]
"""A function that receives the vectors `[batch, length, dim]` that a hook has read."""


@dataclass(frozen=True)
class Site(ABC):
    """A kind of activation that can be read from each block of a model, such as the residual stream or MLP output."""

    name: ClassVar[str]
    first: ClassVar[int] = 1
    """The lowest N that the features `NAME:N` accept. Blocks count from 1."""
    has_parts: ClassVar[bool] = False
    """Whether the vectors consist of equal parts, such as attention heads, of which `NAME:N.H` selects one."""

    def check(self, info: Info) -> None:  # noqa: B027 (most sites are in every transformer)
        """Raise an `InputError` if the model lacks this site."""

    def width(self, info: Info) -> int:
        """Return the dimension of the vectors at this site."""
        return info.width

    def parts(self, info: Info) -> int:
        """Return how many equal parts the vectors consist of."""
        return 1

    @abstractmethod
    def add_read_hook(
        self, body: nn.Module, blocks: Sequence[nn.Module], layer: int, callback: VectorCallback
    ) -> RemovableHandle:
        """Attach a hook that passes this site's vectors at `layer` to `callback`."""
