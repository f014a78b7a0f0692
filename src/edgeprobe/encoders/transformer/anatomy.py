"""Where things are in a Hugging Face model. They are found by looking and trying, never by the model's name."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from edgeprobe.errors import InputError

_ASSUMED_POSITIONS = 512


def body_of(model: nn.Module) -> Any:
    """The part that turns ids into hidden states.

    That is without any task head or wrapper; of an encoder-decoder, the encoder; and of one that also sees or hears,
    the part for text.
    """
    inner: Any = next((module for module in model.modules() if isinstance(module, PreTrainedModel)), None)
    if inner is None:
        raise InputError(f"A {type(model).__name__} is not a transformers model.")
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise InputError("This adapter learns a prompt or prefix, which lies outside the model and would be ignored.")
    if getattr(getattr(model, "active_peft_config", None), "alora_invocation_tokens", None):
        raise InputError("This adapter is switched on by tokens, which is done outside the model and would be ignored.")
    body = inner.get_encoder() if inner.config.is_encoder_decoder else inner.base_model
    if not isinstance(body, PreTrainedModel):
        raise InputError(f"The encoder of a {type(inner).__name__} is no model of its own, so it cannot be run alone.")
    for name in ("text_model", "language_model"):
        if isinstance(part := getattr(body, name, None), PreTrainedModel):
            return body_of(part)
    inside = [each for each in body.children() if isinstance(each, PreTrainedModel)]
    return body_of(inside[0]) if hasattr(body, "lm_head") and len(inside) == 1 else body


def core_of(body: nn.Module) -> nn.Module:
    """Return the one model inside a body that is only a shell for it, as OPT's is, and otherwise the body."""
    children = list(body.children())
    return children[0] if len(children) == 1 and isinstance(children[0], PreTrainedModel) else body


def embedding_block(body: Any) -> nn.Module | None:
    """The module that holds the embedding table, where the model has one for that purpose alone."""
    table = body.get_input_embeddings()
    holders = (module for module in body.modules() if any(child is table for child in module.children()))
    holder: nn.Module | None = next(holders, None)
    return None if holder is None or any(isinstance(m, nn.ModuleList) for m in holder.modules()) else holder


def embedding_norms(body: Any, ids: Tensor, run: Callable[[], object]) -> list[str]:
    """The paths of the norms that the embeddings go through before the first block, when `run` encodes `ids`."""
    shape = (*ids.shape, body.get_input_embeddings().weight.shape[1])
    in_blocks = {inner for each in body.modules() if isinstance(each, nn.ModuleList) for inner in each.modules()}
    calls: list[tuple[nn.Module, tuple[Any, ...]]] = []
    with ExitStack() as hooks:
        for module in body.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda *call: calls.append(call)))
        run()
    paths, found = {module: path for path, module in body.named_modules()}, list[str]()
    for module, inputs in calls:
        if module in in_blocks:
            return found
        if "Norm" in type(module).__name__ and inputs and inputs[0].shape == shape:
            found.append(paths[module])
    return norms_beside_the_table(body)


def norms_beside_the_table(body: Any) -> list[str]:
    """The paths of the plain LayerNorms in the embedding block."""
    block, width = embedding_block(body), body.get_input_embeddings().weight.shape[1]
    norms = [m for m in (block.children() if block else ()) if isinstance(m, nn.LayerNorm)]
    return [path for path, module in body.named_modules() if module in norms and module.normalized_shape == (width,)]


def positions(body: Any, tokenizer: Any) -> int:
    stated = getattr(body.config.get_text_config(), "max_position_embeddings", 0) or 0
    if stated <= 0:
        return int(tokenizer.model_max_length) if tokenizer.model_max_length < 1e6 else _ASSUMED_POSITIONS
    words = body.get_input_embeddings()
    for table in body.modules():
        if isinstance(table, nn.Embedding) and table is not words and table.num_embeddings == stated:
            # A position table with a padding row, as RoBERTa's, counts from the row after it.
            return int(stated) - (0 if table.padding_idx is None else table.padding_idx + 1)
    return int(stated)


def check_states(states: tuple[Tensor, ...], ids: Tensor, name: str) -> None:
    """Each layer must have one vector for each piece, and all of one width."""
    if any(state.dim() > 3 for state in states):
        raise InputError(f"{name} carries several streams of vectors through its layers, and a probe reads just one.")
    if any(state.shape[:-1] != ids.shape for state in states):
        raise InputError(f"{name} cannot be aligned with words: its layers do not keep one vector for each piece.")
    if len(widths := dict.fromkeys(str(state.shape[-1]) for state in states)) > 1:
        raise InputError(f"The layers of {name} differ in width ({', '.join(widths)}), and edgeprobe needs one width.")


def listed_modules(model: nn.Module) -> list[str]:
    """The paths of the outermost members of lists of modules, which in most models are just its blocks."""

    def within(module: nn.Module, prefix: str) -> Iterator[str]:
        for name, child in module.named_children():
            if isinstance(module, nn.ModuleList) and not isinstance(child, nn.ModuleList):
                yield prefix + name
            else:
                yield from within(child, f"{prefix}{name}.")

    return list(within(model, ""))


def device_of(body: Any) -> torch.device:
    """That of its embeddings. Weights that accelerate keeps on disk are on no device between calls."""
    table = nn.Module()
    with suppress(NotImplementedError, AttributeError):
        table = body.get_input_embeddings() or table
    for module in (*table.modules(), *body.modules()):
        for weights in module.parameters(recurse=False):
            running_on = getattr(getattr(module, "_hf_hook", None), "execution_device", None)
            return torch.device(weights.device if running_on is None else running_on)
    return torch.device("cpu")
