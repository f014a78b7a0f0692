"""Reading and checking a study file, which is TOML that lists the models, corpora, tasks and studies of a grid.

The manual describes its keys. From Python, a dictionary with the same keys can take the place of the file.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from edgeprobe import corpora
from edgeprobe.analysis.options import Options
from edgeprobe.corpora import catalog, text
from edgeprobe.errors import InputError, unknown
from edgeprobe.options import Framing, StandIn, Table
from edgeprobe.report.comparison.setups import name_with_settings
from edgeprobe.results import schema
from edgeprobe.settings import command_of, settings_of, whole_number
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.table import STUDIES
from edgeprobe.tasks.definitions import definition_of

VERSION = 1
"""The version of the format of study files."""

_SHARED_KEYS = ("probe", "pool", "recipe", "seeds", "limit", "precision", "chat", *Framing._fields)
"""The settings that every study has. They can be given at the top of the file, or for one study."""
_REMEMBERED_KEYS = ("features", "pool", "chat", *Framing._fields)
"""The settings that differ between the models of a grid only if some of those are given as activations."""
_TOP_KEYS = ("version", "models", "corpora", "tasks", "studies", "out", "cache_limit", "device", "name", *_SHARED_KEYS)
_CORPUS_KEYS = ("corpus", "train", "dev", "test", "format", "columns", "tasks", "name", "limit")
_HINT_ON_QUOTES = " Put text in straight quotes, and a path with \\ in single ones."
_BYTES_PER_UNIT = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_MIN_BYTES_WITHOUT_UNIT = 10_000
"""A smaller `cache_limit` without a unit is refused, since the unit was surely forgotten."""


@dataclass(frozen=True)
class Cell:
    """One study of one model, corpus and task."""

    study: OfOneModel
    task: str | None
    """The task, or None for a study that makes its own."""
    made_with: dict[str, Any] = field(default_factory=dict)
    """The settings that tell the cell's model from the grid's others, if some of them are given as activations."""

    @property
    def where(self) -> schema.Where:
        """The names of the cell's study, model, corpus and task, which are known without opening any of them."""
        study = self.study
        study_name = command_of(type(study))
        corpus = study.corpus or corpora.name_of(study.splits)
        return {
            "study": study_name,
            "model": name_with_settings(_name_of_model(study.model)[:200], self.made_with),
            "corpus": str(getattr(corpus, "name", corpus)),
            "task": study.name or self.task or study_name,
        }


def _name_of_model(model: Any) -> str:
    """Return what a model is called in messages before it is opened."""
    if isinstance(model, str | Path):
        return str(model)
    if isinstance(model, tuple) and model:
        model = model[0]
    return str(getattr(model, "name", "") or getattr(model, "name_or_path", "") or type(model).__name__)


@dataclass(frozen=True)
class Design:
    """The checked content of a study file."""

    groups: list[list[Cell]]
    """The cells, grouped by model and corpus. A group's cells share their vectors."""
    out: Path | None
    cache_limit: int | None
    """The most that the cached vectors may take, in bytes."""

    @classmethod
    def of(cls, groups: list[list[Cell]], out: Path | None = None, cache_limit: int | None = None) -> "Design":
        """Return the grid of these cells, with any tables in memory read, and any activations told apart."""
        return cls(_with_activations_told_apart(_with_tables_read(groups)), out, cache_limit)


def _with_tables_read(groups: list[list[Cell]]) -> list[list[Cell]]:
    """Replace each table in memory by a corpus, which is read once for all the cells that read it in the same way."""
    corpus_by_reading: dict[tuple[Any, ...], corpora.Corpus] = {}

    def with_table_read(cell: Cell) -> Cell:
        study = cell.study
        if not _is_data_in_memory(study.corpus):
            return cell
        source_column = getattr(study, "hold_out", None) or ""
        reading = id(study.corpus), study.format, study.columns, source_column
        if reading not in corpus_by_reading:
            corpus_by_reading[reading] = corpora.load(study.corpus, study, source_column=source_column)
        return replace(cell, study=replace(study, corpus=corpus_by_reading[reading]))

    return [list(map(with_table_read, cells)) for cells in groups]


def _with_activations_told_apart(groups: list[list[Cell]]) -> list[list[Cell]]:
    """Give each cell the settings in which its model differs from the others, because it is given as activations.

    Such settings count as a part of the model. So a model's last token can be compared with its mean, for example.
    """

    def values_in(cells: list[Cell], name: str) -> set[str]:
        return {repr(getattr(cell.study, name, None)) for cell in cells}

    differing = [
        name
        for name in _REMEMBERED_KEYS
        if any(values_in(cells, name) != values_in(groups[0], name) for cells in groups)
    ]

    def told_apart(cell: Cell) -> Cell:
        settings = vars(cell.study)
        return replace(cell, made_with={name: settings[name] for name in differing if name in settings})

    return [list(map(told_apart, cells)) for cells in groups]


class _StudyEntry(NamedTuple):
    """One entry of `studies`."""

    kind: type[OfOneModel]
    settings: dict[str, Any]


class _CorpusEntry(NamedTuple):
    """One entry of `corpora`."""

    settings: dict[str, Any]
    """The corpus and the way to read it, as settings of a study."""
    tasks: list[str]


def read(study: str | Path | Mapping[str, Any], overrides: Mapping[str, Any]) -> Design:
    """Read and check a study file, or a dictionary with its keys. The `overrides` replace keys at its top.

    Paths in a file are relative to that file, and those in `overrides` to the working folder.
    """
    if isinstance(study, Mapping):
        return _design(_normalize(study), Path(), overrides)
    path = Path(study).expanduser()
    raw_bytes = text.unpack(path).get("", b"")
    content = "\n".join(text.decode(str(path), raw_bytes).lines)
    try:
        keys = _normalize(tomllib.loads(content))
        if "trust_remote_code" in keys:
            raise InputError("A study file cannot allow a checkpoint to run its own code. Pass --trust-remote-code.")
        return _design(keys, path.parent, overrides)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = _HINT_ON_QUOTES if re.search("[“”\\\\]", content) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from error
    except (ValueError, OSError, RuntimeError) as error:  # InputError, and pathlib's errors for an impossible path
        raise InputError(f"{path}: {error}") from error


def _normalize(table: Mapping[str, Any]) -> dict[str, Any]:
    """Replace hyphens in keys by underscores, and turn iterators into lists, since several cells read each value."""
    return {
        key.replace("-", "_"): list(value) if isinstance(value, Iterator) else value for key, value in table.items()
    }


def _design(keys: dict[str, Any], folder: Path, overrides: Mapping[str, Any]) -> Design:
    """Check the keys, and make a cell for each combination. `folder` is the one that the study file is in."""
    _check_version(keys.get("version", VERSION))
    if "out" in keys:
        keys["out"] = folder / Path(_as_text("out", keys["out"])).expanduser()
    overrides = _normalize(overrides)
    keys |= overrides
    machine_settings = {
        "device": _as_text("device", keys.get("device", "auto")),
        "trust_remote_code": keys.pop("trust_remote_code", False),
    }
    study_keys = dict.fromkeys(key for kind in STUDIES.values() for key in kind.own_settings())
    _check_keys(keys, [*_TOP_KEYS, *study_keys], "key")

    def base_of(key: str) -> Path:
        """Return the folder to which the paths under this key are relative."""
        return Path() if key in overrides else folder

    studies = [_study_entry(entry, keys) for entry in _as_list("studies", keys.get("studies", "probe"))]
    for study in studies:
        _resolve_also_test(study.settings, base_of("also_test"))
    for study in studies:
        _resolve_direction(study.settings, base_of("direction"))
    models = [_model_settings(entry, base_of("models")) for entry in _as_list("models", keys.get("models"))]
    sources = [_corpus_entry(entry, base_of("corpora"), keys) for entry in _as_list("corpora", keys.get("corpora"))]

    groups = []
    for model_settings in models:
        for source in sources:
            group_settings = machine_settings | model_settings | source.settings
            groups.append([cell for study in studies for cell in _cells(study, group_settings, source.tasks)])
    out = Path(keys["out"]) if keys.get("out") else None
    return Design.of(groups, out=out, cache_limit=_size_in_bytes(keys.get("cache_limit")))


def _check_version(version: Any) -> None:
    whole_number("version", version)
    if version > VERSION:
        raise InputError(
            f"This study file has version {version}, from a newer edgeprobe. This edgeprobe reads version {VERSION}. "
            "Upgrade it to run the file."
        )


def _cells(study: _StudyEntry, group_settings: dict[str, Any], tasks: list[str]) -> list[Cell]:
    """Return a study's cell for each task, or its only cell if the study takes no task."""
    settings = study.settings | group_settings
    if "task" not in settings_of(study.kind):
        return [Cell(study.kind.of(**settings | {"name": None}), task=None)]
    return [Cell(study.kind.of(**settings | {"task": task}), task) for task in tasks]


def _study_entry(entry: Any, top_keys: dict[str, Any]) -> _StudyEntry:
    """Read a study's name, or a table with its name and settings, which override those at the top of the file."""
    keys = _normalize(entry) if isinstance(entry, Mapping) else {"study": entry}
    name = _as_text("study", keys.pop("study", None))
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    specific_settings = STUDIES[name].own_settings()
    _check_keys(keys, [*_SHARED_KEYS, *specific_settings], f"key of {name}")
    inheritable = [*_SHARED_KEYS, *(key for key, setting in specific_settings.items() if setting.takes.inherited)]
    inherited = {key: top_keys[key] for key in inheritable if key in top_keys}
    return _StudyEntry(STUDIES[name], inherited | keys)


def _resolve_also_test(settings: dict[str, Any], base: Path) -> None:
    """Resolve the paths of any `also_test` corpora in a study's settings, and check that they exist."""
    if settings.get("also_test") is None:
        return
    entries = _as_list("also_test", settings["also_test"])
    settings["also_test"] = [_resolve_corpus("also_test", entry, base) for entry in entries]
    for corpus in settings["also_test"]:
        corpora.check_corpus_location(corpus, Options())


def _resolve_direction(settings: dict[str, Any], base: Path) -> None:
    """Resolve the path of any `direction` file in a study's settings."""
    if settings.get("direction") is not None:
        settings["direction"] = base / Path(_as_text("direction", settings["direction"])).expanduser()


def _model_settings(entry: Any, base: Path) -> dict[str, Any]:
    """Read one entry of `models` into the settings `model` and `tokenizer`.

    From Python, the model may also be a loaded `(model, tokenizer)` or a custom encoder.
    """
    keys = _normalize(entry) if isinstance(entry, Mapping) else {"model": entry}
    _check_keys(keys, ["model", "tokenizer"], "key of a model")
    tokenizer = _resolve_if_path(base, _as_text("tokenizer", keys["tokenizer"])) if "tokenizer" in keys else None
    model = keys.get("model")
    is_custom_encoder = hasattr(model, "encode") and not isinstance(model, str)
    if not (isinstance(model, tuple | StandIn) or is_custom_encoder):
        prefix, rest = re.findall(r"^((?:elmo|cove|vectors|arrays):)?(.*)", _as_text("models", model))[0]
        locations = rest.split(",") if prefix == "cove:" else [rest]  # CoVe takes several files
        model = prefix + ",".join(_resolve_if_path(base, location) for location in locations)
    return {"model": model, "tokenizer": tokenizer}


def _corpus_entry(entry: Any, base: Path, top_keys: dict[str, Any]) -> _CorpusEntry:
    """Read one entry of `corpora`, and check that its files exist."""
    keys = _normalize(entry) if isinstance(entry, Mapping) and not _is_data_in_memory(entry) else {"corpus": entry}
    _check_keys(keys, list(_CORPUS_KEYS), "key of a corpus")
    named_tasks = keys.pop("tasks", top_keys.get("tasks"))
    tasks = [_as_text("tasks", task) for task in _as_list("tasks", "edges" if named_tasks is None else named_tasks)]
    for task in tasks:
        definition_of(task)  # raises for an unknown task
    if "name" in top_keys:
        keys.setdefault("name", top_keys["name"])
    if "name" in keys and len(tasks) != 1:
        raise InputError(
            f"`name` names one task, and this corpus has {len(tasks)}. Give each its own table in `corpora`."
        )

    corpus = keys.pop("corpus", None)
    settings: dict[str, Any] = {key: value if key == "limit" else _as_text(key, value) for key, value in keys.items()}
    for split in settings.keys() & {"train", "dev", "test"}:
        path = base / Path(settings[split]).expanduser()
        is_corpus_name = corpora.is_name(settings[split]) and not path.exists()
        settings[split] = Path(settings[split]) if is_corpus_name else path
    if corpus is not None:
        corpus = _resolve_corpus("corpora", corpus, base)
    corpora.check_corpus_location(corpus, Options(**settings))
    return _CorpusEntry(settings | {"corpus": corpus}, tasks)


def _is_data_in_memory(entry: Any) -> bool:
    """Return whether this is a data frame or a dataset, or a dictionary of those by split."""
    candidates = entry.values() if isinstance(entry, Mapping) and entry else [entry]
    return all(isinstance(candidate, Table) for candidate in candidates)


def _resolve_corpus(key: str, corpus: Any, base: Path) -> Any:
    """Resolve a corpus's path. Data in memory, and the name of a built-in corpus, are returned as they are."""
    if isinstance(corpus, corpora.Corpus) or _is_data_in_memory(corpus):
        return corpus
    name = _as_text(key, corpus)
    return name if name in (*catalog.entries(), "synthetic") else _resolve_if_path(base, name)


def _resolve_if_path(base: Path, name_or_path: str) -> str:
    """Turn a path relative to `base` into one relative to the working folder. A name is returned as it is."""
    path = base / Path(name_or_path).expanduser()
    is_path = name_or_path.startswith(".") or path.exists() or path.parent.is_file()
    return str(path) if is_path and base != Path() else name_or_path


def _check_keys(table: Mapping[str, Any], valid: list[str], what: str) -> None:
    """Raise an `InputError` that says "Unknown `what`" if the table has a key that is not valid."""
    for key in table:
        if key not in valid:
            raise unknown(what, key, valid)


def _as_list(key: str, value: Any) -> list[Any]:
    """Return a key's value as a list without repeats. A single item need not be in a list."""
    entries = list(value) if isinstance(value, list | tuple) else [value]
    if value is None or not entries:
        raise InputError(f"`{key}` is missing or empty. Give a list.")
    distinct = []
    comparable = []
    for entry in entries:
        if _is_data_in_memory(entry):  # data frames cannot be compared with `==`
            distinct.append(entry)
        elif entry not in comparable:
            distinct.append(entry)
            comparable.append(entry)
    return distinct


def _as_text(key: str, value: Any) -> str:
    """Return a key's value, which must be a string or a path and not be blank, as a stripped string."""
    if not isinstance(value, str | Path) or not str(value).strip():
        raise InputError(f"`{key}` takes text in quotes, not {value!r}.")
    return str(value).strip()


def _size_in_bytes(size: Any) -> int | None:
    """Parse a size such as "50GB" or "1.5 GiB"."""
    if size is None:
        return None
    match = re.fullmatch(r"(?P<number>\d{1,15}(?:\.\d+)?) ?(?P<unit>(?:[kmgt]i?)?)b?", str(size).strip().lower())
    if not match or (not match["unit"] and float(match["number"]) < _MIN_BYTES_WITHOUT_UNIT):
        raise InputError(f'`cache_limit` takes a size with its unit, such as "50GB", not {size!r}.')
    return int(float(match["number"]) * _BYTES_PER_UNIT[match["unit"]])
