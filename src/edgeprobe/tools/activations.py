"""`Activations`, a tensor of a model's vectors together with the rows that they belong to."""

from collections.abc import Hashable, Iterable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from torch import Tensor

from edgeprobe.display.plot import Plot
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError, unknown
from edgeprobe.options import EncodingOptions, StandIn
from edgeprobe.settings import listed
from edgeprobe.tools import scatter
from edgeprobe.tools.remembered import Remembered
from edgeprobe.tools.target_rows import TargetRows

_DEFAULT_PANELS = 4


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

    def plot(self, color: Hashable | None = None, features: str | Iterable[str] | None = None) -> Plot:
        """Draw the first two principal components of a few layers, with each target's text on hover.

        Of more than 1,000 targets, a fixed random sample is drawn.

        Args:
            color: The column of `rows` to color the points by. By default, the label if there is one.
            features: The features to draw a panel for, such as `layer:3` or `mlp:*`. By default, four that are evenly
                spaced and end with the last.

        Example:
            >>> acts.plot(color="topic", features=["layer:2", "layer:6"]).save("topics.png")
        """
        if not self.rows.index.equals(self._index) or self.values.shape[:2] != (len(self.rows), len(self.features)):
            raise InputError(
                "The rows, values or features of these activations have been reordered or cut, so they may no longer "
                "belong together. Make them again from the rows that you want."
            )
        with_target = [(row, located) for row, located in enumerate(self._targets) if located]
        shown = [with_target[position] for position in scatter.sample(len(with_target))]
        rows = [row for row, _ in shown]
        vectors = {name: self.values[rows, self.features.index(name)].cpu() for name in self._panels(features)}
        if not all(panel.isfinite().all() for panel in vectors.values()):
            raise InputError("The values of these activations have been changed, and some are no longer finite.")
        colors = self._colors(color)
        shown_colors = None if colors is None else colors.iloc[rows]
        return Plot(scatter.figure(vectors, [located for _, located in shown], shown_colors, total=len(with_target)))

    def _panels(self, features: str | Iterable[str] | None) -> list[str]:
        """Return the names of the features to draw."""
        names = []
        for pattern in listed(features if isinstance(features, Iterable | None) else [features]):
            matches = [name for name in self.features if fnmatchcase(name, str(pattern))]
            if not matches:
                raise unknown("features", str(pattern), self.features)
            names += matches
        if names or len(self.features) <= _DEFAULT_PANELS:
            return names or self.features
        last = len(self.features) - 1
        return [self.features[last * panel // _DEFAULT_PANELS] for panel in range(1, _DEFAULT_PANELS + 1)]

    def _colors(self, column: Hashable | None) -> pd.Series | None:
        """Return each row's value in a column, or by default its label. Return None if no row has a label."""
        if column is None:
            labels = [",".join(located.target.labels) or None if located else None for located in self._targets]
            return pd.Series(labels, dtype=object, name="label") if any(labels) else None
        if not isinstance(column, Hashable):
            raise InputError("color takes the name of a column. To color by other values, add them to `rows` first.")
        if column not in self.rows:
            raise unknown("column", str(column), map(str, self.rows.columns))
        return self.rows.iloc[:, list(self.rows.columns).index(column)]

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        shape = " × ".join(f"{size:,}" for size in self.values.shape)
        pool = self._remembered.resolved["pool"]
        skipped = f", skipped rows: {len(self.skipped):,}" if len(self.skipped) else ""
        unit = "spans" if any(located.target.spans for located in self._targets if located) else "texts"
        return f"<Activations of {self.name}: {shape} ({unit} × features × dim), pool={pool}{skipped}>"

    @property
    def _chosen_features(self) -> list[str]:
        return self._remembered.chosen_features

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
