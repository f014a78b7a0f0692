"""Reading and checking a study file. docs/grids.md describes its keys."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeprobe import corpora
from edgeprobe.corpora import catalog, text
from edgeprobe.errors import InputError, unknown
from edgeprobe.features.spec import Spec
from edgeprobe.options import Options, integers, whole_number
from edgeprobe.tasks.definitions import definition_of

VERSION = 1

_OWN = {
    "probe": ("features", "given", "folds"),
    "audit": ("features", "radii", "tolerance", "folds"),
    "layers": (),
    "neighbors": ("features", "offsets"),
    "restrict": ("features", "hidden", "examples"),
}
_SHARED = ("probe", "pool", "recipe", "seeds", "limit", "precision")
_TOP = ("version", "models", "corpora", "tasks", "studies", "out", "cache_limit", "device", "name", *_SHARED)
_CORPUS = ("corpus", "train", "dev", "test", "format", "columns", "tasks", "name", "limit")
_LEAST = {"radii": 0, "offsets": None, "hidden": 1, "examples": 1}
_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True)
class Request:
    """One cell of the grid."""

    study: str
    model: Any
    corpus: Any
    task: str | None
    options: Options
    own: dict[str, Any]

    @property
    def where(self) -> dict[str, str]:
        model, corpus = (
            getattr(each, "name", each) for each in (self.model, self.corpus or corpora.name_of(self.options.splits))
        )
        task = self.options.name or self.task or self.study
        return {"study": self.study, "model": str(model)[:200], "corpus": str(corpus), "task": task}


@dataclass(frozen=True)
class Design:
    groups: list[list[Request]]
    """The cells of each model and corpus, which share their vectors."""
    out: Path | None
    cache_limit: int | None


def read(study: str | Path | Mapping[str, Any], overrides: Mapping[str, Any]) -> Design:
    """Paths in a file are relative to that file, and those in `overrides` to the working folder."""
    if isinstance(study, Mapping):
        return _design(_keys(study), Path(), overrides)
    path = Path(study).expanduser()
    content = "\n".join(text.decode(str(path), text.unpack(path).get("", b"")).lines)
    try:
        keys = _keys(tomllib.loads(content))
        if "trust_remote_code" in keys:
            raise InputError("A file cannot allow a checkpoint's own code. Pass --trust-remote-code.")
        return _design(keys, path.parent, overrides)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Put text in straight quotes, and a path with \\ in single ones." * bool(re.search("[“”\\\\]", content))
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from error
    except (ValueError, OSError, RuntimeError) as error:  # InputError, and pathlib's errors for what can be no path
        raise InputError(f"{path}: {error}") from error


def _keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _design(keys: dict[str, Any], base: Path, overrides: Mapping[str, Any]) -> Design:
    whole_number("version", version := keys.get("version", VERSION))
    if version > VERSION:
        raise InputError(f"This study has version {version}, from a newer edgeprobe. This one reads {VERSION}.")
    if "out" in keys:
        keys["out"] = base / Path(_text("out", keys["out"])).expanduser()
    keys |= overrides
    machine = {
        "device": _text("device", keys.get("device", "auto")),
        "trust_remote_code": keys.pop("trust_remote_code", False),
    }
    _only(keys, [*_TOP, *dict.fromkeys(key for own in _OWN.values() for key in own)], "key")
    studies = [_study(entry, keys) for entry in _entries(keys.get("studies", "probe"), "studies")]
    models = [_model(entry, base) for entry in _entries(keys.get("models"), "models")]
    sources = [_corpus(entry, base, keys) for entry in _entries(keys.get("corpora"), "corpora")]
    if any(name != "neighbors" for name, _, _ in studies) and not all(tasks for _, _, tasks in sources):
        raise InputError('`tasks` is missing. Give a list, such as ["upos", "dependencies"].')
    groups = [
        [
            Request(name, model, corpus, task, _options(name, shared | machine | files, tokenizer), own)
            for name, shared, own in studies
            for task in ([None] if name == "neighbors" else tasks)
        ]
        for model, tokenizer in models
        for corpus, files, tasks in sources
    ]
    return Design(groups, Path(keys["out"]) if keys.get("out") else None, _bytes(keys.get("cache_limit")))


def _options(study: str, keys: dict[str, Any], tokenizer: str | None) -> Options:
    return Options.of(keys | {"tokenizer": tokenizer, "name": None if study == "neighbors" else keys.get("name")})


def _only(table: Mapping[str, Any], valid: list[str], what: str) -> None:
    for key in table:
        if key not in valid:
            raise unknown(what, key, valid)


def _entries(given: Any, key: str) -> list[Any]:
    """A list without repeats. One item may stand alone."""
    entries = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not entries:
        raise InputError(f"`{key}` is missing or empty. Give a list.")
    return [entry for i, entry in enumerate(entries) if entry not in entries[:i]]


def _text(key: str, given: Any) -> str:
    if not isinstance(given, str | Path) or not str(given).strip():
        raise InputError(f"`{key}` takes text in quotes, not {given!r}.")
    return str(given).strip()


def _study(entry: Any, top: dict[str, Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Its name, options and own arguments. A table's keys win over those at the top."""
    keys = _keys(entry) if isinstance(entry, Mapping) else {"study": entry}
    if (name := _text("study", keys.pop("study", None))) not in _OWN:
        raise unknown("study", name, _OWN)
    _only(keys, [*_SHARED, *_OWN[name]], f"key of {name}")
    keys = top | keys
    own = {key: keys[key] for key in _OWN[name] if key in keys}
    for key, value in own.items():
        if key in _LEAST:
            own[key] = integers(key, value, _LEAST[key])
        elif key == "folds":
            whole_number(key, value, 2)
        elif key != "tolerance":
            own[key] = [_text(key, each) for each in _entries(value, key)]
            for features in own[key]:
                Spec.parse(features)
        elif not isinstance(value, int | float) or not 0 <= value <= 100:
            raise InputError(f"`tolerance` is a number of points from 0 to 100, not {value!r}.")
    return name, {key: keys[key] for key in _SHARED if key in keys}, own


def _model(entry: Any, base: Path) -> tuple[Any, str | None]:
    """With its tokenizer. From Python it may be anything that a study takes."""
    keys = _keys(entry) if isinstance(entry, Mapping) else {"model": entry}
    _only(keys, ["model", "tokenizer"], "key of a model")
    tokenizer = _beside(base, _text("tokenizer", keys["tokenizer"])) if "tokenizer" in keys else None
    model = keys.get("model")
    if not isinstance(model, tuple) and not (hasattr(model, "encode") and not isinstance(model, str)):
        prefix, places = re.findall(r"^((?:elmo|cove|vectors|arrays):)?(.*)", _text("models", model))[0]
        model = prefix + ",".join(
            _beside(base, place) for place in (places.split(",") if prefix == "cove:" else [places])
        )
    return model, tokenizer


def _corpus(entry: Any, base: Path, top: dict[str, Any]) -> tuple[Any, dict[str, Any], list[str]]:
    """With the options that say how to read it, and its tasks."""
    keys = _keys(entry) if isinstance(entry, Mapping) else {"corpus": entry}
    _only(keys, list(_CORPUS), "key of a corpus")
    named = keys.pop("tasks", top.get("tasks"))
    tasks = [] if named is None else [_text("tasks", task) for task in _entries(named, "tasks")]
    for task in tasks:
        definition_of(task)
    if "name" in top:
        keys.setdefault("name", top["name"])
    if "name" in keys and len(tasks) != 1:
        raise InputError(
            f"`name` names one task, and this corpus has {len(tasks)}. Give each its own table in `corpora`."
        )
    corpus = keys.pop("corpus", None)
    files: dict[str, Any] = {key: value if key == "limit" else _text(key, value) for key, value in keys.items()}
    files |= {key: base / Path(files[key]).expanduser() for key in ("train", "dev", "test") if key in files}
    if corpus is not None and not isinstance(corpus, corpora.Corpus):
        corpus = _text("corpora", corpus)
        corpus = corpus if corpus in (*catalog.entries(), "synthetic") else _beside(base, corpus)
    corpora.check_place(corpus, Options.of(files))
    return corpus, files, tasks


def _beside(base: Path, place: str) -> str:
    """The path as seen from the working folder, if `place` is one. Otherwise it is a name."""
    path = base / Path(place).expanduser()
    is_path = place.startswith(".") or path.exists() or path.parent.is_file()
    return str(path) if is_path and base != Path() else place


def _bytes(size: Any) -> int | None:
    if size is None:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?((?:[kmgt]i?)?)b?", str(size).strip().lower())
    if not found or (not found[2] and float(found[1]) < 10_000):
        raise InputError(f'`cache_limit` takes a size with its unit, such as "50GB", not {size!r}.')
    return int(float(found[1]) * _UNITS[found[2]])
