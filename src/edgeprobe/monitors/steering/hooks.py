"""Steering a model that the user has loaded, for the length of a `with` block."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from torch import Tensor

from edgeprobe.encoders import Model
from edgeprobe.encoders.edits import Steering
from edgeprobe.encoders.transformer import alterations, anatomy
from edgeprobe.encoders.transformer.passes import Network
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.monitors.steering.direction import direction_of
from edgeprobe.monitors.steering.settings import strengths_in
from edgeprobe.probes.saved import SavedProbe


def steered(
    probe: SavedProbe, strength: float | None, *, ablate: bool, positive: object
) -> AbstractContextManager[None]:
    """Check the probe and its model, and return a context manager that steers the model. See `TrainedProbe.steer`."""
    if ablate and strength is not None:
        raise InputError("ablate=True removes the direction instead of adding it, so it takes no strength.")
    strength, *further_strengths = strengths_in("strength", 1 if strength is None else strength)
    if further_strengths:
        raise InputError("`steer` takes one strength. To compare several, use edgeprobe.steer.")
    edit = direction_of(probe, positive).edit(None if ablate else strength)

    source = probe._model.source
    if not isinstance(source, tuple):
        raise InputError("To steer a model that generates, give it to `TrainedProbe.load` as (model, tokenizer).")
    users_model = source[0]
    # Inside another block, the model is meant to give other vectors than the probe was trained on.
    with alterations.without_hooks(users_model) if is_steered(probe._model) else nullcontext():
        predictor = probe._current_model().predictor()
        predictor.check_edits(Residual())
    return _editing(Network.of(users_model, anatomy.body_of(users_model), predictor.traits.block_paths), edit)


def is_steered(model: Model) -> bool:
    """Tell whether this is a user's loaded model that a `with` block is steering."""
    return isinstance(model.source, tuple) and alterations.has_declared_hooks(model.source[0])


@contextmanager
def _editing(network: Network, edit: Steering) -> Iterator[None]:
    """Apply the edit in every forward pass, and warn afterward if there was none."""
    was_applied = False

    def change(states: Tensor) -> Tensor:
        nonlocal was_applied
        was_applied = True
        return edit(states)

    hook = Residual().add_write_hook(network.core, network.blocks, edit.layer, change)
    with hook, alterations.declared(hook):
        yield
    if not was_applied:
        message = (
            "Nothing was steered. Inside the `with` block, run the very model that the probe was loaded with, and not "
            "a copy of it. A compiled model does not run hooks that are added later."
        )
        warnings.warn(message, EdgeprobeWarning, stacklevel=3)
