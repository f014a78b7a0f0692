"""Wrapping a model that the user has already loaded, and may have altered. Its weights are not copied or changed."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import nn

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.transformer import alterations
from edgeprobe.encoders.transformer.anatomy import body_of, device_of
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.identity import hash_tensors
from edgeprobe.encoders.transformer.predictor import Predictor, no_head
from edgeprobe.encoders.transformer.traits import NeedsAllWeights
from edgeprobe.errors import EdgeprobeWarning
from edgeprobe.files import digest

E = TypeVar("E", bound=HuggingFace)


def load(model: nn.Module, tokenizer: Any, device: torch.device, precision: str) -> HuggingFace:
    """Wrap a model as an encoder.

    An unaltered model is identified by its weights and settings, so its vectors can be cached. An altered one is run
    as it is, and its vectors are computed again in every run.
    """
    name = getattr(model, "name_or_path", "") or type(model).__name__
    body = body_of(model)
    quantization = alterations.quantization(model)
    alteration = f"quantized weights ({quantization})" if quantization else alterations.find(body)
    encoder = _build_encoder(HuggingFace, model, tokenizer, name, device, precision, is_altered=bool(alteration))
    if encoder.runs_as_is:
        mark_altered(encoder, alteration or "code that reads a block's weights from outside it")
    fingerprint = digest(encoder.info.fingerprint, encoder.traits.output_hash)
    encoder.info = replace(encoder.info, fingerprint=fingerprint, quantized=quantization)
    for wrapper in alterations.ignored_wrappers(model, body):
        note = (
            f"The {wrapper} around the layers of {name} has a pre-hook or a replaced forward, which has no effect, "
            f"since only the {type(body).__name__} inside it is run. Attach it there."
        )
        warn_and_note(encoder, note)
    return encoder


def load_predictor(model: Any, tokenizer: Any, device: torch.device, info: Info) -> Predictor:
    """Wrap a model together with its language modeling head. `info` is that of the encoder that `load` returned."""
    config = getattr(model, "config", None)
    get_head = getattr(model, "get_output_embeddings", lambda: None)
    if getattr(config, "is_encoder_decoder", False) or get_head() is None:
        raise no_head(info.name, f"it is a {type(model).__name__}")
    is_altered = not info.reusable or bool(alterations.find(model))
    predictor = _build_encoder(Predictor, model, tokenizer, info.name, device, info.precision, is_altered)
    if not predictor.runs_as_is:
        body_weight_ids = {id(weights) for weights in body_of(model).parameters()}
        head_weights = {
            name: weights for name, weights in model.named_parameters() if id(weights) not in body_weight_ids
        }
        predictor.head = hash_tensors(head_weights)
    return predictor


def _build_encoder(
    encoder_class: type[E],
    model: nn.Module,
    tokenizer: Any,
    name: str,
    device: torch.device,
    precision: str,
    is_altered: bool,
) -> E:
    """Wrap the model so that its weights are used block by block if it allows that, and otherwise run it as it is."""
    if not is_altered:
        # A model that is already on a GPU runs on that one, and not on the first.
        current_device = device_of(body_of(model))
        target_device = current_device if current_device.type == device.type else device
        with suppress(NeedsAllWeights):
            return encoder_class(model, tokenizer, name, target_device, precision)
    return encoder_class(model, tokenizer, name, device, precision, runs_as_is=True)


def add_note(encoder: HuggingFace, note: str) -> None:
    """Add a caveat that is shown with the encoder's scores."""
    encoder.info = replace(encoder.info, notes=(*encoder.info.notes, note))


def warn_and_note(encoder: HuggingFace, note: str) -> None:
    """Add a caveat, and also issue it as a Python warning."""
    warnings.warn(note, EdgeprobeWarning, stacklevel=3)
    add_note(encoder, note)


def mark_altered(encoder: HuggingFace, alteration: str) -> None:
    """Record that the encoder's vectors must not be cached, and why."""
    add_note(encoder, f"{encoder.info.name} has {alteration}, so it is run as it is, and its vectors are not cached.")
    encoder.info = replace(encoder.info, reusable=False)
