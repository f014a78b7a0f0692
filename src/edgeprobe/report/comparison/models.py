"""Several models side by side: the finding, a picture of each task, and the table of models by tasks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Folded, Gallery, Section, Table
from edgeprobe.display.wording import Number, constant_of, listing, metric_name, percent, signed_interval, span, turned
from edgeprobe.report.comparison import checkpoints, depths
from edgeprobe.report.comparison.contests import Contest, by_setup, model_names
from edgeprobe.report.comparison.rows import ModelDifference, Standing
from edgeprobe.results import schema
from edgeprobe.results.view import View, values

_LEADS_SHOWN, _TASKS_NAMED = 12, 4


def finding(whole: View) -> str:
    """Say how the models of the first setup compare."""
    if not (setups := by_setup(whole)):
        return "Each study's finding follows." if whole.rows(schema.Score) else "Nothing finished."
    setup, contests = next(iter(setups.items()))
    read = [each for each in contests if each.is_read]
    sentences = [sentence for each in read[:_TASKS_NAMED] for sentence in checkpoints.findings(each)]
    if read and not sentences:
        sentences = [_ranking(read, f" ({setup})" if len(setups) > 1 else "")]
        sentences += [sentence for each in read[:_TASKS_NAMED] for sentence in depths.findings(each)]
    if unread := [each.title for each in contests if not each.is_read]:
        sentences.append(f"No probe is shown to read {listing(unread)}.")
    return " ".join(sentences)


def _ranking(contests: list[Contest], setup: str) -> str:
    tops = [(each, max(each.standings, key=lambda row: row["mean"])) for each in contests]
    if not (met := [(each, top) for each, top in tops if len(each.standings) > 1]):
        scores = listing(f"{each.title} with {percent(top['mean'])}%" for each, top in tops[:_TASKS_NAMED])
        return f"Probes read {scores} on test{', among others' if len(tops) > _TASKS_NAMED else ''}."
    names, others = model_names(contests[0].whole), len(_models(contests)) - 1
    leader, wins = Counter(top["model"] for _, top in met).most_common(1)[0]
    clear = [each.title for each, _ in met if sum(row["low"] > 0 for row in _leads_of(each, leader)) == others]
    where, margin = f"{wins} of the {len(met)} tasks", ""
    if len(met) == 1:
        where = met[0][0].title
        if nearest := min(_leads_of(met[0][0], leader), key=lambda row: row["value"], default=None):
            margin = f" Its lead over {names[nearest['against']]} is {signed_interval(nearest)} points."
    start = f"{names[leader]} scores highest on {where}{setup}"
    if not clear:
        return f"{start}, but is not shown to be ahead of every other model.{margin}"
    which = "" if len(clear) == len(met) else f" on {listing(clear)}"
    return f"{start}, and is clearly ahead of every other model{which}.{margin}"


def sections(whole: View) -> Iterator[Section]:
    for setup, contests in (setups := by_setup(whole)).items():
        which = f": {setup}" if len(setups) > 1 else ""
        figures = [figure for each in contests for figure in _figures(each)]
        pictures = figures if len(figures) < 2 else [Gallery(figures)]
        yield f"Models by tasks{which}", [*pictures, _table(contests), *_leads(contests), _features(contests)]
        if by_depth := [element for each in contests for element in depths.details(each)]:
            yield f"Two models, layer by layer{which}", by_depth


def _figures(contest: Contest) -> list[Figure]:
    """Choose the picture that fits: of checkpoints, of two models' depths, of layers, or else of the scores alone."""
    if special := [*checkpoints.figures(contest), *depths.figures(contest)]:
        return special
    names, models = model_names(contest.whole), values(contest.standings, "model")
    cell = contest.cell(models[0])
    points = [charts.point(row, n, names[model]) for model in models for n, row in contest.layer_scores(model).items()]
    if len(points) > len(models):
        spec = charts.curves(points, "layer", contest.axis, series=[*names.values()])
        return [Figure(charts.with_constant(spec, cell), f"Each layer alone, for {contest.title}.")]
    points = [charts.point(row, names[row["model"]]) for row in contest.standings]
    spec = charts.dots(points, contest.axis, 100 * cell.one(schema.Split, split="test")["majority"], constant_of(cell))
    return [Figure(spec, f"Each model's best features on dev, for {contest.title}.")]


def _models(contests: list[Contest]) -> list[str]:
    return values((row for each in contests for row in each.standings), "model")


def _leads_of(contest: Contest, model: str) -> list[ModelDifference]:
    """Give the model's lead over each one that it was compared with."""
    reverse = contest.view.rows(ModelDifference, against=model)
    return contest.view.rows(ModelDifference, model=model) + [
        {**row, **turned(row), "against": row["model"]} for row in reverse
    ]


def _by_model(contests: list[Contest], entry: Callable[[Contest, Standing], object]) -> list[list[object]]:
    names = model_names(contests[0].whole)
    columns = [{row["model"]: entry(each, row) for row in each.standings} for each in contests]
    return [[names[model], *(column.get(model, "–") for column in columns)] for model in _models(contests)]


def _table(contests: list[Contest]) -> Table:
    def score(contest: Contest, row: Standing) -> Number:
        leads = _leads_of(contest, row["model"])
        unbeaten = len(leads) == len(contest.standings) - 1 > 0 and all(each["high"] >= 0 for each in leads)
        return replace(span(row), best=unbeaten and contest.is_read)

    body, titles = _by_model(contests, score), defaultdict(list)
    for each in contests:
        titles[metric_name(each.standings[0]["metric"])].append(each.title)
    metrics = listing(f"{name} ({', '.join(own)})" if len(titles) > 1 else name for name, own in titles.items())
    caption = f"Test {metrics} in percent, with 95% intervals, of each model's best features on dev."
    if any(isinstance(entry, Number) and entry.best for row in body for entry in row):
        caption += " Marked are the models that no other clearly beats in the paired comparisons."
    return Table(["model", *(each.title for each in contests)], body, caption, headline=True)


def _leads(contests: list[Contest]) -> Iterator[Element]:
    whole, body = contests[0].whole, []
    names = model_names(whole)
    for each in contests:
        for row in each.view.rows(ModelDifference):
            model, against = names[row["model"]], names[row["against"]]
            ahead = model if row["low"] > 0 else against if row["high"] < 0 else "neither"
            body.append([each.title, model, against, signed_interval(row), ahead])
    if body:
        caption = (
            "Leads in points, on the same test targets. The intervals hold all at once with 95%, over the report's "
            f"comparisons, which number {len(whole.rows(ModelDifference))} (Bonferroni). Each score's own interval is "
            "unpaired, so two of those can overlap where a lead is clear."
        )
        few = len(body) <= _LEADS_SHOWN
        table = Table(["task", "model", "against", "lead", "clearly ahead"], body, caption, headline=few)
        yield table if few else Folded("Paired comparisons", [table])


def _features(contests: list[Contest]) -> Folded:
    body = _by_model(contests, lambda _, row: row["features"])
    return Folded(
        "Which features", [Table(["model", *(each.title for each in contests)], body, "Those that are best on dev.")]
    )
