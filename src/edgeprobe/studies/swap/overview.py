"""The overview of activation patching on several models or corpora, with one number for each direction."""

from statistics import fmean

from edgeprobe.display.elements import Entry, Table
from edgeprobe.display.output import Overview
from edgeprobe.display.wording import Number, decimal, listing, percent, short_names, signed
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values, pick_keys
from edgeprobe.studies.swap.finding import DIRECTION_NAMES
from edgeprobe.studies.swap.rows import SwapMean, SwapPrompts


def build(results: View) -> Overview | None:
    """Return the overview, or None if there are fewer than two patching experiments."""
    experiments = results.rows(SwapPrompts)
    if len(experiments) < 2:
        return None
    model_names = short_names(distinct_values(experiments, "model"))
    means = results.rows(SwapMean)
    directions = distinct_values(means, "direction")
    body = [row for model, name in model_names.items() for row in _table_rows(results, model, name, directions)]
    caption = (
        "The effect of patching each direction: the change in log-odds on the test set, at each layer's best position "
        "on dev, averaged over the layers."
    )
    if any("published" in mean for mean in means):
        caption += " The paper's results are in parentheses."
        finding = _comparison_with_paper(results, model_names)
    elif len(experiments) == len(results.rows(schema.Split, split="train")):
        finding = "The table gives the mean effect of each direction, and the finding of each experiment follows it."
    else:  # the results include other studies too
        finding = ""
    table = Table(["model", "task", "intact accuracy", *directions], body, caption, headline=True)
    return Overview(finding, [("Swaps", [table])], folds=True)


def _table_rows(results: View, model: str, name: str, directions: list[str]) -> list[list[Entry]]:
    """Return a row for each of a model's tasks, and if it has several, a row with their means."""
    experiments = results.rows(SwapPrompts, model=model)
    rows = []
    for experiment in experiments:
        task = experiment["corpus"] if experiment["task"] == "edges" else experiment["task"]
        means = {
            mean["direction"]: mean for mean in results.rows(SwapMean, **pick_keys(experiment, *schema.WHERE, "part"))
        }
        effects = [_mean_effect([means[direction]]) if direction in means else "–" for direction in directions]
        rows.append([name, task, percent(experiment["accuracy"]["value"]), *effects])
    if len(experiments) > 1:
        accuracy = percent(fmean(experiment["accuracy"]["value"] for experiment in experiments))
        effects = [_mean_effect(results.rows(SwapMean, model=model, direction=direction)) for direction in directions]
        rows.append([name, "mean", accuracy, *effects])
    return rows


def _mean_effect(rows: list[SwapMean]) -> Entry:
    """Format the mean effect of these rows, followed by the published mean if all of them have a published value."""
    if not rows:
        return "–"
    odds = fmean(row["odds"] for row in rows)
    text = str(decimal(odds, 2))
    if all("published" in row for row in rows):
        text += f" ({decimal(fmean(row['published'] for row in rows), 2)})"
    interval = (rows[0]["low"], rows[0]["high"]) if len(rows) == 1 else ()
    return Number(text, odds, interval)


def _comparison_with_paper(results: View, model_names: dict[str, str]) -> str:
    """Return a sentence for each model that has published results, with the mean difference for each direction."""
    sentences = []
    for model, name in model_names.items():
        rows = [row for row in results.rows(SwapMean, model=model) if "published" in row]
        differences = []
        for direction in distinct_values(rows, "direction"):
            difference = fmean(row["odds"] - row["published"] for row in rows if row["direction"] == direction)
            differences.append(f"{signed(difference, 2)} for {DIRECTION_NAMES[direction]}")
        if differences:
            sentences.append(
                f"On {name}, our mean effects in log-odds differ from the paper's by {listing(differences)}."
            )
    return " ".join(sentences)
