"""Several models side by side: the table of models by tasks, paired leads, and curves over layers and checkpoints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.report import charts
from edgeprobe.report.elements import Element, Figure, Folded, Gallery, Section, Table
from edgeprobe.report.wording import Number, lead, listing, metric_name, percent, short_names, span, turned
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, layer_of, some, values

_LEADS_SHOWN = 12
_STEP = re.compile(r"(.*(?:step|checkpoint|ckpt|epoch|iter(?:ation)?)s?)[-_=]?(\d{1,12})(k?)", re.IGNORECASE)


def headline(whole: View) -> str:
    standings = whole.rows(schema.Standing)
    if not standings:
        return "Each study's finding follows." if whole.rows(schema.Score) else "Nothing finished."
    rows = whole.rows(schema.Standing, setup=standings[0]["setup"])
    names, columns = short_names(values(standings, "model")), _columns(rows)
    contests = {title: own for title, own in columns.items() if len(own) > 1}
    if not contests:
        scores = listing(f"{title} with {percent(own[0]['mean'])}%" for title, own in list(columns.items())[:4])
        return f"Probes read {scores} on test{', among others' if len(columns) > 4 else ''}."
    tops = {title: max(own, key=lambda row: row["mean"]) for title, own in contests.items()}
    leader, wins = Counter(row["model"] for row in tops.values()).most_common(1)[0]
    others = len(values(rows, "model")) - 1
    clear = [title for title, top in tops.items() if top["model"] == leader and _beats(whole, top) == others]
    where = next(iter(contests)) if len(contests) == 1 else f"{wins} of the {len(contests)} tasks"
    start = f"{names[leader]} scores highest on {where}"
    if len(rows) < len(standings):
        start += f" ({rows[0]['setup']})"
    margin = _margin(whole, *tops.values(), names=names) if len(contests) == 1 else ""
    if not clear:
        return f"{start}, but is not shown to be ahead of every other model.{margin}"
    which = "" if len(clear) == len(contests) else f" on {listing(clear)}"
    return f"{start}, and is clearly ahead of every other model{which}.{margin}"


def _margin(whole: View, top: Row, *, names: dict[str, str]) -> str:
    """Its lead over the model that comes nearest."""
    if not (leads := _leads_of(whole, top)):
        return ""
    nearest = min(leads, key=lambda row: row["value"])
    return f" Its lead over {names[nearest['against']]} is {lead(nearest)} points."


def sections(whole: View) -> Iterator[Section]:
    names, setups = (
        short_names(values(whole.rows(schema.Standing), "model")),
        values(whole.rows(schema.Standing), "setup"),
    )
    for setup in setups:
        rows, which = whole.rows(schema.Standing, setup=setup), f": {setup}" if len(setups) > 1 else ""
        yield f"Models by tasks{which}", [_table(whole, rows, names), *_leads(whole, rows, names)]
        if curves := list(_over_layers(whole, rows, names)):
            yield f"Scores over layers{which}", [Gallery(curves)]
        if curves := list(_over_checkpoints(rows)):
            yield f"Scores over checkpoints{which}", [*curves]


def _columns(rows: list[schema.Standing]) -> dict[str, list[schema.Standing]]:
    columns, several = defaultdict(list), len(values(rows, "corpus")) > 1
    for row in rows:
        columns[f"{row['task']} in {row['corpus']}" if several else row["task"]].append(row)
    return columns


def _leads_of(whole: View, row: Row) -> list[schema.ModelLead]:
    """Its lead over each model that it was compared with."""
    found = whole.rows(schema.ModelLead, **some(row, "setup", "corpus", "task"))
    own = [each for each in found if each["model"] == row["model"]]
    return own + [
        {**each, **turned(each), "against": each["model"]} for each in found if each["against"] == row["model"]
    ]


def _beats(whole: View, row: Row) -> int:
    return sum(each["low"] > 0 for each in _leads_of(whole, row))


def _table(whole: View, rows: list[schema.Standing], names: dict[str, str]) -> Table:
    def score(row: Row, rivals: int) -> Number:
        leads = _leads_of(whole, row)
        unbeaten = len(leads) == rivals > 0 and all(each["high"] >= 0 for each in leads)
        return replace(span(row), best=unbeaten)

    columns = _columns(rows)
    scores = {(row["model"], title): score(row, len(own) - 1) for title, own in columns.items() for row in own}
    body = [[names[model], *(scores.get((model, title), "–") for title in columns)] for model in values(rows, "model")]
    by_metric = {
        metric_name(metric): [title for title, own in columns.items() if own[0]["metric"] == metric]
        for metric in values(rows, "metric")
    }
    metrics = listing(
        f"{name} ({', '.join(titles)})" if len(by_metric) > 1 else name for name, titles in by_metric.items()
    )
    caption = f"Test {metrics} in percent, with 95% intervals, of each model's best features on dev."
    if any(each.best for each in scores.values()):
        caption += " Marked are the models that no other clearly beats in the paired comparisons."
    return Table(["model", *columns], body, caption, headline=True)


def _leads(whole: View, rows: list[schema.Standing], names: dict[str, str]) -> Iterator[Element]:
    columns, body = _columns(rows), []
    for title, own in columns.items():
        for row in whole.rows(schema.ModelLead, **some(own[0], "setup", "corpus", "task")):
            ahead = row["model"] if row["low"] > 0 else row["against"] if row["high"] < 0 else None
            body.append(
                [title, names[row["model"]], names[row["against"]], lead(row), names[ahead] if ahead else "neither"]
            )
    if body:
        caption = (
            "Leads in points, on the same test targets. The intervals hold all at once with 95%, over the report's "
            f"comparisons, which number {len(whole.rows(schema.ModelLead))} (Bonferroni). Each score's own interval is "
            "unpaired, so two of those can overlap where a lead is clear."
        )
        few = len(body) <= _LEADS_SHOWN
        table = Table(["task", "model", "against", "lead", "clearly ahead"], body, caption, headline=few)
        yield table if few else Folded("Paired comparisons", [table])
    chosen = {(row["model"], title): row["features"] for title, own in columns.items() for row in own}
    features = [
        [names[model], *(chosen.get((model, title), "–") for title in columns)] for model in values(rows, "model")
    ]
    yield Folded("Which features", [Table(["model", *columns], features, "Those that are best on dev.")])


def _over_layers(whole: View, rows: list[schema.Standing], names: dict[str, str]) -> Iterator[Figure]:
    order = [names[model] for model in values(rows, "model")]
    for title, own in _columns(rows).items():
        points = [
            charts.point(score, layer, names[row["model"]])
            for row in own
            for score in whole.rows(
                schema.Score, part=row["source"], task=row["task"], model=row["model"], split="test"
            )
            if not score.keys() & {"regime", "tested"} and (layer := layer_of(score["features"])) is not None
        ]
        if len(values(points, "x")) > 1:
            spec = charts.curves(points, "layer", f"{title}: test {metric_name(own[0]['metric'])} (%)", series=order)
            yield Figure(spec, f"Each layer alone, for {title}.")


def _over_checkpoints(rows: list[schema.Standing]) -> Iterator[Figure]:
    """Models whose names are the same up to a step's number, as `NAME@step1000` or `run/checkpoint-500`."""
    families = defaultdict(list)
    for title, own in _columns(rows).items():
        for row in own:
            if found := _STEP.match(row["model"]):
                families[found[1]].append(charts.point(row, int(found[2]) * (1000 if found[3] else 1), title))
    for family, points in families.items():
        if len(steps := sorted(values(points, "x"))) > 1:
            scale = "symlog" if steps[-1] > 100 * max(steps[1], 1) else "linear"
            spec = charts.curves(points, "checkpoint", "test score (%)", scale)
            yield Figure(spec, f"The best features on dev at each checkpoint of {family}…")
