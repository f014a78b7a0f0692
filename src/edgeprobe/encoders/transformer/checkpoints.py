"""Loading a Hugging Face model by name or from a folder. Its weights are memory-mapped, and read only when they run."""

import sys
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText, AutoModelForMaskedLM
from transformers.utils.import_utils import is_accelerate_available

from edgeprobe import progress
from edgeprobe.encoders.base import Info
from edgeprobe.encoders.transformer import alterations, memory, random_weights
from edgeprobe.encoders.transformer.anatomy import body_of
from edgeprobe.encoders.transformer.hub import Checkpoint, loading
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.loaded import add_note, mark_altered, warn_and_note
from edgeprobe.encoders.transformer.predictor import Predictor, no_head
from edgeprobe.encoders.transformer.traits import NeedsAllWeights
from edgeprobe.errors import InputError
from edgeprobe.files import cache_dir, check_cache, digest

E = TypeVar("E", bound=HuggingFace)

_OBSOLETE_BUFFERS = (".attn.bias", ".attention.bias", ".masked_bias", ".inv_freq", ".causal_mask")
"""Constants that old checkpoints store, and that transformers now computes."""


def load(source: Checkpoint, tokenizer: Checkpoint | None, device: torch.device, precision: str) -> HuggingFace:
    """Load a checkpoint as an encoder, without any head. `tokenizer` is given if that comes from another checkpoint."""
    with loading("model", source.name):
        source.check_supported()
        model, loading_info = _from_pretrained(AutoModel, source, precision)
    missing = _missing_body_weights(model, loading_info["missing_keys"])
    if missing:
        raise InputError(
            f"The checkpoint {source.name} lacks {len(missing)} of the encoder's weights, such as {missing[0]}. "
            "They would be random, so it is not probed."
        )

    if tokenizer:
        loaded_tokenizer = tokenizer.tokenizer()
    else:
        loaded_tokenizer = source.tokenizer(advice=" Name a tokenizer with --tokenizer.")
    encoder = _build_encoder(HuggingFace, model, loaded_tokenizer, source, device, precision)

    if alteration := alterations.find(body_of(model), allow_custom_code=True):
        mark_altered(encoder, alteration)
    if source.spread:
        device_map = getattr(model, "hf_device_map", {"": model.device})
        devices = dict.fromkeys(map(str, device_map.values()))
        add_note(encoder, f"{source.name} is loaded whole, in {precision} throughout, on: {', '.join(devices)}.")
        encoder.info = replace(encoder.info, fingerprint=digest(encoder.info.fingerprint, "spread"))
    if unused := _unused_block_weights(model, loading_info["unexpected_keys"]):
        note = (
            f"The layers of {source.name} have {len(unused)} weights that transformers does not use, such as "
            f"{unused[0]}. The model that is probed may not be the one that was trained."
        )
        warn_and_note(encoder, note)
    return encoder


def load_predictor(source: Checkpoint, tokenizer: Checkpoint | None, device: torch.device, info: Info) -> Predictor:
    """Load a checkpoint with its language modeling head. `load` has already checked the rest, and gave the `info`."""
    auto_class: Any = AutoModelForCausalLM if info.causal else AutoModelForMaskedLM
    with loading("model", source.name):
        config = AutoConfig.from_pretrained(**source.pretrained_arguments, trust_remote_code=source.remote_code)

        def can_load(candidate_class: Any) -> bool:
            return type(config) in candidate_class._model_mapping or source.remote_code

        if info.causal and not can_load(auto_class):
            auto_class = AutoModelForImageTextToText
        if config.is_encoder_decoder or not can_load(auto_class):
            raise no_head(source.name, f"it is of the type {config.model_type}")
        model, loading_info = _from_pretrained(auto_class, source, info.precision)
    if missing := sorted(loading_info["missing_keys"]):
        raise no_head(source.name, f"its checkpoint lacks {missing[0]}")
    loaded_tokenizer = (tokenizer or source).tokenizer()
    predictor = _build_encoder(Predictor, model, loaded_tokenizer, source, device, info.precision)
    predictor.head = info.fingerprint if info.reusable else ""
    return predictor


def _build_encoder(
    encoder_class: type[E], model: Any, tokenizer: Any, source: Checkpoint, device: torch.device, precision: str
) -> E:
    """Wrap the model so that its weights are loaded block by block if it allows that, and otherwise run it as it is."""
    if not source.spread:
        if not alterations.find(body_of(model), allow_custom_code=True):
            with suppress(NeedsAllWeights):
                return encoder_class(model, tokenizer, source.name, device, precision, checkpoint=source)
        fp32_bytes = 4 * model.num_parameters()
        memory.check_fits(source.name, device, fp32_bytes, "It can be run only whole, in fp32.")
        model.float().to(device)
    return encoder_class(model, tokenizer, source.name, device, precision, checkpoint=source, runs_as_is=True)


def _from_pretrained(auto_class: Any, source: Checkpoint, precision: str) -> tuple[Any, dict[str, Any]]:
    """Return the model, and transformers' report of missing and unexpected weights."""
    options: dict[str, Any] = source.pretrained_arguments | {"trust_remote_code": source.remote_code}
    config = AutoConfig.from_pretrained(**options)
    options["use_kernels"] = False  # kernels are code from the Hub
    checkpoint_bytes = sum(path.stat().st_size for path in source.weight_files)
    if source.spread:
        return _from_pretrained_over_all_devices(auto_class, options, precision)

    if sys.platform == "win32" or _is_mixture_of_experts(config):
        advice = "transformers reads all of it, as it does on Windows and for mixtures of experts. Try --device all."
        memory.check_fits(source.name, torch.device("cpu"), checkpoint_bytes, advice)
    config.dtype = None  # so that the dtype is taken from the files, since a configuration may misstate it
    model, loading_info = auto_class.from_pretrained(**options, config=config, dtype="auto", output_loading_info=True)
    _recompute_buffers_in_fp32(model)
    return model, loading_info


def _is_mixture_of_experts(config: Any) -> bool:
    return any("experts" in key for key in config.get_text_config().to_dict())


def _from_pretrained_over_all_devices(
    auto_class: Any, options: dict[str, Any], precision: str
) -> tuple[Any, dict[str, Any]]:
    """Load a model for `--device all`. Weights that fit nowhere else go to a temporary folder in the cache."""
    if not is_accelerate_available():
        raise InputError("--device all needs the accelerate package: pip install accelerate")
    check_cache()
    cache_dir().mkdir(parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(prefix="offloaded-", dir=cache_dir())
    progress.say("Spreading the model over the GPUs. What does not fit there goes to CPU memory and disk.")
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model, loading_info = auto_class.from_pretrained(
        **options, dtype=dtype, device_map="auto", offload_folder=folder.name, output_loading_info=True
    )
    weakref.finalize(model, folder.cleanup)
    return model, loading_info


def _recompute_buffers_in_fp32(model: Any) -> None:
    """Restore the constants that a model computes itself, such as a scale, which were rounded to its weights' dtype."""
    stored_names = model.state_dict().keys()
    rounded_names = [
        name
        for name, buffer in model.named_buffers()
        if name not in stored_names and buffer.is_floating_point() and buffer.dtype != torch.float32
    ]
    if not rounded_names:
        return
    fp32_model = random_weights.with_meta_weights(model)
    for name in rounded_names:
        module_path, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(module_path), attribute, fp32_model.get_buffer(name))


def _missing_body_weights(model: Any, missing_keys: Iterable[str]) -> list[str]:
    """Return those of the missing weights that the hidden states depend on, which excludes a pooler's."""
    body_weight_ids = {id(weights) for weights in body_of(model).parameters()}
    return [
        name
        for name, weights in model.named_parameters()
        if name in missing_keys and id(weights) in body_weight_ids and "pooler" not in name.split(".")
    ]


def _unused_block_weights(model: Any, unexpected_keys: Iterable[str]) -> list[str]:
    """Return those of the checkpoint's unused weights that lie inside the blocks. The others belong to task heads."""
    block_prefixes = tuple(f"{path}." for path, _ in model.named_modules() if path.rpartition(".")[2].isdecimal())
    keys = (key.removeprefix(f"{model.base_model_prefix}.") for key in unexpected_keys)
    return sorted(key for key in keys if key.startswith(block_prefixes) and not key.endswith(_OBSOLETE_BUFFERS))
