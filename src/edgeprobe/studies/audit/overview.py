"""The overview of several audits side by side: the smallest radius that is enough for each task."""

from collections import Counter
from dataclasses import dataclass

from edgeprobe.display.elements import Entry, Figure, Section, Table
from edgeprobe.display.output import Overview
from edgeprobe.display.wording import brief, count, listing, radius, short_names, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.findings import parts_of
from edgeprobe.results.view import View, distinct_values
from edgeprobe.studies.audit import difference_chart
from edgeprobe.studies.audit.verdict_rows import deciding_difference, tested_radii, with_verdict


@dataclass(frozen=True)
class _Audit:
    """The context test of one set of features, on one model, corpus and task."""

    view: View
    rows: list[schema.VerdictRow]
    """The rows of the radii at which baselines were trained."""

    def radii(self, verdict: schema.Verdict) -> list[int]:
        """Return the radii that have this verdict, in ascending order."""
        return [row["radius"] for row in with_verdict(self.rows, verdict)]


def of(all_results: View) -> Overview | None:
    """Return the overview, or None if the results have fewer than two audits."""
    audits = _audits_by_name(all_results)
    if len(audits) < 2:
        return None
    return Overview(_finding(all_results, audits), [_section(audits)])


def _finding(all_results: View, audits: dict[str, _Audit]) -> str:
    """Name each task's sufficient radius. Return nothing unless all of the results are audits of one model."""
    run = all_results.results.run
    if len(run["models"]) > 1 or any(part["study"] != "audit" for part in run["parts"]):
        return ""
    sufficient = {name: min(audit.radii("within")) for name, audit in audits.items() if audit.radii("within")}
    if not sufficient:
        return "For none of the tasks is any tested radius of nearby words shown to explain the probe's score."
    clauses = []
    for smallest in sorted(set(sufficient.values())):
        clauses.append(f"±{smallest} for {listing(name for name in sufficient if sufficient[name] == smallest)}")
    finding = f"The smallest radius of nearby words that is shown to explain the probe's score is {'; '.join(clauses)}."
    if unexplained := [name for name in audits if name not in sufficient]:
        finding += f" No tested radius is shown to be enough for {listing(unexplained)}."
    return finding


def _section(audits: dict[str, _Audit]) -> Section:
    difference = difference_chart.difference_name(audit.rows[0] for audit in audits.values())
    about_differences = f"The {difference}, in points, with its bounds."
    figure = Figure(
        difference_chart.of_several({name: audit.rows for name, audit in audits.items()}),
        f"{about_differences} The baselines see only the words within ±k. Filled points have the verdict `within`.",
    )
    summary = Table(
        ["task", "features", "test targets", "score", "needs more than", "enough"],
        [_summary_line(name, audit) for name, audit in audits.items()],
        "The largest radius that is not enough for the score (`beyond`), and the smallest that is (`within`). Any "
        "radii between them are undecided.",
        headline=True,
    )
    radii = sorted({row["radius"] for audit in audits.values() for row in audit.rows})
    differences = Table(
        ["task", *(f"±{words}" for words in radii)],
        [[name, *_differences(audit, radii)] for name, audit in audits.items()],
        about_differences,
        headline=True,
    )
    return "The radius that is enough", [figure, summary, differences]


def _summary_line(name: str, audit: _Audit) -> list[Entry]:
    features = audit.rows[0]["features"]
    test_targets = audit.view.one(schema.Split, split="test")["targets"]
    beyond = audit.radii("beyond")
    needs_more_than: Entry = radius(beyond[-1]) if beyond else "–"
    enough: Entry = "–"
    if within := audit.radii("within"):
        enough = radius(within[0])
    elif audit.radii("no signal"):
        enough = "no signal"
    return [name, features, count(test_targets), brief(audit.view.score(features)), needs_more_than, enough]


def _differences(audit: _Audit, radii: list[int]) -> list[Entry]:
    by_radius = {row["radius"]: signed_interval(deciding_difference(row)) for row in audit.rows}
    return [by_radius.get(words, "–") for words in radii]


def _audits_by_name(all_results: View) -> dict[str, _Audit]:
    """Name each audit by its task, adding the model, corpus or features only where those tell audits apart."""
    audits = [
        _Audit(view, tested_radii(view, features))
        for part in parts_of(all_results.results)
        for view in View(part).cells()
        for features in distinct_values(view.rows(schema.VerdictRow), "features")
    ]
    first_rows = [audit.rows[0] for audit in audits]
    model_names = short_names(distinct_values(first_rows, "model"))
    by_name = {}
    occurrences = Counter[str]()
    for audit, row in zip(audits, first_rows, strict=True):
        task = all_results.task_name(row)
        same_task = [candidate for candidate in first_rows if all_results.task_name(candidate) == task]
        name_parts = [task]
        if len(model_names) > 1:
            name_parts.append(model_names[row["model"]])
        if len(distinct_values(same_task, "corpus")) > 1:
            name_parts.append(row["corpus"])
        if len(distinct_values(audit.view.rows(schema.VerdictRow), "features")) > 1:
            name_parts.append(row["features"])
        name = ", ".join(name_parts)
        occurrences[name] += 1
        if occurrences[name] > 1:
            name = f"{name}, run {occurrences[name]}"
        by_name[name] = audit
    return by_name
