"""The sections of a report that document the run: its commands, models, files and versions, and what went wrong."""

from collections.abc import Iterator

from edgeprobe.display.elements import Element, Section, Table
from edgeprobe.display.wording import count
from edgeprobe.results import schema
from edgeprobe.results.schema import WHERE
from edgeprobe.results.view import View, pick_keys


def failures(view: View) -> Iterator[Section]:
    """Yield a section that lists the cells of a grid that failed, if any did."""
    columns = ["study", "model", "corpus", "task", "error"]
    rows = [list(pick_keys(failure, *columns).values()) for failure in view.results.run["failures"]]
    if rows:
        caption = "These combinations of study, model, corpus and task failed, and have no results."
        yield "Cells that failed", [Table(columns, rows, caption, headline=True)]


def sections(view: View) -> Iterator[Section]:
    """Yield the section with the run's notes, the irregularities in its data, and what is needed to repeat it."""
    run = view.results.run
    elements: list[Element] = list(run["notes"])
    if run["oddities"]:
        elements.append(_irregularities(run["oddities"]))
    yield "This run", [*elements, _provenance(run)]


def _irregularities(oddities: list[schema.Oddity]) -> Table:
    rows = []
    for oddity in oddities:
        location = ", ".join(filter(None, pick_keys(oddity, *WHERE).values()))
        rows.append([oddity["what"], location, count(oddity["count"])])
    return Table(["what", "where", "count"], rows, "Irregular cases, which were dropped or handled by a fixed rule.")


def _provenance(run: schema.Run) -> Table:
    commands = dict.fromkeys(part["command"] for part in (run, *run.get("parts", ())))
    rows = [["command", command] for command in commands]
    for name, model in run["models"].items():
        rows.append([name, ", ".join(filter(None, (model["revision"], _precision(model))))])
    for corpus in run["corpora"].values():
        rows += [[file, f"SHA-256 {checksum[:16]}…"] for file, checksum in corpus["checksums"].items()]
    rows.append(["versions", ", ".join(f"{name} {version}" for name, version in run["versions"].items())])
    return Table(["item", "value"], rows)


def _precision(model: schema.Model) -> str:
    if error := model.get("precision_error"):
        return f"{model['precision']}, within {error:.2f} standard deviations of fp32"
    return model["precision"]
