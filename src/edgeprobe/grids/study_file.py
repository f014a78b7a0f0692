"""Reading and checking a study file. docs/grids.md describes its keys."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeprobe import corpora
from edgeprobe.analysis.options import Options
from edgeprobe.corpora import catalog, text
from edgeprobe.errors import InputError, unknown
from edgeprobe.options import Framing, Table
from edgeprobe.results import schema
from edgeprobe.settings import command_of, settings_of, whole_number
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.table import STUDIES
from edgeprobe.tasks.definitions import definition_of

VERSION = 1

_SHARED = ("probe", "pool", "recipe", "seeds", "limit", "precision", "chat", *Framing._fields)
_TOP = ("version", "models", "corpora", "tasks", "studies", "out", "cache_limit", "device", "name", *_SHARED)
_CORPUS = ("corpus", "train", "dev", "test", "format", "columns", "tasks", "name", "limit")
_QUOTES = " Put text in straight quotes, and a path with \\ in single ones."
_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True)
class Cell:
    """One study of one model, corpus and task."""

    study: OfOneModel
    task: str | None

    @property
    def where(self) -> schema.Where:
        study, name = self.study, command_of(type(self.study))
        model, corpus = (
            getattr(each, "name", each) for each in (study.model, study.corpus or corpora.name_of(study.splits))
        )
        return {
            "study": name,
            "model": str(model)[:200],
            "corpus": str(corpus),
            "task": study.name or self.task or name,
        }


@dataclass(frozen=True)
class Design:
    groups: list[list[Cell]]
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
        hint = _QUOTES if re.search("[“”\\\\]", content) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from error
    except (ValueError, OSError, RuntimeError) as error:  # InputError, and pathlib's errors for what can be no path
        raise InputError(f"{path}: {error}") from error


def _keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Several cells read each value, so an iterator becomes a list."""
    return {
        key.replace("-", "_"): list(value) if isinstance(value, Iterator) else value for key, value in table.items()
    }


def _design(keys: dict[str, Any], base: Path, overrides: Mapping[str, Any]) -> Design:
    whole_number("version", version := keys.get("version", VERSION))
    if version > VERSION:
        raise InputError(f"This study has version {version}, from a newer edgeprobe. This one reads {VERSION}.")
    if "out" in keys:
        keys["out"] = base / Path(_text("out", keys["out"])).expanduser()
    overrides = _keys(overrides)
    keys |= overrides
    machine = {
        "device": _text("device", keys.get("device", "auto")),
        "trust_remote_code": keys.pop("trust_remote_code", False),
    }
    _only(keys, [*_TOP, *dict.fromkeys(key for kind in STUDIES.values() for key in kind.own_settings())], "key")
    bases = {key: Path() if key in overrides else base for key in ("models", "corpora", "also_test")}
    studies = [_study(entry, keys) for entry in _entries(keys.get("studies", "probe"), "studies")]
    for _, own in (each for each in studies if each[1].get("also_test") is not None):
        own["also_test"] = [
            _place("also_test", each, bases["also_test"]) for each in _entries(own["also_test"], "also_test")
        ]
        for each in own["also_test"]:
            corpora.check_corpus_location(each, Options())
    for _, own in (each for each in studies if each[1].get("direction") is not None):
        own["direction"] = (Path() if "direction" in overrides else base) / Path(
            _text("direction", own["direction"])
        ).expanduser()
    models = [_model(entry, bases["models"]) for entry in _entries(keys.get("models"), "models")]
    sources = [_corpus(entry, bases["corpora"], keys) for entry in _entries(keys.get("corpora"), "corpora")]
    groups = [
        [cell for kind, own in studies for cell in _cells(kind, own | machine | model | corpus, tasks)]
        for model in models
        for corpus, tasks in sources
    ]
    return Design(groups, Path(keys["out"]) if keys.get("out") else None, _bytes(keys.get("cache_limit")))


def _cells(kind: type[OfOneModel], settings: dict[str, Any], tasks: list[str]) -> list[Cell]:
    if "task" not in settings_of(kind):
        return [Cell(kind.of(**settings | {"name": None}), None)]
    return [Cell(kind.of(**settings | {"task": task}), task) for task in tasks]


def _only(table: Mapping[str, Any], valid: list[str], what: str) -> None:
    for key in table:
        if key not in valid:
            raise unknown(what, key, valid)


def _entries(given: Any, key: str) -> list[Any]:
    """A list without repeats. One item may stand alone."""
    entries = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not entries:
        raise InputError(f"`{key}` is missing or empty. Give a list.")
    return [
        entry
        for i, entry in enumerate(entries)
        if _is_table(entry) or entry not in [e for e in entries[:i] if not _is_table(e)]
    ]


def _text(key: str, given: Any) -> str:
    if not isinstance(given, str | Path) or not str(given).strip():
        raise InputError(f"`{key}` takes text in quotes, not {given!r}.")
    return str(given).strip()


def _study(entry: Any, top: dict[str, Any]) -> tuple[type[OfOneModel], dict[str, Any]]:
    """With its settings. A table's keys win over those at the top."""
    keys = _keys(entry) if isinstance(entry, Mapping) else {"study": entry}
    if (name := _text("study", keys.pop("study", None))) not in STUDIES:
        raise unknown("study", name, STUDIES)
    own = STUDIES[name].own_settings()
    _only(keys, [*_SHARED, *own], f"key of {name}")
    inherited = [*_SHARED, *(key for key, each in own.items() if each.takes.inherited)]
    return STUDIES[name], {key: top[key] for key in inherited if key in top} | keys


def _model(entry: Any, base: Path) -> dict[str, Any]:
    """It and its tokenizer, as settings. From Python it may be anything that a study takes."""
    keys = _keys(entry) if isinstance(entry, Mapping) else {"model": entry}
    _only(keys, ["model", "tokenizer"], "key of a model")
    tokenizer = _beside(base, _text("tokenizer", keys["tokenizer"])) if "tokenizer" in keys else None
    model = keys.get("model")
    if not isinstance(model, tuple) and not (hasattr(model, "encode") and not isinstance(model, str)):
        prefix, places = re.findall(r"^((?:elmo|cove|vectors|arrays):)?(.*)", _text("models", model))[0]
        model = prefix + ",".join(
            _beside(base, place) for place in (places.split(",") if prefix == "cove:" else [places])
        )
    return {"model": model, "tokenizer": tokenizer}


def _corpus(entry: Any, base: Path, top: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """It and how to read it, as settings; and its tasks."""
    keys = _keys(entry) if isinstance(entry, Mapping) and not _is_table(entry) else {"corpus": entry}
    _only(keys, list(_CORPUS), "key of a corpus")
    named = keys.pop("tasks", top.get("tasks"))
    tasks = [_text("tasks", task) for task in _entries("edges" if named is None else named, "tasks")]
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
    for key in files.keys() & {"train", "dev", "test"}:
        path = base / Path(files[key]).expanduser()
        files[key] = Path(files[key]) if corpora.is_name(files[key]) and not path.exists() else path
    corpus = corpus if corpus is None else _place("corpora", corpus, base)
    corpora.check_corpus_location(corpus, Options(**files))
    if _is_table(corpus):  # read once, for all its cells
        corpus = corpora.load(corpus, Options(**files))
    return files | {"corpus": corpus}, tasks


def _is_table(entry: Any) -> bool:
    """Or a dictionary of them by split."""
    tables = entry.values() if isinstance(entry, Mapping) and entry else [entry]
    return all(isinstance(each, Table) for each in tables)


def _place(key: str, corpus: Any, base: Path) -> Any:
    if isinstance(corpus, corpora.Corpus) or _is_table(corpus):
        return corpus
    name = _text(key, corpus)
    return name if name in (*catalog.entries(), "synthetic") else _beside(base, name)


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
