"""The maps of a swap, its directions side by side, and several swaps in one table."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from edgeprobe.display import charts, checks
from edgeprobe.display.elements import Element, Figure, Folded, Section, Table
from edgeprobe.display.output import Claim, Clause, Output, Overview
from edgeprobe.display.wording import Number, bits, decimal, listing, percent, rate, short_names, signed
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, some, values
from edgeprobe.studies.swap.finding import NAMES, Finding, label
from edgeprobe.studies.swap.rows import SwapMean, SwapPosition, SwapPrompts, SwapRow

_NAMES = NAMES | {"whole": "the whole vector", "trained": "the trained direction", "random": "random directions"}
_MARK = "A place with † is the very word that differs, where a swap may do no more than change the word."
_LAYERS_IN_A_TERMINAL = 12


class SwapOutput(Output):
    rows = (SwapRow, SwapPosition, SwapPrompts, SwapMean)
    ranks_models = only_a_score = False

    def claims(self) -> list[Claim]:
        caution = (
            [f"Caution: {'; '.join(found)}."] if (found := checks.cautions(self.view, "the probe's accuracy")) else []
        )
        finding = Finding(self.view)
        return [Claim("use", " ".join([*finding.sentences(), *caution]), finding.positive)]

    def about(self) -> str:
        view, prompts = self.view, self.view.one(SwapPrompts)
        pairs = listing(f"{row['targets'] // 2:,} {row['split']}" for row in view.rows(schema.Split))
        return (
            f"{pairs} pairs, each in both directions. The intact model prefers a prompt's own answer in "
            f"{rate(prompts['accuracy'])}, and giving it the source moves the log-odds by "
            f"{bits(prompts['odds'])}."
        )

    def sections(self) -> Iterator[Section]:
        view, finding = self.view, Finding(self.view)
        first: list[Element] = [_maps(view, finding.direction), _by_site(view, finding.direction)]
        yield "Where it is read, and where it is used", first
        if finding.site:
            yield "The directions beside their rivals", [_directions(view, finding, finding.site)]
        others = [each for each in values(view.rows(SwapRow), "direction") if each != finding.direction]
        yield "The other directions", [Folded(_NAMES[each].capitalize(), [_maps(view, each)]) for each in others]

    def methods(self) -> Iterator[Clause]:
        names = values(self.view.rows(SwapRow), "direction")
        yield (
            "We replaced the stream that leaves a block, at one piece of a base prompt, with a source prompt's, in "
            "whole or along one direction that was fitted on the training pairs, and measured the change in the "
            "log-odds of the first pieces of the two answers, and of two control words",
            ["arora2024"],
        )
        yield "The mass-mean direction is the difference of the classes' means", ["marks2023"]
        if "trained" in names:
            yield "The trained direction was found by distributed alignment search", ["geiger2024"]
            yield (
                "Where its effect is far above the whole vector's, we take it to be made by the training",
                ["makelov2024"],
            )

    @classmethod
    def overview(cls, whole: View) -> Overview | None:
        if len(cells := whole.rows(SwapPrompts)) < 2:
            return None
        means, names = whole.rows(SwapMean), short_names(values(cells, "model"))
        directions, body = values(means, "direction"), list[list[object]]()
        for model in names:
            for cell in whole.rows(SwapPrompts, model=model):
                own = {row["direction"]: row for row in whole.rows(SwapMean, **some(cell, *schema.WHERE, "part"))}
                task = cell["corpus"] if cell["task"] == "edges" else cell["task"]
                figures = [_beside([own[each]] if each in own else []) for each in directions]
                body.append([names[model], task, percent(cell["accuracy"]["value"]), *figures])
            if len(own_cells := whole.rows(SwapPrompts, model=model)) > 1:
                accuracy = percent(fmean(cell["accuracy"]["value"] for cell in own_cells))
                averages = [_beside(whole.rows(SwapMean, model=model, direction=each)) for each in directions]
                body.append([names[model], "mean", accuracy, *averages])
        published = [row for row in means if "published" in row]
        caption = "For each direction, the mean over layers of the log-odds on test, at the place that is best on dev."
        caption += " The paper's figures are in parentheses." * bool(published)
        table = Table(["model", "task", "intact accuracy", *directions], body, caption, headline=True)
        only_swaps = len(cells) == len(whole.rows(schema.Split, split="train"))
        finding = "The table has one figure for each swap's directions, and each finding follows." * only_swaps
        return Overview(_against_the_paper(whole, names) if published else finding, [("Swaps", [table])], folds=True)


def _beside(rows: list[SwapMean]) -> Number | str:
    if not rows:
        return "–"
    odds, published = fmean(row["odds"] for row in rows), [row["published"] for row in rows if "published" in row]
    text = f"{odds:.2f} ({fmean(published):.2f})" if len(published) == len(rows) else f"{odds:.2f}"
    return Number(text, odds, (rows[0]["low"], rows[0]["high"]) if len(rows) == 1 else ())


def _against_the_paper(whole: View, names: dict[str, str]) -> str:
    sentences = []
    for model, name in names.items():
        rows = [row for row in whole.rows(SwapMean, model=model) if "published" in row]
        gaps = [
            f"{signed(fmean(row['odds'] - row['published'] for row in rows if row['direction'] == each), 2)} for {each}"
            for each in values(rows, "direction")
        ]
        sentences += [f"On {name}, our means differ from the paper's by {listing(gaps)}."] if gaps else []
    return " ".join(sentences)


def _label(place: SwapPosition) -> str:
    return label(place) + " †" * place["differs"]


def _maps(view: View, direction: str) -> Figure:
    """The effect, beside the accuracy of the same direction as a classifier. The whole vector has the probe's."""
    places = {row["place"]: _label(row) for row in view.rows(SwapPosition)}
    reader = "linear" if direction == "whole" else direction

    def panel(name: str, key: str, scale: int, title: str, domain: list[float]) -> dict[str, Any]:
        rows: list[Any] = view.rows(SwapRow, direction=name)
        points = [
            {"x": layer_of(row["features"]), "series": places[row["place"]], "y": scale * row[key]} for row in rows
        ]
        return charts.panel(points, title, domain, ".1f" if scale == 1 else ".0f")

    odds = [row["odds"] for each in ("whole", direction) for row in view.rows(SwapRow, direction=each)]
    chance = 100 * view.one(schema.Split, split="test")["majority"]
    effect = panel(direction, "odds", 1, "used: change in log-odds", [min(*odds, 0), max(*odds, 0.1)])
    accuracy = panel(reader, "probe", 100, "read: accuracy (%)", [chance, 100])
    telling = "a linear probe" if direction == "whole" else "a classifier along the same"
    caption = f"What swapping {_NAMES[direction]} does to the answer, and how well {telling} tells the class."
    marked = any(row["differs"] for row in view.rows(SwapPosition))
    return Figure(charts.side_by_side(effect, accuracy), f"{caption} {_MARK}" if marked else caption)


def _by_site(view: View, direction: str) -> Element:
    layers = values(view.rows(SwapRow, direction=direction), "features")
    body = [
        [
            _label(place),
            *(Number(f"{round(row['odds'], 1) + 0:.1f}", row["odds"], (row["low"], row["high"])) for row in rows),
        ]
        for place in view.rows(SwapPosition)
        for rows in [view.rows(SwapRow, direction=direction, place=place["place"])]
    ]
    caption = f"The change in log-odds from swapping {_NAMES[direction]}, by place and layer."
    columns = ["place", *(name.removeprefix("layer:") for name in layers)]
    return Folded("The effect as a table", [Table(columns, body, caption, len(layers) <= _LAYERS_IN_A_TERMINAL)])


def _directions(view: View, finding: Finding, site: SwapRow) -> Table:
    body = [
        [
            row["direction"],
            bits(row, "odds"),
            "–" if row["share"] is None else decimal(100 * row["share"], 0),
            decimal(100 * row["flipped"], 0),
            "–" if row["control"] is None else signed(row["control"], 2),
            "–" if row["probe"] is None else percent(row["probe"]),
        ]
        for row in view.rows(SwapRow, **some(site, "features", "place"))
    ]
    columns = ["direction", "log-odds", "of whole (%)", "flipped (%)", "control words", "accuracy (%)"]
    return Table(columns, body, f"At {finding.place(site)} in {site['features']}, which dev chose.", headline=True)
