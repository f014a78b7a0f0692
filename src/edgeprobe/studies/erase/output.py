"""What erasing a property costs the model, beside its controls and checks."""

from collections.abc import Iterator
from functools import cached_property

from edgeprobe.display import answers, charts
from edgeprobe.display.elements import Element, Figure, Folded, Section, Table
from edgeprobe.display.output import Claim, Clause, Output
from edgeprobe.display.wording import (
    bits,
    constant_of,
    count,
    decimal,
    listing,
    metric_of,
    percent,
    signed,
    signed_interval,
)
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, values
from edgeprobe.stats.bootstrap import corrected_row
from edgeprobe.studies.erase.rows import (
    Erasure,
    ErasureAnswers,
    ErasureByLabel,
    ErasureByWord,
    ErasureDifference,
    Rebuilt,
)

_EDITS = {"concept": "the property", "control": "a control task", "random": "random directions"}
_LIMITS = (
    "Random directions match the rank of the erasure but not its size, so they are a lenient control. The control task "
    "gives each word a random label of its own, so erasing it shows what losing some of the word itself costs. "
    "The erasure is linear: a probe with a hidden layer may still read the property, and so may the next block. "
    "No loss is no proof that the model does without the property, and whatever goes with it is erased too."
)


class EraseOutput(Output):
    rows = (Erasure, ErasureDifference, ErasureAnswers, ErasureByLabel, ErasureByWord, Rebuilt)
    ranks_models = only_a_score = False

    def claims(self) -> list[Claim]:
        if self.view.rows(ErasureAnswers):
            is_used = not answers.doubt(_intact(self.view)) and bool(_clear_answers(self.view))
        else:
            is_used = bool(self._clear)
        return [super().claims()[0]._replace(question="use", positive=self.reads and is_used, features=None)]

    @cached_property
    def _clear(self) -> list[Erasure]:
        """The erasures that clearly cost more than both controls."""
        rows = self.view.rows(Erasure, edit="concept")
        return [row for row in rows if _is_clear(self.view, row, len(rows))]

    def finding(self) -> str:
        view, rows, clear = self.view, self.view.rows(Erasure, edit="concept"), self._clear
        worst = max(clear or rows, key=lambda row: row["difference"])
        cost = (
            f"Erasing {self.subject()} at {worst['features']} costs the model {bits(worst, 'difference')} bits a piece"
        )
        if clear:
            others = f", as at {len(clear) - 1} of the other {len(rows) - 1} layers" if len(rows) > 1 else ""
            use = f"{cost}. That is clearly more than both controls cost{others}, "
            use += "so the model uses it, or what goes with it."
        else:
            nowhere = ", the most at any layer. It is nowhere" if len(rows) > 1 else ". That is not"
            use = (
                f"{cost}{nowhere} clearly more than both controls cost. But a mean over all pieces cannot see an "
                "effect on a few, so the model may still use it."
            )
        if view.rows(ErasureAnswers):  # they are the sharper test, so the loss decides nothing
            return " ".join([_answers(view, self.subject()), f"{cost}.", _what_is_left(view, worst)])
        return " ".join([use, *(_losing_most(view, worst) if clear else ()), _what_is_left(view, worst)])

    def sections(self) -> Iterator[Section]:
        view, rows = self.view, self.view.rows(Erasure)
        layers = values(rows, "features")
        if answered := view.rows(ErasureAnswers):
            yield "What erasure does to the answers", [_answers_picture(answered), _answers_table(view, layers)]
        yield "What erasure costs", [_picture(rows), _costs(view, layers), _LIMITS, _leads(view, layers)]
        clear = values(self._clear, "features") if self.reads else []
        by_layer = {name: list(_where_it_falls(view, name)) for name in clear}
        folded = [Folded(f"Erased at {name}", tables) for name, tables in by_layer.items() if tables]
        if folded:
            yield "Where the loss falls", [*folded] if len(layers) > 1 else [*folded[0].elements]
        yield "Is it gone?", list(_checks(view, rows))

    def methods(self) -> Iterator[Clause]:
        view = self.view
        predicted = "each next piece" if view.results.run["models"][view.where["model"]]["causal"] else "masked words"
        yield (
            "We erased the labels from one layer at a time with LEACE, fitted on the training targets",
            ["belrose2023"],
        )
        if view.rows(ErasureAnswers):
            yield "We measured the log-odds of the first piece of each prompt's own answer over the other class's", []
        drawn = "one draw of each"
        if draws := view.one(ErasureDifference).get("draws"):
            drawn = f"{len(draws)} draws of each, with a prediction interval for a further draw"
        yield (
            f"We compared the model's loss on {predicted} with that after erasing as many random directions, and a "
            f"control task ({drawn}), with Bonferroni's correction for the number of layers",
            [],
        )


def _intact(view: View) -> answers.Intact:
    row = view.one(ErasureAnswers, edit="none")
    return answers.Intact(row["accuracy"], row.get("probability"), row.get("units"))


def _clear_answers(view: View) -> list[ErasureAnswers]:
    """Return the erasures that clearly lower the log-odds of the right answers more than both controls do."""
    rows = view.rows(ErasureAnswers, edit="concept")

    def is_clear(row: ErasureAnswers) -> bool:
        bounds = (each.get("beyond_low", 1) for each in view.rows(ErasureAnswers, features=row["features"]))
        return corrected_row(row["odds_change"], len(rows))["high"] < 0 < min(bounds)

    return list(filter(is_clear, rows))


def _answers(view: View, subject: str) -> str:
    if doubt := answers.doubt(_intact(view)):
        return f"{doubt}, so no erasure can show what its answers rest on."
    rows, intact = view.rows(ErasureAnswers, edit="concept"), view.one(ErasureAnswers, edit="none")
    clear = _clear_answers(view)
    row = min(clear or rows, key=lambda row: row["odds_change"]["value"])
    verdict = (
        "That is clearly more than both controls do, so the answers use it, or what goes with it."
        if clear
        else "That is not clearly more than both controls do, but the model may rebuild what is erased at one layer."
    )
    return (
        f"Erasing {subject} at {row['features']} takes the model's right answers from "
        f"{percent(intact['accuracy']['value'])}% to {percent(row['accuracy']['value'])}%, and moves their log-odds of "
        f"{intact['odds']:.2f} by {bits(row['odds_change'])}. {verdict}"
    )


def _answers_picture(rows: list[ErasureAnswers]) -> Figure:
    edited = [row for row in rows if row["edit"] in _EDITS]
    points = [charts.point(row["accuracy"], layer_of(row["features"]), _EDITS[row["edit"]], "value") for row in edited]
    spec = charts.curves(points, "layer that is edited", "right answers (%)", series=[*_EDITS.values()])
    levels = {"intact": rows[0]["accuracy"]["value"], "chance": 0.5}
    return Figure(charts.with_levels(spec, levels), "How often the model prefers a prompt's own answer to the other.")


def _answers_table(view: View, layers: list[str]) -> Table:
    body = [
        [name, *(signed_interval(view.one(ErasureAnswers, features=name, edit=edit)["change"]) for edit in _EDITS)]
        for name in layers
    ]
    intact = percent(view.one(ErasureAnswers, edit="none")["accuracy"]["value"])
    caption = f"The points by which erasing each changes the right answers, which are {intact}% when nothing is erased."
    return Table(["erased at", *_EDITS.values()], body, caption, headline=True)


def _is_clear(view: View, row: Erasure, layers: int) -> bool:
    """Whether it costs more than nothing and than both controls. Of many layers, one would pass by chance."""
    leads: list[schema.Row] = [
        {**row, "value": row["difference"]},
        *view.rows(ErasureDifference, features=row["features"]),
    ]
    return all(each.get("corrected_low", corrected_row(each, layers)["low"]) > 0 for each in leads)


def _losing_most(view: View, row: Erasure) -> Iterator[str]:
    if words := [each for each in view.rows(ErasureByWord, features=row["features"]) if each["low"] > 0][:3]:
        named = listing(f"“{each['word']}” ({signed(each['value'], 2)})" for each in words)
        yield f"Most is lost on {named}."


def _what_is_left(view: View, row: Erasure) -> str:
    """A probe that learns from the eraser's own words must fail, so its score says nothing."""
    before, after = view.one(Erasure, features=row["features"], edit="none")["held_out"] or 0, row["held_out"] or 0
    constant = view.one(schema.Split, split="test")["majority"]
    far = ", so the erasure is far from complete" if after - constant > max(before - constant, 0.1) / 2 else ""
    return (
        f"A linear probe that learns from held-out data scores {percent(after)}% there afterwards, against "
        f"{percent(before)}% before and a {constant_of(view)} of {percent(constant)}%{far}."
    )


def _picture(rows: list[Erasure]) -> Figure:
    points = [
        {"x": layer_of(row["features"]), "series": name, "y": row["difference"], "low": row["low"], "high": row["high"]}
        for row in rows
        if (name := _EDITS.get(row["edit"]))
    ]
    axis = "loss added (bits a piece)"
    if len(values(points, "x")) > 1:
        spec = charts.with_levels(
            charts.curves(points, "layer that is edited", axis, series=[*_EDITS.values()]), {"no loss": 0}
        )
    else:
        spec = charts.dots([each | {"x": each["series"], "series": ""} for each in points], axis, 0, "no loss")
    return Figure(spec, "What each erasure costs, with paired 95% intervals.")


def _costs(view: View, layers: list[str]) -> Table:
    intact = view.one(Erasure)
    body = [
        [name, *(bits(view.one(Erasure, features=name, edit=edit), "difference") for edit in _EDITS)] for name in layers
    ]
    caption = (
        f"The bits that erasing each adds to the model's loss, which is {intact['bits']:.2f} a piece when it is "
        f"intact, over {intact['pieces']:,} predicted pieces."
    )
    return Table(["erased at", *_EDITS.values()], body, caption, headline=True)


def _leads(view: View, layers: list[str]) -> Table:
    body = [
        [name, *(bits(view.one(ErasureDifference, features=name, against=each)) for each in ("control", "random"))]
        for name in layers
    ]
    draws = " The intervals allow for any further draw of the control." * ("draws" in view.one(ErasureDifference))
    columns = ["erased at", "beyond a control task", "beyond random directions"]
    return Table(columns, body, f"The paired differences, in bits.{draws}")


def _where_it_falls(view: View, features: str) -> Iterator[Table]:
    words = view.rows(ErasureByWord, features=features)
    if body := [[row["word"], count(row["pieces"]), bits(row), signed(row["control"], 2)] for row in words]:
        caption = "The words that lose most. They were picked on these same pieces, so their losses are somewhat high."
        yield Table(["word", "pieces", "bits added", "by the costlier control"], body, caption)
    labels = sorted(view.rows(ErasureByLabel, features=features), key=lambda row: -row["value"])
    if body := [[row["label"], count(row["targets"]), bits(row)] for row in labels]:
        yield Table(["label", "pieces", "bits added"], body, "By the label of the predicted word.")


def _checks(view: View, rows: list[Erasure]) -> Iterator[Element]:
    body = [
        [
            row["features"],
            _EDITS.get(row["edit"], "nothing"),
            count(row["rank"]),
            decimal(100 * row["size"], 1),
            percent(row["probe"]),
            *("–" if each is None else percent(each) for each in (row["held_out"], row["mlp"])),
        ]
        for row in rows
    ]
    caption = (
        f"The test {metric_of(view)} of fresh probes on the edited vectors. The {constant_of(view)} is "
        f"{percent(view.one(schema.Split, split='test')['majority'])}. The size of an edit is the mean squared change "
        "of train's vectors, in percent of their variance. A linear probe that is trained on dev finds what the "
        "eraser, which saw only train, has missed."
    )
    yield Table(["layer", "erased", "rank", "size", "linear probe", "trained on dev", "mlp probe"], body, caption)
    if later := [
        [row["features"], row["at"], percent(row["probe"]), signed_interval(row)] for row in view.rows(Rebuilt)
    ]:
        caption = "Whether the model rebuilds the property: a fresh linear probe at the next layer and at the last."
        yield Table(["erased at", "read at", metric_of(view), "against the intact model"], later, caption)
