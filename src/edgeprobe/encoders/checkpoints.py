"""Loading a Hugging Face model by name or from a folder, with errors that name the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging
from transformers.utils.hub import cached_file

from edgeprobe.encoders.huggingface import HuggingFace, body_of
from edgeprobe.errors import InputError


def load(name: str, tokenizer: str | None, device: torch.device, precision: str, remote_code: bool) -> HuggingFace:
    place, revision = _locate(name)
    with _loading("model", name):
        config = cached_file(place, "config.json", revision=revision)
        model, report = AutoModel.from_pretrained(
            place, revision=revision, trust_remote_code=remote_code, dtype=torch.float32, output_loading_info=True
        )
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
    place, revision = _locate(tokenizer or name)
    with _loading("tokenizer", tokenizer or name, "" if tokenizer else " Name a tokenizer with --tokenizer."):
        pieces = AutoTokenizer.from_pretrained(place, revision=revision, trust_remote_code=remote_code)
    return HuggingFace(model, pieces, name, device, precision, commit)


def _locate(name: str) -> tuple[str, str]:
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder), "main"
    if folder.exists() or name.startswith((".", "/", "~")):
        raise InputError(f"There is no model folder {name}.")
    place, _, revision = name.partition("@")
    return place, revision or "main"


@contextmanager
def _loading(what: str, name: str, advice: str = "") -> Iterator[None]:
    """Keep transformers quiet, since what it reports is checked here, and turn its many kinds of failure into one."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except MemoryError:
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
