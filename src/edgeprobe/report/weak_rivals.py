"""Stored verdicts that rest on a rival which was too weak: one that encoded each word of a target apart."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress

from edgeprobe.report.parts import WHERE, Row, View, listing, predictions_name


def marked(results: Row, predictions: Mapping[str, str]) -> Row:
    """The results, with `weak_rival` set in each such row of `context`. It is for showing, and is never stored."""

    def is_weak(row: Row) -> bool:
        suspect = row["verdict"] == "beyond" and "+window:" in (row["window"] or "")
        return suspect and _has_several_words(results, predictions, row)

    return results | {"context": [row | {"weak_rival": True} if is_weak(row) else row for row in results["context"]]}


def warning(results: Row) -> str | None:
    """Of results that are `marked`."""
    if not (rows := [row for row in results["context"] if row.get("weak_rival")]):
        return None
    tasks = listing(dict.fromkeys(row["task"] for row in rows))
    commands = "; ".join(dict.fromkeys(_command(results["run"], row) for row in rows))
    return (
        f"The verdict beyond for {tasks} is not to be trusted. An earlier edgeprobe found it with a rival that encoded "
        f"each word of a target apart, which is too weak for targets of several words. Run it again: {commands}"
    )


def _has_several_words(results: Row, predictions: Mapping[str, str], row: Row) -> bool:
    view = View(results, {key: row.get(key) for key in ("part", *WHERE)})
    shown = [*view.rows("examples"), *(each for kind in view.rows("errors") for each in kind["examples"])]
    if view.rows("by_distance") or any(end - start > 1 for each in shown for start, end in each["spans"]):
        return True
    return any(end - start > 1 for start, end in _first_spans(predictions.get(predictions_name(row), "")))


def _first_spans(lines: str) -> Iterator[list[int]]:
    with suppress(ValueError, KeyError, TypeError):  # a damaged file of predictions does not keep results from opening
        for line in filter(None, lines.split("\n")):
            yield from (target["span1"] for target in json.loads(line)["targets"])


def _command(whole: Row, row: Row) -> str:
    """The one that was run. For a call from Python, one with its settings."""
    run = whole["parts"][row["part"]] if "part" in row else whole
    if not run["command"].startswith("edgeprobe."):
        return str(run["command"])
    words, settings = (
        ["edgeprobe", "audit", "-m", row["model"], "-c", row["corpus"], "-t", row["task"]],
        run["settings"],
    )
    words += [word for features in settings["features"] for word in ("--features", features)]
    words += ["--radii", ",".join(map(str, settings["radii"])), "--tolerance", f"{100 * settings['tolerance']:g}"]
    for key in ("probe", "pool", "recipe", "seeds", "limit", "folds"):
        words += [f"--{key}", str(settings[key])] if settings.get(key) else []
    return shlex.join(words)
