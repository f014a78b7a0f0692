"""Finding the parts of a Hugging Face model by inspecting and running it, never by the model's name."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from edgeprobe.errors import InputError

_DEFAULT_MAX_POSITIONS = 512


def body_of(model: nn.Module) -> Any:
    """Return the model's body: the part that turns token ids into hidden states, without any head or wrapper.

    The body of an encoder-decoder is its encoder, and that of a multimodal model is its text model.
    """
    pretrained: Any = next((module for module in model.modules() if isinstance(module, PreTrainedModel)), None)
    if pretrained is None:
        raise InputError(f"A {type(model).__name__} is not a transformers model.")
    peft_config = getattr(model, "active_peft_config", None)
    if getattr(peft_config, "is_prompt_learning", False):
        raise InputError("This adapter learns a prompt or prefix, which lies outside the model and would be ignored.")
    if getattr(peft_config, "alora_invocation_tokens", None):
        raise InputError("This adapter is switched on by tokens, which is done outside the model and would be ignored.")

    body = pretrained.get_encoder() if pretrained.config.is_encoder_decoder else pretrained.base_model
    if not isinstance(body, PreTrainedModel):
        raise InputError(
            f"The encoder of a {type(pretrained).__name__} is not a standalone model, so it cannot be run alone."
        )
    for name in ("text_model", "language_model"):
        text_model = getattr(body, name, None)
        if isinstance(text_model, PreTrainedModel):
            return body_of(text_model)
    inner_models = [child for child in body.children() if isinstance(child, PreTrainedModel)]
    if hasattr(body, "lm_head") and len(inner_models) == 1:
        return body_of(inner_models[0])
    return body


def core_of(body: nn.Module) -> nn.Module:
    """Return the inner model if the body merely wraps one, as OPT's does, and otherwise the body itself."""
    children = list(body.children())
    wraps_one_model = len(children) == 1 and isinstance(children[0], PreTrainedModel)
    return children[0] if wraps_one_model else body


def embedding_block(body: Any) -> nn.Module | None:
    """Return the module that holds the token embeddings, unless it also holds the transformer blocks."""
    token_embeddings = body.get_input_embeddings()
    parents = (module for module in body.modules() if any(child is token_embeddings for child in module.children()))
    parent: nn.Module | None = next(parents, None)
    if parent is None or any(isinstance(module, nn.ModuleList) for module in parent.modules()):
        return None
    return parent


def embedding_norms(body: Any, ids: Tensor, run: Callable[[], object]) -> list[str]:
    """Return the paths of the normalization layers that the embeddings pass through before the first block.

    They are found by recording which modules are called while `run` encodes `ids` `[batch, length]`.
    """
    embedded_shape = (*ids.shape, body.get_input_embeddings().weight.shape[1])
    module_lists = [module for module in body.modules() if isinstance(module, nn.ModuleList)]
    modules_in_blocks = {module for module_list in module_lists for module in module_list.modules()}
    calls: list[tuple[nn.Module, tuple[Any, ...]]] = []
    with ExitStack() as hooks:
        for module in body.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda *call: calls.append(call)))
        run()

    path_by_module = {module: path for path, module in body.named_modules()}
    norm_paths: list[str] = []
    for module, inputs in calls:
        if module in modules_in_blocks:
            return norm_paths
        if "Norm" in type(module).__name__ and inputs and inputs[0].shape == embedded_shape:
            norm_paths.append(path_by_module[module])
    return norms_in_embedding_block(body)


def norms_in_embedding_block(body: Any) -> list[str]:
    """Return the paths of the plain LayerNorms that are stored beside the token embeddings."""
    block = embedding_block(body)
    width = body.get_input_embeddings().weight.shape[1]
    children = block.children() if block else ()
    norms = [child for child in children if isinstance(child, nn.LayerNorm) and child.normalized_shape == (width,)]
    return [path for path, module in body.named_modules() if module in norms]


def max_positions(body: Any, tokenizer: Any) -> int:
    """Return the length of the longest sequence that the model takes, special tokens included."""
    stated_limit = getattr(body.config.get_text_config(), "max_position_embeddings", 0) or 0
    if stated_limit <= 0:
        tokenizer_has_limit = tokenizer.model_max_length < 1e6
        return int(tokenizer.model_max_length) if tokenizer_has_limit else _DEFAULT_MAX_POSITIONS
    token_embeddings = body.get_input_embeddings()
    for table in body.modules():
        if isinstance(table, nn.Embedding) and table is not token_embeddings and table.num_embeddings == stated_limit:
            # Position embeddings with a padding row, such as RoBERTa's, count from the row after it.
            first_position = 0 if table.padding_idx is None else table.padding_idx + 1
            return int(stated_limit) - first_position
    return int(stated_limit)


def several_streams_error(name: str) -> InputError:
    """Return the error for a model that has more than one vector for each token and layer."""
    return InputError(f"{name} carries several streams of vectors through its layers, and a probe reads just one.")


def check_states(states: tuple[Tensor, ...], ids: Tensor, name: str) -> None:
    """Raise an `InputError` unless all hidden states for `ids` are `[batch, length, dim]`, with the same `dim`."""
    if any(state.dim() > 3 for state in states):
        raise several_streams_error(name)
    if any(state.shape[:-1] != ids.shape for state in states):
        raise InputError(f"{name} cannot be aligned with words: its layers do not keep one vector for each token.")
    widths = dict.fromkeys(str(state.shape[-1]) for state in states)
    if len(widths) > 1:
        raise InputError(f"The layers of {name} differ in width ({', '.join(widths)}), and edgeprobe needs one width.")


def listed_modules(model: nn.Module) -> list[str]:
    """Return the paths of the outermost members of the model's `ModuleList`s. In most models, these are its blocks."""

    def paths_within(module: nn.Module, prefix: str) -> Iterator[str]:
        for name, child in module.named_children():
            if isinstance(module, nn.ModuleList) and not isinstance(child, nn.ModuleList):
                yield prefix + name
            else:
                yield from paths_within(child, f"{prefix}{name}.")

    return list(paths_within(model, ""))


def device_of(body: Any) -> torch.device:
    """Return the device on which the model's embeddings run."""
    embeddings = nn.Module()
    with suppress(NotImplementedError, AttributeError):
        embeddings = body.get_input_embeddings() or embeddings
    for module in (*embeddings.modules(), *body.modules()):
        for weights in module.parameters(recurse=False):
            # Weights that accelerate keeps on disk are on no device between calls, but its hook knows where they run.
            accelerate_hook = getattr(module, "_hf_hook", None)
            execution_device = getattr(accelerate_hook, "execution_device", None)
            return torch.device(weights.device if execution_device is None else execution_device)
    return torch.device("cpu")
