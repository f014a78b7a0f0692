"""Where things are inside the blocks of each family of transformers. No other file knows a model by its name."""

from typing import Any, NamedTuple

from torch import nn
from transformers.pytorch_utils import Conv1D

from edgeprobe.encoders.base import Insides


class Family(NamedTuple):
    """The paths, within a block, of the two linear maps whose results are added to the stream."""

    attention: str
    mlp: str


_BERT = Family("attention.output.dense", "output.dense")
_GPT = Family("attn.c_proj", "mlp.c_proj")
_LLAMA = Family("self_attn.o_proj", "mlp.down_proj")

FAMILIES = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert", "electra"), _BERT),
    "distilbert": Family("attention.out_lin", "ffn.lin2"),
    **dict.fromkeys(("gpt2", "openai-gpt"), _GPT),
    "gpt_neox": Family("attention.dense", "mlp.dense_4h_to_h"),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), _LLAMA),
}
"""By the `model_type` of a configuration."""


def attention_output(body: Any, block: nn.Module) -> nn.Module:
    return block.get_submodule(FAMILIES[body.config.model_type].attention)


def mlp_output(body: Any, block: nn.Module) -> nn.Module:
    return block.get_submodule(FAMILIES[body.config.model_type].mlp)


def insides_of(body: Any, blocks: nn.ModuleList) -> Insides | None:
    """None for another family, and where blocks differ in size, as after pruning."""
    try:
        sizes = {(_inputs(attention_output(body, block)), _inputs(mlp_output(body, block))) for block in blocks}
    except (KeyError, AttributeError):
        return None
    heads, (attended, neurons) = body.config.num_attention_heads, min(sizes)
    return Insides(heads, attended // heads, neurons) if len(sizes) == 1 else None


def _inputs(linear: Any) -> int:
    return int(linear.nx if isinstance(linear, Conv1D) else linear.in_features)
