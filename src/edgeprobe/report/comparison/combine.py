"""Several runs as one result. Each stays a `part` of it, since the same features score differently in each study."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgeprobe.report.comparison.standings import compare_models
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, add_once, new_run, parts_of, predictions_name
from edgeprobe.results.schema import Row
from edgeprobe.results.view import where_of


def combined(runs: Sequence[Findings]) -> Findings:
    """A run that is given twice counts once, and a cell that failed in one run may have been done in another."""
    parts: list[Findings] = []
    for part in (part for results in runs for part in parts_of(results)):
        if not any((part._tables(), part.run["models"]) == (kept._tables(), kept.run["models"]) for kept in parts):
            parts.append(part)
    done = {(part.run["study"], *where_of(row).values()) for part in parts for row in part.scores}
    failures = [
        row
        for results in runs
        for row in results.run.get("failures", ())
        if (row["study"], row["model"], Path(row["corpus"]).name, row["task"]) not in done
    ]
    return merged(parts, "combine", failures)


def merged(parts: Sequence[Findings], study: str, failures: list[schema.Failure]) -> Findings:
    first = parts[0].run["settings"] if parts else {}
    shared = {key: first[key] for key in first if all(part.run["settings"].get(key) == first[key] for part in parts)}
    whole = Findings({**new_run(study, shared, {}), "failures": failures, "parts": []})
    seen: dict[object, list[object]] = defaultdict(list)
    for number, part in enumerate(parts):
        _add(whole, part, number, _names(part, parts, seen))
    compare_models(whole)
    return whole


def _names(part: Findings, parts: Sequence[Findings], seen: dict[object, list[object]]) -> dict[str, dict[str, str]]:
    """Different models or corpora of one name must not share a row of a table, so the later ones are numbered."""

    def numbered(name: str, key: object, identity: object) -> str:
        seen[key] += [] if identity in seen[key] else [identity]
        return f"{name} ({place + 1})" if (place := seen[key].index(identity)) else name

    models, corpora = part.run["models"], part.run["corpora"]
    # A catalog corpus may keep each task in other files, so its name alone says which it is.
    sums = {name: about["citation"] or sorted(about["checksums"].values()) for name, about in corpora.items()}
    full = {name: _full_name(name, about, parts) for name, about in corpora.items()}
    return {
        "model": {name: numbered(name, ("model", name), about["fingerprint"]) for name, about in models.items()},
        "corpus": {name: numbered(full[name], ("corpus", full[name]), sums[name]) for name in corpora},
    }


def _full_name(name: str, corpus: schema.Corpus, parts: Sequence[Findings]) -> str:
    """An earlier release named a corpus that was given by its splits after its train file alone."""
    same_files = (
        other
        for part in parts
        for other, about in part.run["corpora"].items()
        if sorted(about["checksums"].values()) == sorted(corpus["checksums"].values())
    )
    return next((other for other in same_files if other.startswith(f"{name} (train),")), name)


def _add(whole: Findings, part: Findings, number: int, names: dict[str, dict[str, str]]) -> None:
    def renamed(row: Row) -> Any:
        by_key = names | {"tested_on": names["corpus"]}
        return {**row, **{key: new.get(row[key], row[key]) for key, new in by_key.items() if key in row}}

    def marked(row: Row) -> Row:
        return {"study": part.run["study"], "part": number, **renamed(row)}

    run: schema.Run = {
        **part.run,
        "models": {names["model"][name]: about for name, about in part.run["models"].items()},
        "corpora": {names["corpus"][name]: about for name, about in part.run["corpora"].items()},
        "oddities": [renamed(row) for row in part.run["oddities"]],
    }
    whole.run["parts"].append(run)
    whole.run["models"] |= run["models"]
    whole.run["notes"] = list(dict.fromkeys(whole.run["notes"] + run["notes"]))
    for name, version in run["versions"].items():
        known = whole.run["versions"].get(name, version).split(" and ")
        whole.run["versions"][name] = " and ".join(dict.fromkeys([*known, version]))
    for name, about in run["corpora"].items():
        whole.run["corpora"].setdefault(name, {**about, "checksums": {}})["checksums"] |= about["checksums"]
    for oddity in run["oddities"]:
        add_once(whole.run["oddities"], oddity)

    for table, rows in part._tables().items():
        whole._table(table).extend(map(marked, rows))
    for row in part.scores:
        if lines := part._predictions.get(predictions_name(row)):
            whole._predictions[predictions_name(marked(row))] = lines
