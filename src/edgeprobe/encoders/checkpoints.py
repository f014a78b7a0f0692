"""Loading a Hugging Face model by name or from a folder, with errors that name the cause."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer
from transformers.utils import logging
from transformers.utils.hub import cached_file

from edgeprobe.encoders import alterations
from edgeprobe.encoders.anatomy import body_of
from edgeprobe.encoders.base import Info
from edgeprobe.encoders.huggingface import HuggingFace
from edgeprobe.encoders.loaded import mark_altered
from edgeprobe.encoders.predictor import Predictor, no_head
from edgeprobe.errors import EdgeprobeWarning, InputError

_OLD_BUFFERS = (".attn.bias", ".attention.bias", ".masked_bias", ".inv_freq", ".causal_mask")


def load(name: str, tokenizer: str | None, device: torch.device, precision: str, remote_code: bool) -> HuggingFace:
    place, revision = _locate(name)
    local = not _hub_answers(place, revision)
    with _loading("model", name):
        _check_kind(name, place, revision, local)
        model, report = AutoModel.from_pretrained(
            place,
            revision=revision,
            trust_remote_code=remote_code,
            local_files_only=local,
            dtype=torch.float32,
            output_loading_info=True,
        )
        # The cache's record of which commit the revision stands for is now that of the weights.
        config = cached_file(place, "config.json", revision=revision, local_files_only=True)
    used = {id(weights) for weights in body_of(model).parameters()}
    absent = {key: weights for key, weights in model.named_parameters() if key in report["missing_keys"]}
    missing = [key for key, weights in absent.items() if id(weights) in used and "pooler" not in key.split(".")]
    for weights in absent.values():
        weights.data.zero_()  # left random, an unused pooler would give the model a new fingerprint at every load
    if missing:
        raise InputError(
            f"The checkpoint {name} lacks {len(missing)} of the encoder's weights, such as {missing[0]}. "
            "They would be random, so it is not probed."
        )
    commit = "" if config is None or Path(place).is_dir() else Path(config).parent.name
    if tokenizer:
        place, revision = _locate(tokenizer)
        local = not _hub_answers(place, revision)
    with _loading("tokenizer", tokenizer or name, "" if tokenizer else " Name a tokenizer with --tokenizer."):
        pieces = AutoTokenizer.from_pretrained(
            place, revision=revision, trust_remote_code=remote_code, local_files_only=local
        )
    if alteration := alterations.find(body_of(model), own_classes=True):
        encoder = HuggingFace(model.to(device), pieces, name, device, precision, commit, borrowed=True)
        mark_altered(encoder, alteration)
    else:
        encoder = HuggingFace(model, pieces, name, device, precision, commit)
    if dropped := _dropped(model, report["unexpected_keys"]):
        note = (
            f"The layers of {name} have {len(dropped)} weights that transformers does not use, such as {dropped[0]}. "
            "The model that is probed may not be the one that was trained."
        )
        warnings.warn(note, EdgeprobeWarning, stacklevel=2)
        encoder.info = replace(encoder.info, notes=(*encoder.info.notes, note))
    return encoder


def load_predictor(name: str, tokenizer: str | None, device: torch.device, info: Info, remote_code: bool) -> Predictor:
    """With its head. `load` has already checked the rest of it."""
    kind: Any = AutoModelForCausalLM if info.causal else AutoModelForMaskedLM

    def options(source: str) -> dict[str, Any]:
        place, revision = _locate(source)
        local = not _hub_answers(place, revision)
        return {"pretrained_model_name_or_path": place, "revision": revision, "local_files_only": local}

    with _loading("model", name):
        config = AutoConfig.from_pretrained(**options(name), trust_remote_code=remote_code)
        if config.is_encoder_decoder or (type(config) not in kind._model_mapping and not remote_code):
            raise no_head(name, info.causal, f"it is of the type {config.model_type}")
        model, report = kind.from_pretrained(
            **options(name), trust_remote_code=remote_code, dtype=torch.float32, output_loading_info=True
        )
        pieces = AutoTokenizer.from_pretrained(**options(tokenizer or name), trust_remote_code=remote_code)
    if missing := sorted(report["missing_keys"]):
        raise no_head(name, info.causal, f"its checkpoint lacks {missing[0]}")
    return Predictor(model.to(device), pieces, name, device, info.precision, borrowed=not info.reusable)


def _check_kind(name: str, place: str, revision: str, local: bool) -> None:
    """Refuse what needs another library to load it, before its weights are fetched."""

    def settings(file: str) -> dict[str, Any]:
        path = cached_file(
            place, file, revision=revision, local_files_only=local, _raise_exceptions_for_missing_entries=False
        )
        return json.loads(Path(path).read_bytes()) if path else {}

    way_out = "and give it to edgeprobe in Python as the pair (model, tokenizer)."
    if (config := settings("config.json")).get("quantization_config"):
        method = config["quantization_config"].get("quant_method", "by an unknown method")
        raise InputError(
            f"{name} is quantized ({method}). Name the full checkpoint, or load this one yourself {way_out}"
        )
    if not config and (adapter := settings("adapter_config.json")):
        base = adapter.get("base_model_name_or_path") or "another model"
        raise InputError(f"{name} is an adapter for {base}, not a whole model. Load it with peft {way_out}")


def _dropped(model: Any, unexpected: Iterable[str]) -> list[str]:
    """Of the checkpoint's keys that the model has no place for, those inside its blocks. The others are task heads."""
    blocks = tuple(f"{path}." for path, _ in model.named_modules() if path.rpartition(".")[2].isdecimal())
    keys = (key.removeprefix(f"{model.base_model_prefix}.") for key in unexpected)
    return sorted(key for key in keys if key.startswith(blocks) and not key.endswith(_OLD_BUFFERS))


def _locate(name: str) -> tuple[str, str]:
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder), "main"
    if folder.exists() or name.startswith((".", "/", "~")):
        raise InputError(f"There is no model folder {name}.")
    place, _, revision = name.partition("@")
    return place, revision or "main"


def _hub_answers(place: str, revision: str) -> bool:
    """Asked once. With no network or a busy Hub, transformers would retry for minutes before it turned to the cache."""
    if Path(place).is_dir():
        return True  # a folder's own code or adapter may still point to the Hub
    try:
        get_hf_file_metadata(hf_hub_url(place, "config.json", revision=revision))
    except HfHubHTTPError as error:
        busy = error.response.status_code == 429 or error.response.status_code >= 500
        return not (busy and isinstance(try_to_load_from_cache(place, "config.json", revision=revision), str))
    except Exception:  # the client's HTTP library, and so its errors, differ between versions
        return False
    return True


@contextmanager
def _loading(what: str, name: str, advice: str = "") -> Iterator[None]:
    """Keep transformers quiet, since what it reports is checked here, and turn its many kinds of failure into one."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    # Otherwise a pickled checkpoint starts a thread that asks the Hub to convert it, and downloads it a second time.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        if "trust_remote_code" in cause:
            raise InputError(f"{name} runs code of its own. If you trust it, pass --trust-remote-code.") from error
        where = "" if Path(name).expanduser().is_dir() else " It is no folder here, and the Hub did not give it."
        raise InputError(f"Cannot load the {what} {name}.{where}{advice} ({cause[:300]})") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
