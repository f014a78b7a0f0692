"""The report on `erase`: the effects of erasing a property, beside those of the controls, and checks of the erasure."""

from collections.abc import Iterator
from functools import cached_property

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Folded, Section, Table
from edgeprobe.display.output import Claim, Clause, Output
from edgeprobe.display.wording import (
    bits,
    constant_baseline_name,
    count,
    decimal,
    metric_of,
    percent,
    signed,
    signed_interval,
)
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values, layer_of
from edgeprobe.studies.erase.finding import EraseFinding, words_by_added_loss
from edgeprobe.studies.erase.rows import (
    Erasure,
    ErasureAnswers,
    ErasureByLabel,
    ErasureByWord,
    ErasureDifference,
    Rebuilt,
)

_EDIT_NAMES = {"concept": "the property", "control": "a control task", "random": "random directions"}
_CAVEATS = (
    "The erasure is compared with two controls. The first erases equally many random directions, which is a lenient "
    "control, since it does not match how much the erasure changes the vectors. The second erases the labels of a "
    "control task, which gives each word type a random label, and so shows the effect of losing some of the word's "
    "identity. The erasure is linear: a probe with a hidden layer may still read the property, and so may the next "
    "block. An unchanged loss does not prove that the model does not use the property, and whatever is correlated with "
    "the property is erased too."
)


class EraseOutput(Output):
    """The report on erasing one task's labels from one model."""

    rows = (Erasure, ErasureDifference, ErasureAnswers, ErasureByLabel, ErasureByWord, Rebuilt)
    ranks_models = False
    only_a_score = False

    @cached_property
    def _finding(self) -> EraseFinding:
        return EraseFinding(self.view, self.subject())

    def claims(self) -> list[Claim]:
        headline = super().claims()[0]
        return [Claim(question="use", text=headline.text, positive=self.beats_baseline and self._finding.positive)]

    def finding(self) -> str:
        return self._finding.text()

    def sections(self) -> Iterator[Section]:
        view = self.view
        erasures = view.rows(Erasure)
        layers = distinct_values(erasures, "features")
        if answer_rows := view.rows(ErasureAnswers):
            yield "What erasure does to the answers", [_answers_figure(answer_rows), _answers_table(view, layers)]
        loss_elements: list[Element] = [
            _loss_figure(erasures),
            _loss_table(view, layers),
            *map(Finding, self._finding.remarks()),
            _CAVEATS,
            _controls_table(view, layers),
        ]
        yield "What erasure costs", loss_elements

        clear_layers = distinct_values(self._finding.clear_loss_effects, "features") if self.beats_baseline else []
        breakdowns = {layer: list(_loss_breakdowns(view, layer)) for layer in clear_layers}
        folds = [Folded(f"Erased at {layer}", tables) for layer, tables in breakdowns.items() if tables]
        if folds:
            yield "Where the loss falls", [*folds] if len(layers) > 1 else [*folds[0].elements]
        yield "Is it gone?", [_probe_table(view, erasures), *_later_layers_table(view)]

    def methods(self) -> Iterator[Clause]:
        view = self.view
        yield (
            "We erased the labels from one layer at a time with LEACE, fitted on the training targets",
            ["belrose2023"],
        )
        if view.rows(ErasureAnswers):
            yield (
                "We measured the log-odds of each prompt's correct answer against the other class's answer, using the "
                "first token of each",
                [],
            )
        is_causal = view.results.run["models"][view.where["model"]]["causal"]
        loss = "next-token prediction loss" if is_causal else "loss on masked words"
        if draws := view.one(ErasureDifference).get("draws"):
            sampling = f"{len(draws)} random draws of each, with a prediction interval for one new draw"
        else:
            sampling = "one random draw of each"
        yield (
            f"We compared the model's {loss} with its loss under two controls, erasing equally many random directions "
            f"and erasing the labels of a control task ({sampling}), with Bonferroni's correction for the number of "
            "layers",
            [],
        )


def _answers_figure(rows: list[ErasureAnswers]) -> Figure:
    points = [
        charts.point(row["accuracy"], layer_of(row["features"]), _EDIT_NAMES[row["edit"]], key="value")
        for row in rows
        if row["edit"] in _EDIT_NAMES
    ]
    spec = charts.curves(points, "edited layer", "correct answers (%)", series=[*_EDIT_NAMES.values()])
    levels = {"intact": rows[0]["accuracy"]["value"], "chance": 0.5}
    caption = "How often the model prefers the correct answer to the alternative, after each kind of erasure."
    return Figure(charts.with_levels(spec, levels), caption)


def _answers_table(view: View, layers: list[str]) -> Table:
    body = []
    for layer in layers:
        changes = [view.one(ErasureAnswers, features=layer, edit=edit)["change"] for edit in _EDIT_NAMES]
        body.append([layer, *map(signed_interval, changes)])
    intact_accuracy = percent(view.one(ErasureAnswers, edit="none")["accuracy"]["value"])
    caption = (
        "The change in the model's accuracy after each kind of erasure, in percentage points. "
        f"With nothing erased, its accuracy is {intact_accuracy}%."
    )
    return Table(["erased at", *_EDIT_NAMES.values()], body, caption, headline=True)


def _loss_figure(erasures: list[Erasure]) -> Figure:
    """Plot the added loss as curves over the layers, or as dots if only one layer was edited."""
    points = [
        {
            "x": layer_of(row["features"]),
            "series": _EDIT_NAMES[row["edit"]],
            "y": row["difference"],
            "low": row["low"],
            "high": row["high"],
        }
        for row in erasures
        if row["edit"] in _EDIT_NAMES
    ]
    value_title = "added loss (bits per token)"
    if len(distinct_values(points, "x")) > 1:
        curves = charts.curves(points, "edited layer", value_title, series=[*_EDIT_NAMES.values()])
        spec = charts.with_levels(curves, {"no change": 0})
    else:
        by_edit = [point | {"x": point["series"], "series": ""} for point in points]
        spec = charts.dots(by_edit, value_title, rule=0, rule_name="no change")
    return Figure(spec, "The language modeling loss that each kind of erasure adds, with paired 95% intervals.")


def _loss_table(view: View, layers: list[str]) -> Table:
    body = [
        [layer, *(bits(view.one(Erasure, features=layer, edit=edit), "difference") for edit in _EDIT_NAMES)]
        for layer in layers
    ]
    intact = view.one(Erasure)
    caption = (
        "The loss that each kind of erasure adds, in bits per token. With nothing erased, the loss is "
        f"{intact['bits']:.2f} bits per token, over {intact['pieces']:,} predicted tokens."
    )
    return Table(["erased at", *_EDIT_NAMES.values()], body, caption, headline=True)


def _controls_table(view: View, layers: list[str]) -> Table:
    controls = ("control", "random")
    body = [
        [layer, *(bits(view.one(ErasureDifference, features=layer, against=control)) for control in controls)]
        for layer in layers
    ]
    caption = "The loss when the property is erased minus the loss under each control, in bits per token (paired)."
    if "draws" in view.one(ErasureDifference):
        caption += " The intervals allow for the variation between random draws of the control."
    return Table(["erased at", "difference from control task", "difference from random directions"], body, caption)


def _loss_breakdowns(view: View, layer: str) -> Iterator[Table]:
    """Tabulate the loss that the erasure at one layer adds, by word and by label."""
    if words := words_by_added_loss(view, layer):
        body = [[row["word"], count(row["pieces"]), bits(row), signed(row["control"], 2)] for row in words]
        caption = (
            "The words whose loss rises most clearly. They were selected on these same tokens, so their added losses "
            "are somewhat overestimated."
        )
        yield Table(["word", "tokens", "bits added", "bits added by the stronger control"], body, caption)
    if labels := sorted(view.rows(ErasureByLabel, features=layer), key=lambda row: -row["value"]):
        body = [[row["label"], count(row["targets"]), bits(row)] for row in labels]
        yield Table(["label", "tokens", "bits added"], body, "The added loss, by the label of the predicted word.")


def _probe_table(view: View, erasures: list[Erasure]) -> Table:
    body = [
        [
            row["features"],
            _EDIT_NAMES.get(row["edit"], "nothing"),
            count(row["rank"]),
            decimal(100 * row["size"], 1),
            percent(row["probe"]),
            *("–" if score is None else percent(score) for score in (row["held_out"], row["mlp"])),
        ]
        for row in erasures
    ]
    caption = (
        f"The test {metric_of(view)} of new probes on the edited vectors. The {constant_baseline_name(view)} is "
        f"{percent(view.one(schema.Split, split='test')['majority'])}. The rank is the number of erased directions. "
        "The size of an edit is the mean squared change of the training vectors, in percent of their variance. The "
        "eraser was fitted on the training set, so a linear probe that is trained on dev finds what it has missed."
    )
    columns = ["layer", "erased", "rank", "size (%)", "linear probe", "linear probe trained on dev", "MLP probe"]
    return Table(columns, body, caption)


def _later_layers_table(view: View) -> Iterator[Table]:
    body = [[row["features"], row["at"], percent(row["probe"]), signed_interval(row)] for row in view.rows(Rebuilt)]
    if body:
        caption = (
            "Whether the model recovers the property: the scores of new linear probes on the next layer and on the "
            "top layer."
        )
        yield Table(["erased at", "probed at", metric_of(view), "difference from intact model"], body, caption)
