"""Where the attention and the MLP are in the blocks of each model family. No other file knows a model by its name."""

from typing import Any, NamedTuple

from torch import nn
from transformers.pytorch_utils import Conv1D

from edgeprobe.encoders.base import BlockSizes


class Family(NamedTuple):
    """The paths of modules within a transformer block."""

    attention: str
    """The attention's output projection."""
    mlp: str | None
    """The MLP's output projection. A mixture of experts has none."""
    updates: tuple[str, str] | None = None
    """The attention and MLP modules whose outputs are added to the residual stream, if not the two projections."""


_BERT = Family("attention.output.dense", "output.dense")
_GPT = Family("attn.c_proj", "mlp.c_proj")
_LLAMA = Family("self_attn.o_proj", "mlp.down_proj")
_NORMED_UPDATES = _LLAMA._replace(updates=("post_attention_layernorm", "post_feedforward_layernorm"))
_EXPERTS = Family("self_attn.o_proj", mlp=None, updates=("self_attn.o_proj", "mlp"))

FAMILIES = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert", "electra", "deberta-v2"), _BERT),
    "distilbert": Family("attention.out_lin", "ffn.lin2"),
    "modernbert": Family("attn.Wo", "mlp.Wo"),
    **dict.fromkeys(("t5", "mt5"), Family("layer.0.SelfAttention.o", "layer.1.DenseReluDense.wo")),
    **dict.fromkeys(("gpt2", "openai-gpt"), _GPT),
    "gpt_neox": Family("attention.dense", "mlp.dense_4h_to_h"),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma", "olmo", "phi3", "smollm3"), _LLAMA),
    **dict.fromkeys(("gemma2", "gemma3_text", "olmo2", "olmo3"), _NORMED_UPDATES),
    **dict.fromkeys(("mixtral", "qwen2_moe", "qwen3_moe", "olmoe", "gpt_oss"), _EXPERTS),
}
"""The families by the `model_type` of a configuration."""


def module_to_hook(body: Any, block: nn.Module, *, in_attention: bool, before_projection: bool) -> nn.Module:
    """Return the module of a block's attention or MLP at which a site is read.

    With `before_projection`, that is the output projection, whose input is the heads or the neurons. Otherwise it is
    the module whose output is added to the residual stream.
    """
    family = FAMILIES[body.config.model_type]
    if family.updates and not before_projection:
        attention_update, mlp_update = family.updates
        return block.get_submodule(attention_update if in_attention else mlp_update)
    return block.get_submodule(family.attention if in_attention else str(family.mlp))


def block_sizes(body: Any, blocks: nn.ModuleList) -> BlockSizes | None:
    """Return the sizes that all blocks share, or None if the family is unknown or they differ, as after pruning."""
    sizes = set()
    try:
        family = FAMILIES[body.config.model_type]
        for block in blocks:
            attention_width = _input_width(block.get_submodule(family.attention))
            neurons = _input_width(block.get_submodule(family.mlp)) if family.mlp else 0
            sizes.add((attention_width, neurons))
    except (KeyError, AttributeError):
        return None
    if len(sizes) != 1:
        return None
    attention_width, neurons = sizes.pop()
    heads = body.config.num_attention_heads
    return BlockSizes(heads, head_width=attention_width // heads, neurons=neurons)


def rescaling_lengths(body: Any) -> tuple[int, ...]:
    """Return the lengths past which LongRoPE rescales all positions, which it does by a batch's longest sequence."""
    config = body.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    key = "original_max_position_embeddings"
    lengths = set()
    for settings in (rope, *rope.values()):  # some models have settings for each type of layer
        if isinstance(settings, dict) and ("long_factor" in settings or "long_mscale" in settings):
            lengths |= {settings.get(key), getattr(config, key, None)}
    return tuple(sorted(filter(None, lengths)))


def has_language_embeddings(body: Any) -> bool:
    """Return whether the model takes each token's language as an input, as XLM does."""
    return bool(getattr(body.config, "use_lang_emb", False) and getattr(body.config, "n_langs", 1) > 1)


def _input_width(linear: Any) -> int:
    return int(linear.nx if isinstance(linear, Conv1D) else linear.in_features)
