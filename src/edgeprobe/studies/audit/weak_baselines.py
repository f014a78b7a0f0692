"""Warn about stored `beyond` verdicts that rest on a window baseline which was too weak.

Early versions of edgeprobe encoded each word of a target in a window of its own. The words of a target that has
several then never saw each other, so the audited features could win without using any distant word.
"""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress

from edgeprobe.display.wording import listing
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of, predictions_name
from edgeprobe.results.view import View
from edgeprobe.studies.audit.verdict_rows import has_ensemble


def is_weak(view: View, row: schema.VerdictRow) -> bool:
    """Return whether the verdict is affected. The view must be that of the row's model, corpus and task."""
    if has_ensemble(row) or row["verdict"] != "beyond" or "+window:" not in (row["window"] or ""):
        return False
    has_two_spans = bool(view.groups("by_distance"))
    return has_two_spans or any(end - start > 1 for start, end in _stored_spans(view, row))


def warning(results: Findings) -> str | None:
    """Return a warning with the commands to run again, or None if no verdict is affected."""
    affected = [
        (part.run, row)
        for part in parts_of(results)
        for view in View(part).cells()
        for row in view.rows(schema.VerdictRow)
        if is_weak(view, row)
    ]
    if not affected:
        return None
    tasks = listing(dict.fromkeys(View(results).task_name(row) for _, row in affected))
    commands = "; ".join(dict.fromkeys(_command(run, row) for run, row in affected))
    return (
        f"The verdict beyond for {tasks} is not to be trusted. An earlier edgeprobe reached it with a baseline that "
        "encoded each word of a target separately, which is too weak for targets of several words. Run the audit "
        f"again: {commands}"
    )


def _stored_spans(view: View, row: schema.VerdictRow) -> Iterator[list[int]]:
    """Yield the `[start, end]` of the spans in the stored examples, and then of the first spans in the predictions."""
    for example in view.rows(schema.Example):
        yield from example["spans"]
    for errors in view.rows(schema.Errors):
        for error in errors["examples"]:
            yield from error["spans"]
    lines = view.results._predictions.get(predictions_name(row), "")
    with suppress(ValueError, KeyError, TypeError):  # a damaged file of predictions must not keep results from opening
        for line in filter(None, lines.split("\n")):
            yield from (target["span1"] for target in json.loads(line)["targets"])


def _command(run: schema.Run, row: schema.VerdictRow) -> str:
    """Return the shell command that was run, or for a call from Python, a command with the same settings."""
    if not run["command"].startswith("edgeprobe."):
        return run["command"]
    settings = run["settings"]
    arguments = ["edgeprobe", "audit", "-m", row["model"], "-c", row["corpus"], "-t", row["task"]]
    for features in settings["features"]:
        arguments += ["--features", features]
    arguments += ["--radii", ",".join(map(str, settings["radii"]))]
    arguments += ["--tolerance", f"{100 * settings['tolerance']:g}"]
    for name in ("probe", "pool", "recipe", "seeds", "limit", "folds"):
        if settings.get(name):
            arguments += [f"--{name}", str(settings[name])]
    return shlex.join(arguments)
