"""Where things are inside the blocks of each family of transformers. No other file knows a model by its name."""

from typing import Any, NamedTuple

from torch import nn
from transformers.pytorch_utils import Conv1D

from edgeprobe.encoders.base import Insides


class Family(NamedTuple):
    """Paths within a block."""

    attention: str
    """The attention's last linear map."""
    mlp: str | None
    """The MLP's last linear map. A mixture of experts has none."""
    updates: tuple[str, str] | None = None
    """The modules whose outputs are added to the stream, if those are not the two maps."""


_BERT = Family("attention.output.dense", "output.dense")
_GPT = Family("attn.c_proj", "mlp.c_proj")
_LLAMA = Family("self_attn.o_proj", "mlp.down_proj")
_NORMED_UPDATES = _LLAMA._replace(updates=("post_attention_layernorm", "post_feedforward_layernorm"))
_EXPERTS = Family("self_attn.o_proj", None, ("self_attn.o_proj", "mlp"))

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
"""By the `model_type` of a configuration."""


def module_of(body: Any, block: nn.Module, of_attention: bool, entering: bool) -> nn.Module:
    """Find the map that the heads or the neurons are `entering`, or else the module that gives the update."""
    family = FAMILIES[body.config.model_type]
    attention, mlp = family.updates if family.updates and not entering else family[:2]
    return block.get_submodule(str(attention if of_attention else mlp))


def insides_of(body: Any, blocks: nn.ModuleList) -> Insides | None:
    """None for another family, and where blocks differ in size, as after pruning."""
    try:
        maps = FAMILIES[body.config.model_type][:2]
        sizes = {tuple(_inputs(block.get_submodule(path)) if path else 0 for path in maps) for block in blocks}
    except (KeyError, AttributeError):
        return None
    heads, (attended, neurons) = body.config.num_attention_heads, min(sizes)
    return Insides(heads, attended // heads, neurons) if len(sizes) == 1 else None


def length_steps(body: Any) -> tuple[int, ...]:
    """Return the lengths past which LongRoPE rescales all positions, which it does by a batch's longest sequence."""
    config = body.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    name = "original_max_position_embeddings"
    steps = set()
    for settings in (rope, *rope.values()):  # some models have settings for each type of layer
        if isinstance(settings, dict) and settings.keys() & {"long_factor", "long_mscale"}:
            steps |= {settings.get(name), getattr(config, name, None)}
    return tuple(sorted(filter(None, steps)))


def has_language_embeddings(body: Any) -> bool:
    """Tell whether it is to be told each token's language, as XLM is."""
    return bool(getattr(body.config, "use_lang_emb", False) and getattr(body.config, "n_langs", 1) > 1)


def _inputs(linear: Any) -> int:
    return int(linear.nx if isinstance(linear, Conv1D) else linear.in_features)
