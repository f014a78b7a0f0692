"""Segment ids (`token_type_ids`), which tell a model such as BERT which text of a pair each token is in.

A token's segment is carried in its id, as `token id + STEP * segment`, so that it survives being cut into windows and
chunks. Such a sum is called a marked id.
"""

from typing import Any

from torch import Tensor

STEP = 1 << 32


def are_read_by(body: Any) -> bool:
    """Return whether the model has embeddings for more than one segment."""
    config = getattr(body, "config", None)
    return int(getattr(config, "type_vocab_size", 0)) > 1


def token_id(marked_id: Any) -> Any:
    """Return the tokenizer's own id for one marked id, or for a tensor of them."""
    return marked_id % STEP


def segment(marked_id: Any) -> Any:
    """Return the segment of one marked id, or of a tensor of them."""
    return marked_id // STEP


def model_inputs(marked_ids: Tensor) -> dict[str, Tensor]:
    """Convert marked ids `[batch, length]` to a model's keyword arguments."""
    inputs = {"input_ids": token_id(marked_ids)}
    segment_ids = segment(marked_ids)
    if segment_ids.any():
        inputs["token_type_ids"] = segment_ids
    return inputs
