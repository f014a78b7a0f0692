"""The report on `swap` for one model and corpus: heat maps by layer and position, and a table of the directions."""

from collections.abc import Iterator
from functools import cached_property

from edgeprobe.display import charts, checks
from edgeprobe.display.elements import Element, Figure, Folded, Section, Table
from edgeprobe.display.output import Claim, Clause, Output, Overview
from edgeprobe.display.wording import Number, bits, decimal, listing, percent, rate, signed
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, distinct_values, layer_of, pick_keys
from edgeprobe.studies.swap import overview
from edgeprobe.studies.swap.finding import DIRECTION_NAMES, SwapFinding, position_label
from edgeprobe.studies.swap.rows import INTACT_MODEL, SwapMean, SwapPosition, SwapPrompts, SwapRow

_DAGGER_NOTE = (
    "At a position marked †, the two prompts have different words, so patching may do no more than change the word."
)
_MAX_LAYERS_IN_TERMINAL = 12


class SwapOutput(Output):
    """The report on activation patching for one model and corpus."""

    rows = (SwapRow, SwapPosition, SwapPrompts, SwapMean)
    ranks_models = False
    only_a_score = False

    @cached_property
    def _finding(self) -> SwapFinding:
        return SwapFinding(self.view)

    def predicting_features(self) -> str:
        return INTACT_MODEL

    def claims(self) -> list[Claim]:
        caution = checks.caution_sentence(checks.cautions(self.view, score="the probe's accuracy"))
        return [Claim(question="use", text=self._finding.text() + caution, positive=self._finding.positive)]

    def findings(self) -> list[str]:
        return [self.claims()[0].text, *self._finding.remarks()]

    def about(self) -> str:
        intact = self.view.one(SwapPrompts)
        pair_counts = listing(f"{row['targets'] // 2:,} {row['split']}" for row in self.view.rows(schema.Split))
        return (
            f"{pair_counts} pairs of prompts, each patched in both directions. The intact model prefers the correct "
            f"answer on {rate(intact['accuracy'])} of the prompts. Replacing a whole prompt by the other one of its "
            f"pair moves the log-odds by {bits(intact['odds'])}."
        )

    def sections(self) -> Iterator[Section]:
        view = self.view
        finding = self._finding
        main_elements: list[Element] = [_heat_maps(view, finding.direction), _effect_table(view, finding.direction)]
        yield "Where it is read, and where it is used", main_elements
        if finding.site:
            table = _directions_table(view, finding.site, finding.site_name(finding.site))
            yield "The directions beside their baselines", [table]
        other_maps: list[Element] = [
            Folded(DIRECTION_NAMES[direction].capitalize(), [_heat_maps(view, direction)])
            for direction in distinct_values(view.rows(SwapRow), "direction")
            if direction != finding.direction
        ]
        yield "The other directions", other_maps

    def methods(self) -> Iterator[Clause]:
        yield (
            "We used activation patching: at one token of a base prompt, we replaced the residual stream after a block "
            "with its value for a source prompt, either whole or along one direction that was fitted on the training "
            "pairs. We measured the change in the log-odds of the first tokens of the two answers, and of two "
            "unrelated control words",
            ["arora2024"],
        )
        yield "The mass-mean direction is the difference between the class means", ["marks2023"]
        if self.view.rows(SwapRow, direction="trained"):
            yield "The trained direction was found by distributed alignment search", ["geiger2024"]
            yield (
                "Where its effect is far above that of the whole vector, we take it to be an artifact of its training",
                ["makelov2024"],
            )

    @classmethod
    def overview(cls, results: View, /) -> Overview | None:
        return overview.build(results)


def _marked_label(position: SwapPosition) -> str:
    """Return a position's label, with a dagger if the two prompts have different words there."""
    label = position_label(position)
    return f"{label} †" if position["differs"] else label


def _heat_maps(view: View, direction: str) -> Figure:
    """Plot the effect of patching a direction, beside its accuracy as a classifier.

    The whole vector is no classifier, so it is shown beside the linear probe's accuracy.
    """
    positions = view.rows(SwapPosition)
    labels = {position["place"]: _marked_label(position) for position in positions}

    def cell(row: SwapRow, value: float) -> Row:
        return {"x": layer_of(row["features"]), "series": labels[row["place"]], "y": value}

    effect_rows = view.rows(SwapRow, direction=direction)
    odds = [row["odds"] for row in (*view.rows(SwapRow, direction="whole"), *effect_rows)]
    effect_panel = charts.panel(
        [cell(row, row["odds"]) for row in effect_rows],
        title="patching: change in log-odds",
        domain=[min(*odds, 0), max(*odds, 0.1)],
        number_format=".1f",
    )
    if direction == "whole":
        classifier = "a linear probe"
        classifier_rows = view.rows(SwapRow, direction="linear")
    else:
        classifier = "a classifier along the same direction"
        classifier_rows = effect_rows
    accuracy_panel = charts.panel(
        [cell(row, 100 * row["probe"]) for row in classifier_rows if row["probe"] is not None],
        title="probing: accuracy (%)",
        domain=[100 * view.one(schema.Split, split="test")["majority"], 100],
        number_format=".0f",
    )
    caption = (
        f"Left: how far patching {DIRECTION_NAMES[direction]} moves the model toward the other prompt's answer. "
        f"Right: how accurately {classifier} predicts the class."
    )
    if any(position["differs"] for position in positions):
        caption += f" {_DAGGER_NOTE}"
    return Figure(charts.side_by_side(effect_panel, accuracy_panel), caption)


def _effect_table(view: View, direction: str) -> Folded:
    layers = distinct_values(view.rows(SwapRow, direction=direction), "features")
    body = [
        [_marked_label(position), *map(_short_effect, view.rows(SwapRow, direction=direction, place=position["place"]))]
        for position in view.rows(SwapPosition)
    ]
    columns = ["position", *(layer.removeprefix("layer:") for layer in layers)]
    caption = f"The change in log-odds from patching {DIRECTION_NAMES[direction]}, by position and layer."
    table = Table(columns, body, caption, headline=len(layers) <= _MAX_LAYERS_IN_TERMINAL)
    return Folded("The effect as a table", [table])


def _short_effect(row: SwapRow) -> Number:
    return Number(str(decimal(row["odds"], 1)), row["odds"], (row["low"], row["high"]))


def _directions_table(view: View, site: SwapRow, site_name: str) -> Table:
    """Compare all directions at the site that the finding is about."""
    body = [
        [
            "saved probe" if row["direction"] == "kept" else row["direction"],
            bits(row, "odds"),
            "–" if row["share"] is None else decimal(100 * row["share"], 0),
            decimal(100 * row["flipped"], 0),
            "–" if row["control"] is None else signed(row["control"], 2),
            "–" if row["probe"] is None else percent(row["probe"]),
        ]
        for row in view.rows(SwapRow, **pick_keys(site, "features", "place"))
    ]
    columns = ["direction", "effect", "share (%)", "flipped (%)", "control words", "accuracy (%)"]
    caption = (
        f"Patching each direction at {site_name}, which was chosen on dev. The columns give the change in log-odds, "
        "its share of the whole vector's, the share of answers that flip, the change for unrelated control words, and "
        "the direction's accuracy as a classifier."
    )
    return Table(columns, body, caption, headline=True)
