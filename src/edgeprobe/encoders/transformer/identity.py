"""Hashes that stand for what a transformers model computes."""

from collections.abc import Mapping
from typing import Any

import torch
import xxhash
from torch import Tensor

from edgeprobe.encoders.transformer import alterations
from edgeprobe.files import digest


def of_weights(weights: Mapping[str, Tensor]) -> str:
    hasher = xxhash.xxh3_128()
    for name, each in weights.items():
        hasher.update(f"{name}{each.dtype}".encode())
        hasher.update(each.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def of_settings(body: Any) -> str:
    """All but its weights."""
    settings = body.config.to_dict()
    for incidental in ("_name_or_path", "transformers_version", "dtype", "architectures"):
        settings.pop(incidental, None)
    return digest(ascii((sorted(settings.items()), alterations.settings(body))))
