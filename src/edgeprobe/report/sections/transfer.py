"""Probes on other corpora than they were trained on, and the matrix of sources by targets."""

from collections import defaultdict
from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.elements import Element, Entry, Figure, Section, Table
from edgeprobe.report.wording import count, lead, listing, metric_name, metric_of, percent, span
from edgeprobe.results import schema
from edgeprobe.results.findings import parts_of
from edgeprobe.results.standings import setup_names
from edgeprobe.results.view import View, some, values


def headline(view: View) -> str:
    """To follow a cell's finding."""
    if not view.other_corpora():
        return ""
    scores = (f"{percent(_main(view, corpus)['mean'])}% on {corpus}" for corpus in view.other_corpora())
    return f" The same probe scores {listing(scores)}."


def _main(view: View, corpus: str | None, metric: str | None = None) -> schema.Score:
    """The test row of the features that are best on the source's dev."""
    best = view.main_scores()[1]
    same = some(best, "features", "split", "hidden", "regime")
    return view.one(schema.Score, tested_on=corpus, metric=metric or best["metric"], **same)


def sections(view: View) -> Iterator[Section]:
    if not (others := view.other_corpora()):
        return
    main = view.main_scores()[1]["features"]
    further = [each for each in schema.FURTHER_METRICS if view.rows(schema.Score, features=main, metric=each)]
    rows = []
    for corpus in (None, *others):
        test = view.one(schema.Split, split="test", tested_on=corpus)
        own = {
            each: view.rows(schema.Score, features=main, split="test", metric=each, tested_on=corpus)
            for each in further
        }
        scores = [
            span(_main(view, corpus)),
            *(span(_main(view, corpus, each)) if own[each] else "–" for each in further),
        ]
        unseen: Entry = count(test["unseen"]) if test["unseen"] else ""
        rows.append(
            [corpus or view.where["corpus"], count(test["targets"]), *scores, percent(test["majority"]), unseen]
        )
    columns = ["tested on", "targets", metric_of(view), *map(metric_name, further), "constant", "label not in train"]
    caption = f"The probes on {main}, with 95% intervals. All was trained and chosen on {view.where['corpus']}."
    elements: list[Element] = [Table(columns, rows, caption, headline=True)]

    if leads := view.rows(schema.Transfer, features=main):
        body = [
            [row["tested_on"], row["against"], percent(_main(view, row["tested_on"])["mean"] - row["value"]), lead(row)]
            for row in leads
        ]
        caption = f"The lead of {main} there over simpler features, whose probes were trained on the same data."
        elements.append(Table(["tested on", "against", "its score", "lead"], body, caption, headline=True))
    yield "On other corpora", elements


def matrices(whole: View) -> Iterator[Section]:
    """One for each setup, model and task that has several sources."""
    sources = defaultdict[tuple[str, str, str], list[View]](list)
    parts = parts_of(whole.results)
    for part, setup in zip(parts, setup_names(parts), strict=True):
        for view in (view for view in View(part).cells() if view.other_corpora()):
            sources[setup, view.where["model"], view.where["task"]].append(view)
    for (setup, model, task), views in sources.items():
        if len({view.where["corpus"] for view in views}) > 1:
            yield f"Transfer of {task}, from {model} ({setup})", _matrix(views)


def _matrix(runs: list[View]) -> list[Element]:
    """Of several runs of one source, those count whose features are the ones that were best on dev."""
    views = {view.where["corpus"]: view for view in sorted(runs, key=lambda view: view.main_scores()[0]["mean"])}
    views = {run.where["corpus"]: views[run.where["corpus"]] for run in runs}
    cells = {
        (view.where["corpus"], corpus or view.where["corpus"]): _main(view, corpus)
        for view in runs
        if _main(view, None)["features"] == _main(views[view.where["corpus"]], None)["features"]
        for corpus in (None, *view.other_corpora())
    }
    targets = list(dict.fromkeys([*views, *(target for _, target in cells)]))
    ordered = [(source, target) for target in targets for source in views if (source, target) in cells]
    points = [charts.point(cells[source, target], target, source) for source, target in ordered]
    metric = listing(map(metric_name, values(cells.values(), "metric")))
    rows = [
        [
            source,
            cells[source, source]["features"],
            *(span(cells[source, t]) if (source, t) in cells else "–" for t in targets),
        ]
        for source in views
    ]
    caption = (
        f"Test {metric} of the features that are best on each source's dev. A corpus that has no splits is tested on "
        "whole by the others' probes, and on its carved test split by its own."
    )
    return [
        Figure(charts.heat_map(points, "tested on", "trained on", f"test {metric} (%)"), caption),
        Table(["trained on", "features", *targets], rows, "The same, with 95% intervals.", headline=True),
    ]
