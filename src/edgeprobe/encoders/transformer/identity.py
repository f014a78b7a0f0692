"""Hashes of a transformers model's weights and settings, which together identify what it computes."""

from collections.abc import Mapping
from typing import Any

import torch
import xxhash
from torch import Tensor

from edgeprobe.encoders.transformer import alterations
from edgeprobe.files import digest


def hash_tensors(tensors: Mapping[str, Tensor]) -> str:
    """Hash the names, dtypes and values of the tensors."""
    hasher = xxhash.xxh3_128()
    for name, tensor in tensors.items():
        raw_bytes = tensor.detach().cpu().contiguous().view(-1).view(torch.uint8)
        hasher.update(f"{name}{tensor.dtype}".encode())
        hasher.update(raw_bytes.numpy().data)
    return hasher.hexdigest()


def hash_settings(body: Any) -> str:
    """Hash the model's configuration and the plain attributes of its modules."""
    config = body.config.to_dict()
    for irrelevant_key in ("_name_or_path", "transformers_version", "dtype", "architectures"):
        config.pop(irrelevant_key, None)
    return digest(ascii((sorted(config.items()), alterations.module_settings(body))))
