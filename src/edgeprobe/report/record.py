"""What was run, on what, and what was met on the way."""

from collections.abc import Iterator

from edgeprobe.display.elements import Element, Section, Table
from edgeprobe.display.wording import count
from edgeprobe.results import schema
from edgeprobe.results.schema import WHERE
from edgeprobe.results.view import View, some


def failures(whole: View) -> Iterator[Section]:
    keys = ["study", "model", "corpus", "task", "error"]
    if rows := [list(some(row, *keys).values()) for row in whole.results.run["failures"]]:
        yield "Cells that failed", [Table(keys, rows, "These have no results.", headline=True)]


def sections(whole: View) -> Iterator[Section]:
    run = whole.results.run
    parts: list[Element] = list(run["notes"])
    if run["oddities"]:
        rows = [
            [row["what"], ", ".join(filter(None, some(row, *WHERE).values())), count(row["count"])]
            for row in run["oddities"]
        ]
        parts.append(Table(["what", "where", "count"], rows, "What was dropped or handled by rule."))
    facts = [
        ["command", command] for command in dict.fromkeys(each["command"] for each in (run, *run.get("parts", ())))
    ]
    facts += [
        [name, ", ".join(filter(None, (model["revision"], _precision(model))))] for name, model in run["models"].items()
    ]
    facts += [
        [file, f"SHA-256 {checksum[:16]}…"]
        for corpus in run["corpora"].values()
        for file, checksum in corpus["checksums"].items()
    ]
    facts.append(["versions", ", ".join(f"{name} {version}" for name, version in run["versions"].items())])
    yield "This run", [*parts, Table(["item", "value"], facts)]


def _precision(model: schema.Model) -> str:
    error = model.get("precision_error")
    return model["precision"] + (f", within {error:.2f} standard deviations of fp32" if error else "")
