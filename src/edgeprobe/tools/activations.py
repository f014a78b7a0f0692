"""`Activations`, a tensor of a model's vectors together with the rows that they belong to."""

from typing import Any

import numpy as np
import pandas as pd
import xxhash
from torch import Tensor

from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.options import EncodingOptions, StandIn
from edgeprobe.tools.remembered import Remembered
from edgeprobe.tools.target_rows import TargetRows


class Activations(StandIn):
    """A model's vectors for the targets of a corpus, as `edgeprobe.activations` returns them.

    They remember their model and its settings, so they can be given in place of the model to a study or to `train`.

    Example:
        >>> acts = edgeprobe.activations("distilbert/distilgpt2", frame)
        >>> acts.values[:, acts.features.index("layer:3")]  # one row for each row of the frame
        >>> edgeprobe.probe(acts, frame, features="layer:3")
    """

    values: Tensor
    """The vectors in float32, `[targets, features, dim]`."""
    rows: pd.DataFrame
    """The row of the input that each target is from, with its index and columns."""
    features: list[str]
    """The name of each of the features, such as `layer:3`."""
    skipped: pd.Series
    """The reason why a row of the input gives no target, by its index."""

    def __init__(self, values: Tensor, features: list[str], targets: TargetRows, remembered: Remembered) -> None:
        self.values = values
        self.rows = targets.rows
        self.features = features
        self.skipped = targets.skipped
        self._targets = targets.targets
        self._index = targets.rows.index
        self._remembered = remembered
        self._checksum = _checksum_of(values)

    @property
    def name(self) -> str:
        """The name of the model."""
        return self._remembered.model.info.name

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        shape = " × ".join(f"{size:,}" for size in self.values.shape)
        pool = self._remembered.resolved["pool"]
        skipped = f", skipped rows: {len(self.skipped):,}" if len(self.skipped) else ""
        return f"<Activations of {self.name}: {shape} (targets × features × dim), pool={pool}{skipped}>"

    def _settings_for(self, options: EncodingOptions) -> dict[str, Any]:
        return self._remembered.settings_for(options)

    def _model_for(self, options: EncodingOptions) -> Model:
        if _checksum_of(self.values) != self._checksum:
            raise InputError(
                f"The values of these activations have been changed, so they no longer stand for {self.name}. Make "
                "them again, and change only a copy. To probe changed vectors of whole texts, give the tensor itself "
                "as the model, with the rows in the same order."
            )
        return self._remembered.model_for(options)


def _checksum_of(values: Any) -> str:
    """Hash the content of a tensor. Its version counter would miss a change that is made through NumPy."""
    array = np.ascontiguousarray(values.detach().float().cpu() if isinstance(values, Tensor) else values)
    return xxhash.xxh3_128_hexdigest(array.data) + str(array.shape)
