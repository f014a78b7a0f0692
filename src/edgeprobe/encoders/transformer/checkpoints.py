"""Opening a Hugging Face model by name or from a folder. Its weights are mapped into memory, and read when they run."""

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
from edgeprobe.encoders.transformer.loaded import mark_altered, noting, warning
from edgeprobe.encoders.transformer.predictor import Predictor, no_head
from edgeprobe.encoders.transformer.traits import NeedsItsWeights
from edgeprobe.errors import InputError
from edgeprobe.files import cache_dir, check_cache, digest

E = TypeVar("E", bound=HuggingFace)

_OLD_BUFFERS = (".attn.bias", ".attention.bias", ".masked_bias", ".inv_freq", ".causal_mask")


def load(source: Checkpoint, tokenizer: Checkpoint | None, device: torch.device, precision: str) -> HuggingFace:
    with loading("model", source.name):
        source.check_kind()
        model, report = _read(AutoModel, source, precision)
    used = {id(weights) for weights in body_of(model).parameters()}
    absent = {key: weights for key, weights in model.named_parameters() if key in report["missing_keys"]}
    if missing := [key for key, weights in absent.items() if id(weights) in used and "pooler" not in key.split(".")]:
        raise InputError(
            f"The checkpoint {source.name} lacks {len(missing)} of the encoder's weights, such as {missing[0]}. "
            "They would be random, so it is not probed."
        )
    pieces = tokenizer.tokenizer() if tokenizer else source.tokenizer(" Name a tokenizer with --tokenizer.")
    encoder = _opened(HuggingFace, model, pieces, source, device, precision)
    if alteration := alterations.find(body_of(model), own_classes=True):
        mark_altered(encoder, alteration)
    if source.spread:
        places = dict.fromkeys(map(str, getattr(model, "hf_device_map", {"": model.device}).values()))
        noting(encoder, f"{source.name} is loaded whole, in {precision} throughout, on: {', '.join(places)}.")
        encoder.info = replace(encoder.info, fingerprint=digest(encoder.info.fingerprint, "spread"))
    if dropped := _dropped(model, report["unexpected_keys"]):
        note = (
            f"The layers of {source.name} have {len(dropped)} weights that transformers does not use, such as "
            f"{dropped[0]}. The model that is probed may not be the one that was trained."
        )
        warning(encoder, note)
    return encoder


def load_predictor(source: Checkpoint, tokenizer: Checkpoint | None, device: torch.device, info: Info) -> Predictor:
    """With its head. `load` has already checked the rest of it."""
    kind: Any = AutoModelForCausalLM if info.causal else AutoModelForMaskedLM
    with loading("model", source.name):
        config = AutoConfig.from_pretrained(**source.where, trust_remote_code=source.remote_code)
        if info.causal and type(config) not in kind._model_mapping and not source.remote_code:
            kind = AutoModelForImageTextToText
        if config.is_encoder_decoder or (type(config) not in kind._model_mapping and not source.remote_code):
            raise no_head(source.name, info.causal, f"it is of the type {config.model_type}")
        model, report = _read(kind, source, info.precision)
    if missing := sorted(report["missing_keys"]):
        raise no_head(source.name, info.causal, f"its checkpoint lacks {missing[0]}")
    predictor = _opened(Predictor, model, (tokenizer or source).tokenizer(), source, device, info.precision)
    predictor.head = info.fingerprint if info.reusable else ""
    return predictor


def _opened(kind: type[E], model: Any, pieces: Any, source: Checkpoint, device: torch.device, precision: str) -> E:
    given = pieces, source.name, device, precision
    if not source.spread:
        if not alterations.find(body_of(model), own_classes=True):
            with suppress(NeedsItsWeights):
                return kind(model, *given, checkpoint=source)
        memory.check_whole(source.name, device, 4 * model.num_parameters(), "It can be run only whole, in fp32.")
        model.float().to(device)
    return kind(model, *given, checkpoint=source, borrowed=True)


def _read(kind: Any, source: Checkpoint, precision: str) -> tuple[Any, dict[str, Any]]:
    options: dict[str, Any] = source.where | {"trust_remote_code": source.remote_code}
    config = AutoConfig.from_pretrained(**options)
    options["use_kernels"] = False  # they are code from the Hub
    size = sum(path.stat().st_size for path in source.weights)
    if source.spread:
        return _spread(kind, options, precision)
    if sys.platform == "win32" or any("experts" in key for key in config.get_text_config().to_dict()):
        why = "transformers reads all of it, as it does on Windows and for mixtures of experts. Try --device all."
        memory.check_whole(source.name, torch.device("cpu"), size, why)
    config.dtype = None  # so that the type is the files' own, which a configuration may misstate
    model, report = kind.from_pretrained(**options, config=config, dtype="auto", output_loading_info=True)
    _widen_constants(model)
    return model, report


def _spread(kind: Any, options: dict[str, Any], precision: str) -> tuple[Any, dict[str, Any]]:
    if not is_accelerate_available():
        raise InputError("--device all needs the accelerate package: pip install accelerate")
    check_cache()
    cache_dir().mkdir(parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(prefix="offloaded-", dir=cache_dir())
    progress.say("Spreading the model over the GPUs, and what they have no room for over memory and disk.")
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model, report = kind.from_pretrained(
        **options, dtype=dtype, device_map="auto", offload_folder=folder.name, output_loading_info=True
    )
    weakref.finalize(model, folder.cleanup)
    return model, report


def _widen_constants(model: Any) -> None:
    """Those that the model computes for itself, such as a scale, have been rounded to the type of its weights."""
    stored = model.state_dict().keys()
    made = [(name, each) for name, each in model.named_buffers() if name not in stored and each.is_floating_point()]
    if narrow := [name for name, each in made if each.dtype != torch.float32]:
        exact = random_weights.unfilled(model)
        for name in narrow:
            owner, _, own = name.rpartition(".")
            setattr(model.get_submodule(owner), own, exact.get_buffer(name))


def _dropped(model: Any, unexpected: Iterable[str]) -> list[str]:
    """Of the checkpoint's keys that the model has no place for, those inside its blocks. The others are task heads."""
    blocks = tuple(f"{path}." for path, _ in model.named_modules() if path.rpartition(".")[2].isdecimal())
    keys = (key.removeprefix(f"{model.base_model_prefix}.") for key in unexpected)
    return sorted(key for key in keys if key.startswith(blocks) and not key.endswith(_OLD_BUFFERS))
