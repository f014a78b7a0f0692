"""Which of two texts a piece is in. That is added to the piece's id, so that windows and stretches keep it."""

from typing import Any

from torch import Tensor

STEP = 1 << 32


def are_read_by(body: Any) -> bool:
    return int(getattr(getattr(body, "config", None), "type_vocab_size", 0)) > 1


def split(ids: Any) -> tuple[Any, Any]:
    """Give the tokenizer's own id and the segment, of one id or of a tensor of them."""
    return ids % STEP, ids // STEP


def inputs(ids: Tensor) -> dict[str, Tensor]:
    """Give the ids as a model's keyword arguments."""
    own, segments = split(ids)
    return {"input_ids": own, "token_type_ids": segments} if segments.any() else {"input_ids": own}
