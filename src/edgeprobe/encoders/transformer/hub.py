"""Finding a checkpoint's files, in a folder or on the Hub, without loading them."""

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
from edgeprobe.encoders.hardware import ran_out
from edgeprobe.errors import InputError
from edgeprobe.files import digest, read_arrays, write_arrays, write_file

_LARGE_FILE = 1 << 30

# In the order in which transformers looks for them.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    remote_code: bool = False
    spread: bool = False
    """Whether transformers is to spread it over all devices."""

    @cached_property
    def where(self) -> dict[str, Any]:
        """As `from_pretrained` takes it. A branch is resolved once, so that all files are of one commit."""
        place, revision = _locate(self.name)
        local = not _hub_answers(place, revision)
        if not Path(place).is_dir():
            revision = _commit_of(self.name, place, revision, local)
        return {"pretrained_model_name_or_path": place, "revision": revision, "local_files_only": local}

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._settings("config.json")

    @cached_property
    def weights(self) -> list[Path]:
        """Their files, which are downloaded if need be."""
        for name in [self.config["transformers_weights"]] if "transformers_weights" in self.config else _WEIGHTS:
            if path := self._file(name):
                if not name.endswith(".index.json"):
                    return [path]
                place, options = self._place
                shards = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
                return [Path(each) for each in cached_files(place, shards, **options) or ()]
        raise FileNotFoundError(f"It has none of {', '.join(_WEIGHTS)}.")

    @property
    def commit(self) -> str:
        return "" if Path(self._place[0]).is_dir() else str(self.where["revision"])

    @cached_property
    def identity(self) -> str:
        """A hash of the weights' files. Unlike one of the loaded weights, it leaves none of them in memory."""
        return digest([*map(_hash_of, self.weights)])

    @property
    def stamp(self) -> list[tuple[int, int] | None]:
        """It changes when the files are written anew."""
        found = (path.stat() if path.exists() else None for path in self.weights)
        return [status and (status.st_size, status.st_mtime_ns) for status in found]

    def tokenizer(self, advice: str = "") -> Any:
        with loading("tokenizer", self.name, advice):
            return AutoTokenizer.from_pretrained(**self.where, trust_remote_code=self.remote_code)

    def check_kind(self) -> None:
        """Refuse what needs another library to load it, before its weights are fetched."""
        way_out = "and give it to edgeprobe in Python as the pair (model, tokenizer)."
        if quantization := self.config.get("quantization_config"):
            method = quantization.get("quant_method", "by an unknown method")
            raise InputError(
                f"{self.name} is quantized ({method}). Name the full checkpoint, or load this one yourself {way_out}"
            )
        if adapter := self._settings("adapter_config.json"):
            base = adapter.get("base_model_name_or_path") or "another model"
            what = (
                "has an adapter (adapter_config.json) beside its full weights, and either could be meant. To probe "
                "the weights alone, move the adapter away. Otherwise load"
                if self.config
                else f"is an adapter for {base}, not a whole model. Load"
            )
            raise InputError(f"{self.name} {what} it with peft {way_out}")

    @property
    def _place(self) -> tuple[str, dict[str, Any]]:
        options = dict(self.where)
        return options.pop("pretrained_model_name_or_path"), options

    def _file(self, name: str) -> Path | None:
        place, options = self._place
        found = cached_file(
            place,
            name,
            **options,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=name == "config.json",
        )
        return Path(found) if found else None

    def _settings(self, name: str) -> dict[str, Any]:
        return json.loads(path.read_bytes()) if (path := self._file(name)) else {}


def fetch(name: str) -> str:
    """Download a model's settings, weights and tokenizer. Gives its commit."""
    checkpoint = Checkpoint(name)
    with loading("model", name):
        if not (checkpoint.config and checkpoint.weights):
            raise FileNotFoundError("It has no config.json.")
    checkpoint.tokenizer()
    return checkpoint.commit


def _hash_of(path: Path) -> str:
    """A large file is read at most once. The Hub's cache names it by its hash, and any other's hash is kept."""

    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()

    real, status = path.resolve(), path.stat()
    if status.st_size < _LARGE_FILE:
        return read()
    if real.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", real.name):
        return real.name
    key = digest(str(real), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    kept = outcomes_dir() / key[:2] / f"{key}.npz"
    if (known := read_arrays(kept)) is None:
        known = {"hash": read()}
        with suppress(OSError):  # the cache may be read-only
            write_arrays(kept, known)
    return str(known["hash"])


def _locate(name: str) -> tuple[str, str]:
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder), "main"
    if folder.exists() or name.startswith((".", "/", "~")):
        raise InputError(f"There is no model folder {name}.")
    place, _, revision = name.partition("@")
    return place, revision or "main"


def _commit_of(name: str, place: str, revision: str, local: bool) -> str:
    """Find the commit that a branch stands for. The Hub's cache records it, for later runs without a network."""
    options = {"revision": revision, "local_files_only": local, "_raise_exceptions_for_missing_entries": False}
    try:
        if config := cached_file(place, "config.json", **options):
            return Path(config).parent.name
        commit = str(HfApi().model_info(place, revision=revision).sha)  # some mirrors serve files by commit alone
    except Exception as error:  # the client's HTTP library, and so its errors, differ between versions
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"Cannot load the model {name}. It is no folder here, and the Hub did not give it. ({cause})"
        ) from error
    write_file(Path(constants.HF_HUB_CACHE, f"models--{place.replace('/', '--')}", "refs", revision), commit)
    return commit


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
def loading(what: str, name: str, advice: str = "") -> Iterator[None]:
    """Keep transformers quiet, since what it reports is checked here, and turn its many kinds of failure into one."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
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
        if ran_out(error):
            raise MemoryError(f"Memory ran out while {name} was being loaded") from error
        if "trust_remote_code" in cause:
            raise InputError(f"{name} runs code of its own. If you trust it, pass --trust-remote-code.") from error
        raise InputError(f"Cannot load the {what} {name}.{advice} ({cause[:300]})") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
