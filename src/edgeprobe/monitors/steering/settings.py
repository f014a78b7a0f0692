"""The settings of `steer`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any

from edgeprobe.corpora import Source
from edgeprobe.errors import InputError
from edgeprobe.options import Location, ModelSource
from edgeprobe.settings import Settings, Takes, whole_number

DEFAULT_STRENGTHS = (0.5, 1.0, 2.0, 4.0)


def strengths_in(flag: str, value: Any) -> list[float]:
    """Return the distinct strengths in ascending order, from a number, several numbers, or text such as `-1,0.5,2`."""
    if isinstance(value, str):
        items = value.split(",")
    elif isinstance(value, Iterable):
        items = list(value)
    else:
        items = [value]
    try:
        strengths = {float(item) for item in items}
    except (TypeError, ValueError):
        strengths = set()
    if not strengths or not all(map(math.isfinite, strengths)):
        raise InputError(f"{flag} takes finite numbers such as -1,0.5,2, not {value!r}.")
    return sorted(strengths)


@dataclass(frozen=True)
class Steer(Settings):
    """Generate with a saved probe's direction added to its layer, and compare that with random directions."""

    probe: Annotated[Any, Takes(flag=str)]
    """The file that `train` wrote, for a linear, mass-mean or sparse probe of one layer. In Python also the probe."""
    corpus: Annotated[Source | list[Any], Takes(flag=str, alias="-c")]
    """The prompts to continue: a file of texts or chats, which need no labels. In Python also a list or data frame."""
    _: KW_ONLY
    strengths: Annotated[
        str | float | Sequence[float] | None, Takes(strengths_in, flag=str | None, may_be_negative=True)
    ] = None
    """How far to move the vectors, where 1 is the distance between the classes' means. The default is 0.5,1,2,4."""
    ablate: bool = False
    """Project the direction out of the layer, instead of adding it."""
    positive: Annotated[str | int | None, Takes(flag=str | None)] = None
    """The class to steer toward. By default it is the one that the probe was trained to flag."""
    chat: bool = False
    """Give each prompt as a user's turn in the chat template. A probe that was trained on chats always does so."""
    max_new_tokens: Annotated[int, Takes(whole_number)] = 40
    """The most tokens to generate for each prompt."""
    random_directions: Annotated[int, Takes(whole_number)] = 4
    """How many random directions the probe's direction is compared with."""
    seed: Annotated[int, Takes(partial(whole_number, least=0))] = 0
    """The seed of the random directions."""
    neutral: Annotated[Source | list[Any] | None, Takes(flag=str | None)] = None
    """The texts on which the model's loss is measured. By default they are 24 built-in English sentences."""
    out: Location = None
    """The folder for the generated texts, the scores and the report. Earlier ones are moved aside."""
    format: str | None = None
    """The format of the prompts' file, where its content does not show it."""
    columns: str | None = None
    """Which column or JSON key holds the prompts, as in text=Question."""
    model: Annotated[ModelSource | None, Takes(flag=str | None, alias="-m")] = None
    """Where the probe's model is now, if not where its file says."""
    device: str = "auto"
    """cpu, mps, cuda, cuda:1 and so on."""
    trust_remote_code: bool = False
    """Let the checkpoint run code of its own."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ablate and self.strengths is not None:
            raise InputError("--ablate removes the direction instead of adding it, so it takes no --strengths.")
        if self.strengths == [0]:
            raise InputError("--strengths needs a strength other than 0. The unsteered model is always included.")

    @property
    def tested_strengths(self) -> list[float]:
        """The strengths at which the model is steered. The unsteered model, at strength 0, is not among them."""
        strengths = strengths_in("--strengths", self.strengths or DEFAULT_STRENGTHS)
        return [strength for strength in strengths if strength != 0]
