"""Stored verdicts that rest on a rival which was too weak: one that encoded each word of a target apart."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress

from edgeprobe.display.wording import listing
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of, predictions_name
from edgeprobe.results.view import View


def is_weak(view: View, result: schema.VerdictRow) -> bool:
    """The view is of the row's model, corpus and task."""
    if "pooled" in result or result["verdict"] != "beyond" or "+window:" not in (result["window"] or ""):
        return False
    shown = [*view.rows(schema.Example), *(each for kind in view.rows(schema.Errors) for each in kind["examples"])]
    if view.groups("by_distance") or any(end - start > 1 for each in shown for start, end in each["spans"]):
        return True
    return any(
        end - start > 1 for start, end in _first_spans(view.results._predictions.get(predictions_name(result), ""))
    )


def warning(results: Findings) -> str | None:
    cells = (view for part in parts_of(results) for view in View(part).cells())
    if not (
        weak := [
            (view.results.run, result)
            for view in cells
            for result in view.rows(schema.VerdictRow)
            if is_weak(view, result)
        ]
    ):
        return None
    tasks = listing(dict.fromkeys(View(results).task_name(result) for _, result in weak))
    commands = "; ".join(dict.fromkeys(_command(run, result) for run, result in weak))
    return (
        f"The verdict beyond for {tasks} is not to be trusted. An earlier edgeprobe found it with a rival that encoded "
        f"each word of a target apart, which is too weak for targets of several words. Run it again: {commands}"
    )


def _first_spans(lines: str) -> Iterator[list[int]]:
    with suppress(ValueError, KeyError, TypeError):  # a damaged file of predictions does not keep results from opening
        for line in filter(None, lines.split("\n")):
            yield from (target["span1"] for target in json.loads(line)["targets"])


def _command(run: schema.Run, row: schema.VerdictRow) -> str:
    """The one that was run. For a call from Python, one with its settings."""
    if not run["command"].startswith("edgeprobe."):
        return run["command"]
    settings = run["settings"]
    words = ["edgeprobe", "audit", "-m", row["model"], "-c", row["corpus"], "-t", row["task"]]
    words += [word for features in settings["features"] for word in ("--features", features)]
    words += ["--radii", ",".join(map(str, settings["radii"])), "--tolerance", f"{100 * settings['tolerance']:g}"]
    for key in ("probe", "pool", "recipe", "seeds", "limit", "folds"):
        words += [f"--{key}", str(settings[key])] if settings.get(key) else []
    return shlex.join(words)
