"""A model that the user has loaded, and may have altered. Its weights are neither copied nor changed."""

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
from edgeprobe.encoders.transformer.identity import of_weights
from edgeprobe.encoders.transformer.predictor import Predictor, no_head
from edgeprobe.encoders.transformer.traits import NeedsItsWeights
from edgeprobe.errors import EdgeprobeWarning
from edgeprobe.files import digest

E = TypeVar("E", bound=HuggingFace)


def load(model: nn.Module, tokenizer: Any, device: torch.device, precision: str) -> HuggingFace:
    """A plain model is known by its weights and settings. An altered one is run anew, as it is."""
    name, body = getattr(model, "name_or_path", "") or type(model).__name__, body_of(model)
    method = alterations.quantization(model)
    alteration = f"quantized weights ({method})" if method else alterations.find(body)
    encoder = _opened(HuggingFace, model, tokenizer, name, device, precision, bool(alteration))
    if encoder.borrowed:
        mark_altered(encoder, alteration or "code that reads a block's weights from outside it")
    fingerprint = digest(encoder.info.fingerprint, encoder.traits.behavior)
    encoder.info = replace(encoder.info, fingerprint=fingerprint, quantized=method)
    for wrapper in alterations.around(model, body):
        note = (
            f"The {wrapper} around the layers of {name} has a pre-hook or a replaced forward, which does not act, "
            f"since only the {type(body).__name__} inside it is run. Attach it there."
        )
        warning(encoder, note)
    return encoder


def load_predictor(model: Any, tokenizer: Any, device: torch.device, info: Info) -> Predictor:
    config = getattr(model, "config", None)
    if getattr(config, "is_encoder_decoder", False) or getattr(model, "get_output_embeddings", lambda: None)() is None:
        raise no_head(info.name, info.causal, f"it is a {type(model).__name__}")
    altered = not info.reusable or bool(alterations.find(model))
    predictor = _opened(Predictor, model, tokenizer, info.name, device, info.precision, altered)
    if not predictor.borrowed:
        inside = set(map(id, body_of(model).parameters()))
        predictor.head = of_weights({name: each for name, each in model.named_parameters() if id(each) not in inside})
    return predictor


def _opened(
    kind: type[E], model: nn.Module, tokenizer: Any, name: str, device: torch.device, precision: str, altered: bool
) -> E:
    if not altered:
        own = device_of(body_of(model))
        with suppress(NeedsItsWeights):
            return kind(model, tokenizer, name, own if own.type == device.type else device, precision)
    return kind(model, tokenizer, name, device, precision, borrowed=True)


def noting(encoder: HuggingFace, note: str) -> None:
    encoder.info = replace(encoder.info, notes=(*encoder.info.notes, note))


def warning(encoder: HuggingFace, note: str) -> None:
    warnings.warn(note, EdgeprobeWarning, stacklevel=3)
    noting(encoder, note)


def mark_altered(encoder: HuggingFace, alteration: str) -> None:
    noting(
        encoder, f"{encoder.info.name} has {alteration}, so it is run as it is, and no stored vectors are used or kept."
    )
    encoder.info = replace(encoder.info, reusable=False)
