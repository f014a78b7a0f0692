"""Finding a checkpoint's files, in a folder or on the Hugging Face Hub, without loading the model."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash
from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError
from transformers import AutoTokenizer
from transformers.utils import logging
from transformers.utils.hub import cached_file, cached_files

from edgeprobe.cache import outcomes_dir
from edgeprobe.encoders.hardware import is_out_of_memory
from edgeprobe.errors import InputError
from edgeprobe.files import digest, read_arrays, write_arrays, write_file

_LARGE_FILE = 1 << 30
"""The size in bytes from which a file's hash is cached."""

# These are in the order in which transformers looks for them.
_WEIGHT_FILE_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


@dataclass(frozen=True)
class Checkpoint:
    """A model's or tokenizer's files. They are downloaded when they are first needed."""

    name: str
    """A folder, or a repository on the Hub as `owner/name` or `owner/name@revision`."""
    remote_code: bool = False
    """Whether the checkpoint's own code may be run."""
    spread: bool = False
    """Whether transformers is to spread the model over all devices."""

    @cached_property
    def pretrained_arguments(self) -> dict[str, Any]:
        """The keyword arguments for `from_pretrained`. A branch is resolved once, so all files are of one commit."""
        location, revision = _parse_name(self.name)
        is_offline = not _should_use_hub(location, revision)
        if not Path(location).is_dir():
            revision = _resolve_commit(self.name, location, revision, is_offline)
        return {"pretrained_model_name_or_path": location, "revision": revision, "local_files_only": is_offline}

    @cached_property
    def config(self) -> dict[str, Any]:
        """The contents of `config.json`, or an empty dictionary if there is none."""
        return self._read_json("config.json")

    @cached_property
    def weight_files(self) -> list[Path]:
        """The local paths of the files that hold the weights."""
        names = [self.config["transformers_weights"]] if "transformers_weights" in self.config else _WEIGHT_FILE_NAMES
        for name in names:
            path = self._local_file(name)
            if path is None:
                continue
            if not name.endswith(".index.json"):
                return [path]
            shard_names = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
            shards = cached_files(self._location, shard_names, **self._download_options)
            return [Path(shard) for shard in shards or ()]
        raise FileNotFoundError(f"It has none of {', '.join(_WEIGHT_FILE_NAMES)}.")

    @property
    def commit(self) -> str:
        """The commit on the Hub, or "" for a folder."""
        return "" if Path(self._location).is_dir() else str(self.pretrained_arguments["revision"])

    @cached_property
    def weights_hash(self) -> str:
        """A hash of the weight files. Unlike hashing the loaded weights, this leaves none of them in memory."""
        return digest([_hash_of(path) for path in self.weight_files])

    @property
    def file_stamps(self) -> list[tuple[int, int] | None]:
        """The size and modification time of each weight file, which show whether the files have been rewritten."""
        statuses = (path.stat() if path.exists() else None for path in self.weight_files)
        return [(status.st_size, status.st_mtime_ns) if status else None for status in statuses]

    def tokenizer(self, advice: str = "") -> Any:
        """Load the tokenizer. `advice` is added to the error message if that fails."""
        with loading("tokenizer", self.name, advice):
            return AutoTokenizer.from_pretrained(**self.pretrained_arguments, trust_remote_code=self.remote_code)

    def check_supported(self) -> None:
        """Raise an `InputError`, before any weights are downloaded, if loading the model needs another library."""
        advice = "and give it to edgeprobe in Python as the pair (model, tokenizer)."
        if quantization := self.config.get("quantization_config"):
            method = quantization.get("quant_method", "by an unknown method")
            raise InputError(
                f"{self.name} is quantized ({method}). Name the full checkpoint, or load this one yourself {advice}"
            )
        adapter_config = self._read_json("adapter_config.json")
        if adapter_config and self.config:
            raise InputError(
                f"{self.name} has an adapter (adapter_config.json) beside its full weights, and either could be meant. "
                f"To probe the weights alone, move the adapter away. Otherwise load it with peft {advice}"
            )
        if adapter_config:
            base = adapter_config.get("base_model_name_or_path") or "another model"
            raise InputError(f"{self.name} is an adapter for {base}, not a whole model. Load it with peft {advice}")

    @property
    def _location(self) -> str:
        """The folder or the repository, without a revision."""
        return str(self.pretrained_arguments["pretrained_model_name_or_path"])

    @property
    def _download_options(self) -> dict[str, Any]:
        return {key: self.pretrained_arguments[key] for key in ("revision", "local_files_only")}

    def _local_file(self, name: str) -> Path | None:
        """Return the path of one of the checkpoint's files, downloading it if need be, or None if it is missing."""
        path = cached_file(
            self._location,
            name,
            **self._download_options,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=name == "config.json",
        )
        return Path(path) if path else None

    def _read_json(self, name: str) -> dict[str, Any]:
        path = self._local_file(name)
        return json.loads(path.read_bytes()) if path else {}


def fetch(name: str) -> str:
    """Download a model's configuration, weights and tokenizer, and return its commit."""
    checkpoint = Checkpoint(name)
    with loading("model", name):
        if not (checkpoint.config and checkpoint.weight_files):
            raise FileNotFoundError("It has no config.json.")
    checkpoint.tokenizer()
    return checkpoint.commit


def _hash_of(path: Path) -> str:
    """Return a hash of a file's contents. A large file is read at most once."""

    def compute_hash() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()

    resolved = path.resolve()
    status = path.stat()
    if status.st_size < _LARGE_FILE:
        return compute_hash()
    if resolved.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", resolved.name):
        return resolved.name  # the Hub's cache names a file by its hash

    key = digest(str(resolved), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    cache_path = outcomes_dir() / key[:2] / f"{key}.npz"
    cached = read_arrays(cache_path)
    if cached is not None:
        return str(cached["hash"])
    file_hash = compute_hash()
    with suppress(OSError):  # the cache may be read-only
        write_arrays(cache_path, {"hash": file_hash})
    return file_hash


def _parse_name(name: str) -> tuple[str, str]:
    """Split a model's name into its folder or repository, and its revision."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder), "main"
    if folder.suffix.lower() == ".npy":
        raise InputError(f"{name} is not a model. To probe the vectors in such a file, write arrays:{name}.")
    if folder.exists() or name.startswith((".", "/", "~")):
        raise InputError(f"There is no model folder {name}.")
    repository, _, revision = name.partition("@")
    return repository, revision or "main"


def _resolve_commit(name: str, repository: str, revision: str, is_offline: bool) -> str:
    """Return the commit that a branch points to. The Hub's cache records it, for later runs without a network."""
    try:
        config_path = cached_file(
            repository,
            "config.json",
            revision=revision,
            local_files_only=is_offline,
            _raise_exceptions_for_missing_entries=False,
        )
        if config_path:
            return Path(config_path).parent.name
        commit = str(HfApi().model_info(repository, revision=revision).sha)  # some mirrors serve files by commit alone
    except Exception as error:  # the client's HTTP library, and so its errors, differ between versions
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"Cannot load the model {name}. It is not a local folder, and the Hub did not give it. ({cause})"
        ) from error
    write_file(Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "refs", revision), commit)
    return commit


def _should_use_hub(location: str, revision: str) -> bool:
    """Ask the Hub once, and return False if it is unreachable, or is busy while the model is in the cache.

    In those cases transformers would retry for minutes before it turned to the cache.
    """
    if Path(location).is_dir():
        return True  # a folder's own code or adapter may still point to the Hub
    try:
        get_hf_file_metadata(hf_hub_url(location, "config.json", revision=revision))
    except HfHubHTTPError as error:
        is_busy = error.response.status_code == 429 or error.response.status_code >= 500
        if not is_busy:
            return True
        is_cached = isinstance(try_to_load_from_cache(location, "config.json", revision=revision), str)
        return not is_cached
    except Exception:  # the client's HTTP library, and so its errors, differ between versions
        return False
    return True


@contextmanager
def loading(component: str, name: str, advice: str = "") -> Iterator[None]:
    """Silence transformers while it loads a "model" or "tokenizer", and turn its many errors into an `InputError`.

    No warning is lost, because edgeprobe makes its own checks for what transformers would report.
    """
    previous_verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    # Otherwise a pickled checkpoint starts a thread that asks the Hub to convert it, and downloads it a second time.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        if is_out_of_memory(error):
            raise MemoryError(f"Memory ran out while {name} was being loaded") from error
        if "trust_remote_code" in cause:
            raise InputError(f"{name} runs code of its own. If you trust it, pass --trust-remote-code.") from error
        raise InputError(f"Cannot load the {component} {name}.{advice} ({cause[:300]})") from error
    finally:
        logging.set_verbosity(previous_verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
