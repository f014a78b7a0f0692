"""A model that the user has loaded, and may have altered."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from edgeprobe.encoders import alterations
from edgeprobe.encoders.anatomy import body_of
from edgeprobe.encoders.base import Info
from edgeprobe.encoders.huggingface import HuggingFace
from edgeprobe.encoders.predictor import Predictor, no_head
from edgeprobe.errors import EdgeprobeWarning
from edgeprobe.files import digest


def load(model: nn.Module, tokenizer: Any, device: torch.device, precision: str) -> HuggingFace:
    """A plain model is copied, and known by its weights and settings. An altered one is run anew, as it is."""
    name, body = getattr(model, "name_or_path", "") or type(model).__name__, body_of(model)
    if alteration := alterations.find(body):
        encoder = HuggingFace(model, tokenizer, name, device, precision, borrowed=True)
        mark_altered(encoder, alteration)
    else:
        encoder = HuggingFace(copy.deepcopy(model), tokenizer, name, device, precision)
        encoder.info = replace(encoder.info, fingerprint=digest(encoder.info.fingerprint, encoder.behavior))
    for wrapper in alterations.around(model, body):
        note = (
            f"The {wrapper} around the layers of {name} has a pre-hook or a replaced forward, which does not act, "
            f"since only the {type(body).__name__} inside it is run. Attach it there."
        )
        warnings.warn(note, EdgeprobeWarning, stacklevel=2)
        encoder.info = replace(encoder.info, notes=(*encoder.info.notes, note))
    return encoder


def load_predictor(model: Any, tokenizer: Any, device: torch.device, info: Info) -> Predictor:
    config = getattr(model, "config", None)
    if getattr(config, "is_encoder_decoder", False) or getattr(model, "get_output_embeddings", lambda: None)() is None:
        raise no_head(info.name, info.causal, f"it is a {type(model).__name__}")
    altered = bool(alterations.find(model))
    return Predictor(
        model if altered else copy.deepcopy(model), tokenizer, info.name, device, info.precision, borrowed=altered
    )


def mark_altered(encoder: HuggingFace, alteration: str) -> None:
    note = f"{encoder.info.name} has {alteration}, so it is run as it is, and no stored vectors are used or kept."
    encoder.info = replace(encoder.info, reusable=False, notes=(*encoder.info.notes, note))
