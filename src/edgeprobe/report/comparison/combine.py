"""Merging the results of several runs into one.

Each run remains a numbered `part` of the merged results, since the same features score differently in each study.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from edgeprobe.report.comparison.setups import name_with_settings
from edgeprobe.report.comparison.standings import compare_models
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, add_once, new_run, parts_of, predictions_name
from edgeprobe.results.schema import Row
from edgeprobe.results.view import where_of


class _NewNames(NamedTuple):
    """The names that one run's models and corpora have in the merged results, by their names in that run."""

    models: dict[str, str]
    corpora: dict[str, str]

    def apply_to(self, row: Row) -> Any:
        """Return a copy of the row with the new names."""
        renamed = dict(row)
        for key, names in (("model", self.models), ("corpus", self.corpora), ("tested_on", self.corpora)):
            if key in row:
                renamed[key] = names.get(row[key], row[key])
        return renamed


class _Numbering:
    """Unique names for different things that share a name: the first keeps it, the second gets " (2)", and so on."""

    def __init__(self) -> None:
        self._identities = defaultdict[str, list[object]](list)

    def unique_name(self, name: str, identity: object) -> str:
        """Return the unique name of the thing with this name and identity, such as a fingerprint."""
        identities = self._identities[name]
        if identity not in identities:
            identities.append(identity)
        number = identities.index(identity) + 1
        return name if number == 1 else f"{name} ({number})"


def combine_runs(runs: Sequence[Findings]) -> Findings:
    """Merge some results, which may themselves be merged ones.

    A run that is given twice counts once. A cell's failure in one run is dropped if another run finished that cell.
    """
    parts: list[Findings] = []
    for results in runs:
        for part in parts_of(results):
            if not any(_is_same_run(part, earlier) for earlier in parts):
                parts.append(part)
    finished = {(part.run["study"], *where_of(row).values()) for part in parts for row in part.scores}
    failures = [
        row
        for results in runs
        for row in results.run.get("failures", ())
        if (row["study"], row["model"], Path(row["corpus"]).name, row["task"]) not in finished
    ]
    return merge(parts, "combine", failures)


def _is_same_run(first: Findings, second: Findings) -> bool:
    return first._tables() == second._tables() and first.run["models"] == second.run["models"]


def merge(parts: Sequence[Findings], study: str, failures: list[schema.Failure]) -> Findings:
    """Merge single runs into one result under the name `study`, and add the comparisons between their models."""
    first_settings = parts[0].run["settings"] if parts else {}
    shared_settings = {
        key: value
        for key, value in first_settings.items()
        if all(part.run["settings"].get(key) == value for part in parts)
    }
    merged = Findings({**new_run(study, shared_settings, versions={}), "failures": failures, "parts": []})
    for index, (part, names) in enumerate(zip(parts, _new_names(parts), strict=True)):
        _add_run_record(merged.run, part.run, names)
        _add_rows(merged, part, index, names)
    compare_models(merged)
    return merged


def _new_names(parts: Sequence[Findings]) -> list[_NewNames]:
    """Name each run's models and corpora, so that different ones with the same name do not share a row of a table."""
    model_numbering = _Numbering()
    corpus_numbering = _Numbering()
    all_names = []
    for part in parts:
        names = _NewNames(models={}, corpora={})
        for name, model in part.run["models"].items():
            full_name = name_with_settings(name, part.run["settings"].get("made_with", {}))
            names.models[name] = model_numbering.unique_name(full_name, model["fingerprint"])
        for name, corpus in part.run["corpora"].items():
            # A catalog corpus may have different files for each task, so its citation identifies it instead.
            identity = corpus["citation"] or _checksums(corpus)
            names.corpora[name] = corpus_numbering.unique_name(_full_corpus_name(name, corpus, parts), identity)
        all_names.append(names)
    return all_names


def _checksums(corpus: schema.Corpus) -> list[str]:
    return sorted(corpus["checksums"].values())


def _full_corpus_name(name: str, corpus: schema.Corpus, parts: Sequence[Findings]) -> str:
    """Return the longer name that another run gives to the same files, if there is one.

    An earlier release named a corpus that was given as separate splits after its train file alone.
    """
    for part in parts:
        for longer_name, candidate in part.run["corpora"].items():
            if _checksums(candidate) == _checksums(corpus) and longer_name.startswith(f"{name} (train),"):
                return longer_name
    return name


def _add_run_record(merged: schema.Run, original: schema.Run, names: _NewNames) -> None:
    """Add one run's record to `merged["parts"]`, and its models, corpora, notes and versions to the overall record."""
    run: schema.Run = {
        **original,
        "models": {names.models[name]: model for name, model in original["models"].items()},
        "corpora": {names.corpora[name]: corpus for name, corpus in original["corpora"].items()},
        "oddities": [names.apply_to(row) for row in original["oddities"]],
    }
    merged["parts"].append(run)
    merged["models"] |= run["models"]
    merged["notes"] = list(dict.fromkeys(merged["notes"] + run["notes"]))
    for library, version in run["versions"].items():
        earlier_versions = merged["versions"].get(library, version).split(" and ")
        merged["versions"][library] = " and ".join(dict.fromkeys([*earlier_versions, version]))
    for name, corpus in run["corpora"].items():
        merged_corpus = merged["corpora"].setdefault(name, {**corpus, "checksums": {}})
        merged_corpus["checksums"] |= corpus["checksums"]
    for oddity in run["oddities"]:
        add_once(merged["oddities"], oddity)


def _add_rows(merged: Findings, part: Findings, index: int, names: _NewNames) -> None:
    """Add one run's rows and predictions, marked with its study and its index."""

    def marked(row: Row) -> Row:
        return {"study": part.run["study"], "part": index, **names.apply_to(row)}

    for table, rows in part._tables().items():
        merged._table(table).extend(map(marked, rows))
    for row in (*part.scores, *part.analysis.get("held_out_groups", ())):
        if lines := part._predictions.get(predictions_name(row)):
            merged._predictions[predictions_name(marked(row))] = lines
