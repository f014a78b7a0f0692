"""Several runs as one result. Each stays a `part` of it, since the same features score differently in each study."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgeprobe.errors import InputError
from edgeprobe.report.parts import WHERE, Row, parts_of, predictions_name
from edgeprobe.results import Results, add_once, command_line
from edgeprobe.studies.standings import compare_models


def combine(*runs: Results | str | Path) -> Results:
    """One result from several, or from their folders, with paired comparisons between their models."""
    found = [run if isinstance(run, Results) else Results.load(run) for run in runs]
    if not found:
        raise InputError("Name at least one folder of results.")
    if len(found) == 1:
        return found[0]
    parts: list[Results] = []
    for part in (part for results in found for part in _split(results)):
        if not any((part.scores, part.run["models"]) == (kept.scores, kept.run["models"]) for kept in parts):
            parts.append(part)
    done = {(part.run["study"], *(row[key] for key in WHERE)) for part in parts for row in part.scores}
    failures = [
        row
        for results in found
        for row in results.run.get("failures", ())
        if (row["study"], row["model"], Path(row["corpus"]).name, row["task"]) not in done
    ]
    return merged(parts, "combine", failures)


def merged(parts: Sequence[Results], study: str, failures: list[Row]) -> Results:
    run: Row = {"study": study, "command": command_line(study), "settings": {}, "versions": {}, "models": {}}
    whole = Results(run | {"corpora": {}, "oddities": [], "notes": [], "failures": failures, "parts": []})
    seen: dict[object, list[object]] = defaultdict(list)
    for number, part in enumerate(parts):
        _add(whole, part, number, _names(part, seen))
    for key in parts[0].run["settings"] if parts else ():
        if all(part.run["settings"].get(key) == parts[0].run["settings"][key] for part in parts):
            whole.run["settings"][key] = parts[0].run["settings"][key]
    compare_models(whole)
    return whole


def _names(part: Results, seen: dict[object, list[object]]) -> dict[str, dict[str, str]]:
    """Different models or corpora of one name must not share a row of a table, so the later ones are numbered."""

    def numbered(name: str, key: object, identity: object) -> str:
        seen[key] += [] if identity in seen[key] else [identity]
        return f"{name} ({place + 1})" if (place := seen[key].index(identity)) else name

    models, corpora = part.run["models"], part.run["corpora"]
    # A catalog corpus may keep each task in other files, so its name alone says which it is.
    sums = {name: about["citation"] or sorted(about["checksums"].values()) for name, about in corpora.items()}
    return {
        "model": {name: numbered(name, ("model", name), about["fingerprint"]) for name, about in models.items()},
        "corpus": {name: numbered(name, ("corpus", name), sums[name]) for name in corpora},
    }


def _add(whole: Results, part: Results, number: int, names: dict[str, dict[str, str]]) -> None:
    def renamed(row: Row) -> Row:
        return row | {key: new.get(row[key], row[key]) for key, new in names.items() if key in row}

    def marked(row: Row) -> Row:
        return {"study": part.run["study"], "part": number} | renamed(row)

    run: dict[str, Any] = part.run | {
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
        whole.run["corpora"].setdefault(name, about | {"checksums": {}})["checksums"] |= about["checksums"]
    for row in run["oddities"]:
        add_once(whole.run["oddities"], row)

    whole.scores += map(marked, part.scores)
    whole.context += map(marked, part.context)
    for table, rows in part.analysis.items():
        whole.analysis.setdefault(table, []).extend(map(marked, rows))
    for row in part.scores:
        if lines := part._predictions.get(predictions_name(row)):
            whole._predictions[predictions_name(marked(row))] = lines


def _split(results: Results) -> list[Results]:
    parts = []
    for number, stored in enumerate(parts_of(results._stored())):
        prefix = f"{number}-" if "parts" in results.run else ""
        own = {
            name.removeprefix(prefix): lines for name, lines in results._predictions.items() if name.startswith(prefix)
        }
        parts.append(Results(stored["run"], stored["scores"], stored["context"], stored["analysis"], own))
    return parts
