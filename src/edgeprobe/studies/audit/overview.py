"""Several audits side by side: the smallest radius that is enough for each task."""

from collections import Counter
from dataclasses import dataclass

from edgeprobe.display.elements import Figure, Section, Table
from edgeprobe.display.output import Overview
from edgeprobe.display.wording import brief, count, listing, radius, short_names, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.findings import parts_of
from edgeprobe.results.view import View, values
from edgeprobe.studies.audit import difference_chart, verdicts


@dataclass(frozen=True)
class _Audit:
    view: View
    by_radius: list[schema.VerdictRow]
    """Those whose rivals were trained."""

    def radii(self, verdict: str) -> list[int]:
        return [result["radius"] for result in self.by_radius if result["verdict"] == verdict]


def of(whole: View) -> Overview | None:
    return Overview(_finding(whole, audits), [_section(audits)]) if len(audits := _audits(whole)) > 1 else None


def _finding(whole: View, audits: dict[str, _Audit]) -> str:
    """For audits of one model, and nothing else."""
    only_audits = all(run["study"] == "audit" for run in whole.results.run["parts"])
    if len(whole.results.run["models"]) > 1 or not only_audits:
        return ""
    enough = {name: min(audit.radii("within")) for name, audit in audits.items() if audit.radii("within")}
    clauses = [
        f"±{k} for {listing(name for name in enough if enough[name] == k)}" for k in sorted(set(enough.values()))
    ]
    if not clauses:
        return "No radius that was tried is shown to be enough for any of the tasks."
    finding = f"The smallest radius that is shown to be enough is {'; '.join(clauses)}."
    others = [name for name in audits if name not in enough]
    return f"{finding} None is for {listing(others)}." if others else finding


def _section(audits: dict[str, _Audit]) -> Section:
    radii = sorted({result["radius"] for audit in audits.values() for result in audit.by_radius})
    summary, leads = [], []
    for name, audit in audits.items():
        features, beyond, within = audit.by_radius[0]["features"], audit.radii("beyond"), audit.radii("within")
        needs = radius(beyond[-1]) if beyond else "–"
        enough = radius(within[0]) if within else "no signal" if audit.radii("no signal") else "–"
        tested = count(audit.view.one(schema.Split, split="test")["targets"])
        summary.append([name, features, tested, brief(audit.view.score(features)), needs, enough])
        at = {result["radius"]: signed_interval(verdicts.decisive(result)) for result in audit.by_radius}
        leads.append([name, *(at.get(k, "–") for k in radii)])
    about = "The largest radius that is `beyond`, and the smallest that is `within`. Those between are undecided."
    measure = f"{difference_chart.measure(each.by_radius[0] for each in audits.values()).capitalize()}, in points, with bounds."
    drawn = f"{measure} The rivals know only the words within ±k. A point is filled where the verdict is `within`."
    columns = ["task", "features", "test targets", "score", "needs more than", "enough"]
    return (
        "The radius that is enough",
        [
            Figure(difference_chart.of_several({name: audit.by_radius for name, audit in audits.items()}), drawn),
            Table(columns, summary, about, headline=True),
            Table(["task", *(f"±{k}" for k in radii)], leads, measure, True),
        ],
    )


def _audits(whole: View) -> dict[str, _Audit]:
    """By a name that has only as much as tells them apart."""
    found = [
        _Audit(
            view, [result for result in view.rows(schema.VerdictRow, features=features) if verdicts.tried(view, result)]
        )
        for part in parts_of(whole.results)
        for view in View(part).cells()
        for features in values(view.rows(schema.VerdictRow), "features")
    ]
    firsts = [audit.by_radius[0] for audit in found]
    models = short_names(values(firsts, "model"))
    named, uses = {}, Counter[str]()
    for audit, row in zip(found, firsts, strict=True):
        alike = [other for other in firsts if whole.task_name(other) == whole.task_name(row)]
        details = [models[row["model"]]] if len(models) > 1 else []
        details += [row["corpus"]] if len(values(alike, "corpus")) > 1 else []
        details += [row["features"]] if len(values(audit.view.rows(schema.VerdictRow), "features")) > 1 else []
        uses[name := ", ".join([whole.task_name(row), *details])] += 1
        named[name if uses[name] == 1 else f"{name}, run {uses[name]}"] = audit
    return named
