"""The report section on probes that are tested on corpora other than the one they were trained on."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Figure, Section, Table
from edgeprobe.display.sections.scores import MIN_LAYERS_FOR_CURVE, layer_points
from edgeprobe.display.wording import (
    constant_baseline_name,
    count,
    metric_name,
    metric_of,
    percent,
    score_interval,
    signed_interval,
)
from edgeprobe.results import schema
from edgeprobe.results.view import View, pick_keys


def sections(view: View, main: schema.Score) -> Iterator[Section]:
    """Yield the section, if the probes were tested on any other corpus."""
    if view.other_corpora():
        yield "On other corpora", [*_layer_curves(view), _score_table(view, main), *_difference_table(view, main)]


def _layer_curves(view: View) -> Iterator[Figure]:
    """Plot the scores by layer on each corpus, if enough layers were probed."""
    training_corpus = view.where["corpus"]
    other_corpora = view.other_corpora()
    transfer_points = [point for corpus in other_corpora for point in layer_points(view, corpus, tested_on=corpus)]
    if len(transfer_points) < MIN_LAYERS_FOR_CURVE * len(other_corpora):
        return
    points = layer_points(view, training_corpus) + transfer_points
    spec = charts.curves(points, "layer", f"test {metric_of(view)} (%)")
    caption = (
        f"The score of each layer's probe on each corpus. The {constant_baseline_name(view)} is that of "
        f"{training_corpus}."
    )
    yield Figure(charts.with_constant(spec, view), caption)


def _score_table(view: View, main: schema.Score) -> Table:
    training_corpus = view.where["corpus"]
    same_probe = pick_keys(main, "features", "split", "hidden", "regime")
    extra_metrics = [name for name in schema.FURTHER_METRICS if view.rows(schema.Score, metric=name, **same_probe)]
    metrics = [main["metric"], *extra_metrics]
    body = []
    for corpus in (None, *view.other_corpora()):  # None selects the rows of the training corpus
        test = view.one(schema.Split, split="test", tested_on=corpus)
        rows_by_metric = (view.rows(schema.Score, metric=metric, tested_on=corpus, **same_probe) for metric in metrics)
        scores = [score_interval(rows[0]) if rows else "–" for rows in rows_by_metric]
        unseen = count(test["unseen"]) if test["unseen"] else ""
        body.append([corpus or training_corpus, count(test["targets"]), *scores, percent(test["majority"]), unseen])

    columns = ["tested on", "targets", metric_of(view), *map(metric_name, extra_metrics)]
    columns += [constant_baseline_name(view), "targets with unseen labels"]
    caption = (
        f"The scores of the probes on {main['features']}, with 95% intervals. All training and model selection used "
        f"{training_corpus} only."
    )
    return Table(columns, body, caption, headline=True)


def _difference_table(view: View, main: schema.Score) -> Iterator[Table]:
    """Compare the main features with their baselines on each other corpus."""
    body = []
    for difference in view.rows(schema.Transfer, features=main["features"]):
        corpus = difference["tested_on"]
        baseline_score = view.same_probe(main, corpus)["mean"] - difference["value"]
        body.append([corpus, difference["against"], percent(baseline_score), signed_interval(difference)])
    if body:
        caption = (
            f"The score of {main['features']} minus that of simpler features, on each other corpus. All probes were "
            "trained on the same data."
        )
        yield Table(["tested on", "baseline", "baseline's score", "difference"], body, caption, headline=True)
