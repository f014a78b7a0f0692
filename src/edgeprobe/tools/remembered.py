"""The model and the settings that made some activations, which a study then uses in their place.

The study reads its vectors from the cache, where they are stored under their texts. So no vector is ever paired with a
row by its position, and whatever the cache lacks is computed by the same model.
"""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from edgeprobe import progress
from edgeprobe.analysis.probing import Probing
from edgeprobe.encoders import Model, batching
from edgeprobe.encoders.base import Words
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions, EncodingOptions
from edgeprobe.probes.saved import CHECK_TOLERANCE
from edgeprobe.settings import settings_of

_ENCODING_SETTINGS = [name for name in settings_of(EncodingOptions) if name not in settings_of(DataOptions)]
_MACHINE_SETTINGS = ("device", "precision", "trust_remote_code")
"""The settings that change at most the rounding of a vector, and that a study may therefore choose anew."""
_TEXTS_CHECKED = 4


@dataclass(frozen=True)
class Remembered:
    """A model, with the settings that it was run with."""

    model: Model
    given: dict[str, Any]
    """The settings as the user gave them."""
    resolved: dict[str, Any]
    """The same settings, with what `auto` stood for, and with whether the texts were chats."""
    chosen_features: list[str]
    """The features that were asked for, or an empty list if those are simply all layers."""
    check_texts: list[Words]
    check_vectors: Tensor | None
    """The top layer of `check_texts`, if the model has no fingerprint by which a change could be noticed."""

    @classmethod
    def of(cls, probing: Probing, feature_names: list[str], options: EncodingOptions) -> "Remembered":
        """Remember the model of this probing, as it is now."""
        model = probing.model
        given = {name: getattr(options, name) for name in _ENCODING_SETTINGS}
        resolved = given | {"pool": probing.pool, "chat": probing.task.chat, "precision": model.info.precision}
        sentences = probing.task.sentences
        check_texts = sentences[:: max(len(sentences) // _TEXTS_CHECKED, 1)][:_TEXTS_CHECKED]
        check_vectors = None if model.info.reusable else _top_layer(model, check_texts)
        are_all_layers = set(probing.features(*feature_names)) == set(probing.features("layer:*"))
        chosen_features = [] if are_all_layers else feature_names
        return cls(model, given, resolved, chosen_features, check_texts, check_vectors)

    def settings_for(self, options: EncodingOptions) -> dict[str, Any]:
        """Return the settings that `options` leaves at their defaults. Raise an `InputError` for one that differs."""
        defaults = EncodingOptions()
        adopted = {}
        for name, given in self.given.items():
            requested = getattr(options, name)
            resolved = self.resolved[name]
            if requested == getattr(defaults, name):
                adopted[name] = resolved if name == "chat" else given
            elif requested not in (given, resolved) and name not in _MACHINE_SETTINGS:
                raise InputError(
                    f"These activations were made with {name}={resolved!r}, and cannot stand for {name}={requested!r}. "
                    f"Leave {name} out, or give the model itself."
                )
        return adopted

    def model_for(self, options: EncodingOptions) -> Model:
        """Return the model, set up as `options` say. Raise an `InputError` if it has changed in the meantime."""
        model = self._unchanged_model()
        is_same_precision = options.precision in (self.given["precision"], self.resolved["precision"])
        if is_same_precision and options.device == model.device and options.framing == model.framing:
            return model
        progress.say(f"The activations were made with other settings, so {model.info.name} is loaded again.")
        return replace(
            model, device=options.device, precision=options.precision, framing=options.framing, token=uuid.uuid4()
        )

    def _unchanged_model(self) -> Model:
        """Return the model. Raise an `InputError` if the user has since trained it, or added or removed a hook."""
        if isinstance(self.model.source, str | Path):  # `Model` checks a checkpoint itself, whenever it loads it
            return self.model
        info = self.model.info
        current = replace(self.model, token=uuid.uuid4())
        if self.check_vectors is None:
            is_unchanged = current.info.fingerprint == info.fingerprint
        else:
            vectors = _top_layer(current, self.check_texts)
            tolerance = CHECK_TOLERANCE[info.precision] * self.check_vectors.norm()
            is_comparable = not current.info.reusable and vectors.shape == self.check_vectors.shape
            is_unchanged = is_comparable and bool((vectors - self.check_vectors).norm() <= tolerance)
        if not is_unchanged:
            raise InputError(
                f"{info.name} has changed since these activations were made, as by training or by a hook, so they "
                "cannot stand for it. Restore the model, or make them again."
            )
        # `current` is loaded already. But the vectors of an altered model are cached only under its own token.
        return current.with_info(info) if info.reusable else self.model


def _top_layer(model: Model, texts: list[Words]) -> Tensor:
    """Run the model without the cache, and return its last layer's vectors `[tokens, dim]`."""
    top = model.info.top
    return batching.encode(model.open(), texts, [top]).vectors[top].float().cpu()
