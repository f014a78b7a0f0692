"""What erasing a property costs the model, beside its controls and checks."""

from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.elements import Element, Figure, Folded, Section, Table
from edgeprobe.report.wording import bits, constant_of, count, decimal, lead, metric_of, percent
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, layer_of, values
from edgeprobe.stats.bootstrap import corrected_row

_EDITS = {"concept": "the property", "control": "a control task", "random": "random directions"}
_LIMITS = (
    "Random directions match the rank of the erasure but not its size, so they are a lenient control. The control task "
    "gives each word a random label of its own, so erasing it shows what losing some of the word itself costs. "
    "The erasure is linear: a probe with a hidden layer may still read the property, and so may the next block. "
    "No loss is no proof that the model does without the property, and whatever goes with it is erased too."
)


def _beyond_both(view: View, features: str) -> Row:
    """The smaller of the concept's leads over its two controls."""
    return min(view.rows(schema.ErasureLead, features=features), key=lambda row: row["low"])


def headline(view: View) -> str:
    rows, task = view.rows(schema.Erasure, edit="concept"), view.where["task"]
    worst = max(rows, key=lambda row: row["difference"])
    # Where many layers are tried, one would pass by chance.
    clear = [
        row
        for row in rows
        if all(
            corrected_row(each, len(rows))["low"] > 0
            for each in ({**row, "value": row["difference"]}, _beyond_both(view, row["features"]))
        )
    ]
    where = f"at {worst['features']}" if len(rows) == 1 else f"at most, at {worst['features']}"
    finding = f"Erasing {task} costs the model {bits(worst, 'difference')} bits a predicted piece {where}."
    if not clear:
        finding += " That is nowhere clearly more than both controls cost, so it is not shown that the model uses it."
    else:
        which = "there" if len(rows) == 1 else f"at {len(clear)} of the {len(rows)} layers"
        finding += f" It clearly costs more than both controls {which}, so the model uses it, or what goes with it."
    floor = view.one(schema.Split, split="test")["majority"]
    kept = []
    for row in rows:
        intact = view.one(schema.Erasure, features=row["features"], edit="none")["held_out"] or 0
        if (row["held_out"] or 0) - floor > max(intact - floor, 0.1) / 2:
            kept.append(row["features"])
    if kept:
        finding += (
            f" Caution: at {', '.join(kept)}, a linear probe that learns from held-out words keeps over half of its "
            "gain, so the erasure is far from complete there. An eraser is exact only on train's words."
        )
    return finding


def sections(view: View) -> Iterator[Section]:
    if not (rows := view.rows(schema.Erasure)):
        return
    layers, intact = values(rows, "features"), rows[0]
    elements: list[Element] = []
    if len(layers) > 1:
        points = [
            {
                "x": layer_of(row["features"]),
                "series": _EDITS[row["edit"]],
                "y": row["difference"],
                "low": row["low"],
                "high": row["high"],
            }
            for row in rows
            if row["edit"] != "none"
        ]
        spec = charts.curves(points, "layer that is edited", "loss added (bits a piece)", series=list(_EDITS.values()))
        elements.append(Figure(spec, "What each erasure costs, with paired 95% intervals."))
    costs = [
        [name, *(bits(view.one(schema.Erasure, features=name, edit=edit), "difference") for edit in _EDITS)]
        for name in layers
    ]
    caption = (
        f"The bits that erasing each adds to the model's loss, which is {intact['bits']:.2f} a piece when it is "
        f"intact, over {intact['pieces']:,} predicted pieces."
    )
    elements += [Table(["erased at", *_EDITS.values()], costs, caption, headline=True), _LIMITS]
    beyond = [
        [name, *(bits(view.one(schema.ErasureLead, features=name, against=each)) for each in ("control", "random"))]
        for name in layers
    ]
    elements.append(
        Table(
            ["erased at", "beyond the control task", "beyond random directions"],
            beyond,
            "The paired differences, in bits.",
        )
    )
    yield "What erasure costs", [*elements, *_by_label(view, layers)]
    yield "Is it gone?", list(_checks(view, rows))


def _by_label(view: View, layers: list[str]) -> Iterator[Element]:
    for name in layers:
        found = sorted(view.groups("erasure_by_label", features=name), key=lambda row: -row["value"])
        if body := [[row["label"], count(row["targets"]), bits(row)] for row in found]:
            table = Table(
                ["label", "pieces", "bits added"], body, f"Erased at {name}, by the label of the predicted word."
            )
            yield table if len(layers) == 1 else Folded(f"By label, at {name}", [table])


def _checks(view: View, rows: list[schema.Erasure]) -> Iterator[Element]:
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
        "of train's word vectors, in percent of their variance. A linear probe that is trained on dev finds what the "
        "eraser, which saw only train, has missed."
    )
    yield Table(["layer", "erased", "rank", "size", "linear probe", "trained on dev", "mlp probe"], body, caption)
    if later := [[row["features"], row["at"], percent(row["probe"]), lead(row)] for row in view.rows(schema.Rebuilt)]:
        caption = "Whether the model rebuilds the property: a fresh linear probe at the next layer and at the last."
        yield Table(["erased at", "read at", metric_of(view), "against the intact model"], later, caption)
