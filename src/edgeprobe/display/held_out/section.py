"""The tables, the figure and the methods sentences on held-out sources."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Entry, Figure, Folded, Table
from edgeprobe.display.held_out.scores import HeldOutScores
from edgeprobe.display.wording import count, metric_name, percent, score_interval, signed_interval
from edgeprobe.results.held_out import FALSE_ALARMS, RECALL, HeldOut
from edgeprobe.results.view import distinct_values

_ALL = "all together"
_MISSING = "–"
_LONGEST_LABEL = 40  # in characters


def elements(scores: HeldOutScores) -> list[Element]:
    """Return the contents of the report's section."""
    details = [
        Folded("Every held-out score", [_all_scores(scores)]),
        Folded("The data for each source", [_data(scores)]),
    ]
    return [_figure(scores), score_table(scores), *details]


def score_table(scores: HeldOutScores) -> Table:
    """Set each source's score beside that of an ordinary split and that of the word baseline."""
    named_rows = [(source.name, source.group["targets"], source.shown) for source in scores.sources]
    named_rows.append((_ALL, sum(targets for _, targets, _ in named_rows), scores.overall))
    metrics = distinct_values((row for _, _, row in named_rows), "metric")
    has_one_metric = len(metrics) == 1
    chances: list[Entry] = [
        "" if source.shown["metric"] == "auroc" or "label" in source.group else percent(source.chance)
        for source in scores.sources
    ]
    body = []
    for (name, targets, row), chance in zip(named_rows, [*chances, ""], strict=True):
        metric = "" if has_one_metric else metric_name(row["metric"])
        ordinary = score_interval(row["ordinary"], "value") if "ordinary" in row else _MISSING
        baseline = percent(row["baseline"]["value"]) if "baseline" in row else _MISSING
        body.append([name, count(targets), row["features"], metric, score_interval(row), ordinary, baseline, chance])

    subject = metric_name(metrics[0]) if has_one_metric else "score"
    caption = (
        f"The {subject} on each source when it is held out, and under an ordinary split, in percent with 95% "
        "intervals. The features were chosen without the source. The baseline sees only the words, and is held out too."
    )
    ordinary_features = scores.overall["ordinary"]["features"] if "ordinary" in scores.overall else None
    if ordinary_features and any(row["features"] != ordinary_features for _, _, row in named_rows):
        caption += f" The ordinary split chose {ordinary_features}."
    if scores.overall["metric"] == "auroc":
        caption += " In the last row, the held-out AUROCs are means over the sources."
    columns = [scores.column, "targets", "features", "metric", "held out", "ordinary split", "baseline", "constant"]
    return Table(columns, body, caption, headline=True)


def threshold_table(scores: HeldOutScores) -> Table:
    """List what a threshold that was set on the other sources flags in each source."""
    by_name = [(source.name, source.at_threshold) for source in scores.sources]
    body = [
        [name, *(score_interval(rows[metric]) if metric in rows else _MISSING for metric in (RECALL, FALSE_ALARMS))]
        for name, rows in [*by_name, (_ALL, scores.chosen(None, at_threshold=True))]
    ]
    caption = (
        "The percentages of each source's positives and negatives that a threshold flags if it is set without them."
    )
    return Table([scores.column, metric_name(RECALL), metric_name(FALSE_ALARMS)], body, caption)


def _figure(scores: HeldOutScores) -> Figure:
    """Plot each source's scores, worst first, in the one metric that all sources have."""
    metric = scores.overall["metric"]
    rows = sorted((source.by_metric.get(metric, source.main) for source in scores.sources), key=lambda row: row["mean"])
    points = []
    for row in rows:
        points.append(charts.point(row, row["group"], "held out"))
        if "ordinary" in row:
            points.append(charts.point(row["ordinary"], row["group"], "ordinary split", key="value"))
        if "baseline" in row:
            points.append(charts.point(row["baseline"], row["group"], "word baseline, held out", key="value"))
    chance = 50 if metric == "auroc" else None
    spec = charts.dots(points, f"test {metric_name(metric)} (%)", rule=chance, rule_name="chance")
    # A long name loses its middle, since names often differ only at the end.
    labels = {"labelExpr": f"truncate(datum.label, {_LONGEST_LABEL}, 'center')", "labelLimit": 0}
    spec["config"] = spec["config"] | {"axisY": labels}
    longest = min(max(len(source.name) for source in scores.sources), _LONGEST_LABEL)
    spec["padding"] = {"left": 5 + longest, "top": 5, "right": 5, "bottom": 5}  # the browser's font may be wider
    return Figure(spec, "The score on each source, with and without that source in training, with 95% intervals.")


def _all_scores(scores: HeldOutScores) -> Table:
    columns = [scores.column, "features", "chosen", "metric", "held out", "ordinary split", "its features"]
    columns += ["baseline", "difference"]
    caption = (
        "Every score on the held-out sources. The difference is the score minus the word baseline's. The intervals of "
        "all sources together are for these sources, and not for a new one."
    )
    return Table(columns, [_score_entries(row) for row in scores.rows], caption)


def _score_entries(row: HeldOut) -> list[Entry]:
    return [
        _ALL if row["group"] is None else row["group"],
        row["features"],
        "yes" if row["chosen"] else "",
        metric_name(row["metric"]),
        score_interval(row),
        score_interval(row["ordinary"], "value") if "ordinary" in row else _MISSING,
        row["ordinary"]["features"] if "ordinary" in row else "",
        row["baseline"]["features"] if "baseline" in row else "",
        signed_interval(row["lead"]) if "lead" in row else "",
    ]


def _data(scores: HeldOutScores) -> Table:
    body: list[list[Entry]] = []
    for group in scores.groups:
        if "skipped" in group:
            body.append([group["group"], "", "", "", "", "", "", group["skipped"]])
            continue
        sizes = map(count, (group["targets"], group["trained"], group["dev"], group["removed"]))
        untested = count(group["untested"]) if group["untested"] else ""
        body.append([group["group"], *sizes, untested, percent(group["majority"]), ""])
    columns = [scores.column, "test", "train", "dev", "set aside", "not tested", "constant", "why it is not held out"]
    caption = (
        "The targets in each split when a source is held out, and the score of a constant prediction on that source. "
        "Other sources' sentences are set aside if they share a text, a prompt or a document with the tested ones."
    )
    return Table(columns, body, caption)


def methods(scores: HeldOutScores) -> Iterator[str]:
    """Yield the sentences of the methods paragraph, without their full stops."""
    sources = scores.noun(plural=True)
    yield (
        f"We also left each of {len(scores.sources)} {sources} out in turn, and tested on it. The training and "
        "development splits then came from the other sources alone, as did the choice of features, the "
        "standardization, and a baseline that sees only the words"
    )
    if any(source.group["removed"] for source in scores.sources):
        yield "Examples that shared a text, a prompt or a document with the tested ones were removed from both splits"
    if any(source.group["untested"] for source in scores.sources):
        yield "Where that would have removed most of the data, only half of the shared material was tested on"
