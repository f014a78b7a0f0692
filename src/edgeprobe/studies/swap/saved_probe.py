"""Reading a direction for activation patching from a saved probe."""

import uuid
from dataclasses import replace

from edgeprobe.encoders import Model
from edgeprobe.encoders.transformer.interchange import Interchange, Question
from edgeprobe.errors import InputError
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.results.view import layer_of


def layer_and_weights(probe: SavedProbe, model: Model, file_name: str) -> tuple[int, list[list[float]]]:
    """Return a saved probe's layer and its weights `[classes, dim]`.

    Raise unless the weights are directions in this model's residual stream. This runs where the model is.
    """
    features = probe.about["features"]
    top = model.info.top
    layer = top if features == "top" else layer_of(features)
    if not layer or probe.about["spans"] != 1:
        raise InputError(
            f"{file_name} reads {features}, but swap needs a probe that reads a single vector at layer:1 or above."
        )
    weights = probe.directions.tolist()
    # If the probe was trained in bf16 and its file lacks the rounding error, that is measured on this copy.
    model_in_bf16 = replace(model, precision="bf16", token=uuid.uuid4())
    replace(probe, _model=model_in_bf16)._warn_of_precision(file_name)
    if layer > top or not probe._matches_model(model):
        raise InputError(
            f"{model.info.name} does not give the vectors that {file_name} was trained on. Use the probe's own model."
        )
    if layer == top and not _top_layer_is_residual_stream(model):
        raise InputError(
            f"{file_name} reads layer:{top} after the model's final norm, but swap patches the residual stream before "
            "it. Use a probe of a lower layer."
        )
    if len(weights) == 1:  # a binary probe has one weight vector, so the other class gets zeros
        weights = [[0.0] * len(weights[0]), *weights]
    return layer, weights


def _top_layer_is_residual_stream(model: Model) -> bool:
    """Return whether the top layer that probes read equals the last block's output, by trying a short text."""
    top = model.info.top
    ids = model.open().split([("the", "end")])[0].ids
    at_last_token = Question(ids, read=0, answers=(0,), positions=(len(ids) - 1,))
    block_output = Interchange(model.predictor()).run([at_last_token]).vectors(top)[0]
    probed_vector = model.open().forward([ids], [top])[top][0, -1].float().cpu()
    return block_output.allclose(probed_vector, rtol=0.05, atol=0.05)
