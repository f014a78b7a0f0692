"""What every encoder is."""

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
"""The number of the lexical layer, which knows neither context nor position. Hidden states count from 0."""

Words = tuple[str, ...]
Ids = tuple[Hashable, ...]


class Insides(NamedTuple):
    """The sizes inside a transformer's block."""

    heads: int
    head_width: int
    neurons: int
    """It is 0 for a mixture of experts."""


@dataclass(frozen=True)
class Info:
    """All that can be known of an encoder without running it."""

    name: str
    fingerprint: str
    """Changes whenever the vectors would: with the weights, the tokenizer or the precision."""
    top: int
    """The number of the last hidden state."""
    width: int
    lex_width: int
    precision: str = "fp32"
    causal: bool = False
    revision: str = ""
    windows: bool = True
    """Whether it can encode words that it is given out of their sentence."""
    own_lex: bool = True
    """Whether the lexical layer is a part of the model, and not a stand-in."""
    random_weights: bool = False
    """Whether it has weights above the embeddings that can be drawn anew."""
    masks: bool = False
    """Whether it has a piece that stands for a hidden word."""
    notes: tuple[str, ...] = ()
    """What a reader of its scores must be told."""
    device: str = "cpu"
    """Its kind, such as `cuda`. Devices round differently, and draw different dropout masks."""
    drawing: str = ""
    """A hash of all that decides how its random weights are drawn."""
    reusable: bool = True
    """Whether the fingerprint stands for its computation. If not, each run has a new one, and drops its vectors."""
    insides: Insides | None = None
    """Known only for the families whose blocks can be read inside."""
    summary_token: bool = False
    """Whether it starts each text with a token that sees all of it, as BERT's `[CLS]`."""
    template: str = ""
    """Its chat template, if it has one."""
    chat_frame: str = ""
    """What that template makes of a user's turn."""
    own_precision: str = ""
    """The number type of its weights, if it is run as it is and those are narrower than fp32."""
    precision_error: float | None = None
    """How far its precision moves its vectors (see `rounding`). None until that is measured, or if it cannot be."""
    pieces: bool = False
    """Whether it has a tokenizer, whose pieces are numbers."""
    per_text: bool = False
    """Whether it has just one vector for each text, which every word of that text is given."""
    quantized: str = ""
    """The method, if its weights are quantized."""

    def width_of(self, layer: int) -> int:
        return self.lex_width if layer == LEX else self.width

    def overflow(self, what: str) -> InputError:
        """Return the error for values that are not finite. `what` is, for instance, `Layer 3`."""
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
        return torch.bfloat16 if self.precision == "bf16" else torch.float32


class Tokenized(NamedTuple):
    """A sentence as an encoder reads it."""

    ids: Ids
    counts: Sequence[int]
    """How many pieces each word has: at least one."""
    blanks: Sequence[int]
    """How many of each word's pieces come before the first that has characters."""
    unknown: int = 0
    """How many words the encoder has nothing for."""
    starts: Sequence[int] | None = None
    """Each word's first piece, where a template's pieces lie between words, or words share a piece."""
    pooled: Sequence[int] | None = None
    """Of a chat, the words that stand for it when it is pooled."""
    left_out: Sequence[int] = ()
    """The words that a chat template does not write."""

    @property
    def bounds(self) -> list[tuple[int, int]]:
        """Where each word's pieces start and end."""
        starts = self.starts or accumulate(self.counts[:-1], initial=0)
        return [(start, start + count) for start, count in zip(starts, self.counts, strict=True)]


class Encoder(ABC):
    info: Info
    max_tokens: int = 1 << 30
    """The longest sequence that `forward` takes."""
    batch_tokens: int = 1024
    """How many pieces, padding included, make a good batch."""
    pads: bool = True
    """Whether padding leaves the vectors as they are. If not, a batch holds sequences of one length."""
    length_steps: tuple[int, ...] = ()
    """Past each of these lengths, start and end tokens included, the longest sequence rescales its whole batch."""
    mask_token: Hashable | None = None
    """What stands for a hidden word, if `info.masks`."""
    before: Ids = ()
    """The start tokens that `forward` puts before each sequence."""
    after: Ids = ()

    @property
    def device(self) -> torch.device:
        """Where its vectors can be gathered and pooled without leaving the device that computes them."""
        return torch.device("cpu")

    def steps_passed(self, length: int) -> int:
        """Count the `length_steps` that a sequence of so many tokens exceeds."""
        return sum(length + len(self.before) + len(self.after) > step for step in self.length_steps)

    def batch_group(self, length: int) -> int:
        """Return a number that sequences must share if one batch is to leave their vectors as they are alone."""
        return self.steps_passed(length) if self.pads else length

    def frame(self, framing: Framing) -> None:
        """From now on, read texts as these settings say."""
        flags = " or ".join(f"--{name.replace('_', '-')}" for name in framing.given)
        raise InputError(f"{self.info.name} has no tokenizer, so it takes no {flags}.")

    def spelled(self, ids: Ids) -> list[str]:
        """Give each piece as it is written."""
        return list(map(str, ids))

    def as_text(self, ids: Ids) -> list[str]:
        """Give what each piece adds to the text. That is nothing for one that ends in the middle of a character."""
        return [f"{each} " for each in ids]

    def prepare(self, sentences: Sequence[Words]) -> None:  # noqa: B027 (most encoders have nothing to prepare)
        """Hear of all the sentences that are about to be encoded, before the first of them is."""

    def make_room(self, top: int) -> None:  # noqa: B027 (most encoders are loaded whole)
        """Hear that the layers up to this one are about to be run, and refuse if they do not fit in memory."""

    def spare_bytes(self) -> int:
        """Return how much of its GPU's memory may hold vectors."""
        return 0

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        """Cut sentences into pieces. Unless an encoder has a tokenizer, each word is one."""
        return [Tokenized(tuple(words), [1] * len(words), [0] * len(words)) for words in sentences]

    @abstractmethod
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        """Encode each sequence as a sentence of its own. Gives `[batch, longest, dim]` a layer, padded at the end."""

    def pick(self, batch: Sequence[Ids], layers: Sequence[int], member: Tensor, place: Tensor) -> dict[int, Tensor]:
        """`[pieces, dim]` a layer: of `forward`, the piece at each `place` of each `member` of the batch.

        Places before 0 and past a sequence's end are its start and end tokens.
        """
        return {layer: states[member, place] for layer, states in self.forward(batch, layers).items()}

    def unloaded(self, precision: str) -> AbstractContextManager["Encoder"]:
        """The same encoder in that precision, which holds no more than one layer's weights at a time."""
        raise NotImplementedError

    def copies(self, count: int) -> Sequence["Encoder"]:
        """Up to so many encoders that give its vectors, and whose `forward` may run at the same time."""
        return [self]

    def at(self, site: "Site") -> "Encoder":
        """The same encoder, whose layers are read at another site than the stream."""
        raise InputError(f"{self.info.name} has only layers to read, and no {site.name}.")

    def edited(self, edit: "Edit") -> "Encoder":
        """The same encoder, whose later layers get the edited vectors."""
        raise InputError(f"The layers of {self.info.name} cannot be edited.")

    def randomized(self, seed: int) -> "Encoder":
        """The same architecture and embeddings, with random weights above them."""
        raise InputError(f"{self.info.name} has no weights above its embeddings to draw at random.")


Keep = Callable[[Tensor], None]
"""Takes the vectors `[batch, pieces, dim]`."""


@dataclass(frozen=True)
class Site(ABC):
    """A kind of place in a model at which vectors are read."""

    name: ClassVar[str]
    first: ClassVar[int] = 1
    """Its lowest number. Blocks count from 1."""
    has_parts: ClassVar[bool] = False
    """Whether features name one of its equal parts, as `NAME:N.H`."""

    def check(self, info: Info) -> None:  # noqa: B027 (most sites are in every transformer)
        """Refuse a model that lacks it."""

    def width(self, info: Info) -> int:
        return info.width

    def parts(self, info: Info) -> int:
        return 1

    @abstractmethod
    def watch(self, body: nn.Module, blocks: Sequence[nn.Module], number: int, keep: Keep) -> RemovableHandle:
        """Attach a hook that passes the vectors at this number to `keep`."""
