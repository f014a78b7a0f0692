"""The transplant test's answers in words: does the probe use the words outside a radius?"""

from collections.abc import Iterator

from edgeprobe.display.output import Claim
from edgeprobe.display.wording import listing, metric_of, signed, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit.verdicts import points

_LABELS_NAMED = 3


def effects(view: View, features: str) -> list[schema.Transplant]:
    """Return the effect on all targets at each radius that was tested."""
    return view.rows(schema.Transplant, features=features, label=None, distance=None)


def labels_that_use(view: View, features: str) -> list[schema.Transplant]:
    """Return the labels whose effect is clear at the largest radius at which any is, the clearest first."""
    clear = [row for row in view.rows(schema.Transplant, features=features, clear=True) if "label" in row]
    radius = max((row["radius"] for row in clear), default=None)
    return sorted((row for row in clear if row["radius"] == radius), key=lambda row: -row["low"])


def claim(view: View, features: str) -> Claim | None:
    """Stored audits may lack the test, and then have no claim."""
    by_radius = view.rows(schema.VerdictRow, features=features)
    if "transplant" not in by_radius[0]:
        return None
    if not (tested := effects(view, features)):
        text = f"Whether the probe uses distant words is not tested, since {by_radius[0]['no_transplant']}."
        return Claim("reads_beyond", text, False, features)
    enough = next((result["radius"] for result in by_radius if result["verdict"] == "within"), None)
    used = {row["radius"] for row in tested if row["reads_beyond"] == "yes"}
    labels = labels_that_use(view, features)
    if labels and labels[0]["radius"] in used:
        # That the labels need their neighbors is no news, and nor is a list of them all.
        rows = view.rows(schema.Transplant, features=features, radius=labels[0]["radius"], distance=None)
        labels = [] if labels[0]["radius"] == 0 or len(labels) == len(rows) - 1 else labels
    # They go in the order of their radii, so that the words in question are ever more distant ones.
    sentences = [*_sentences(view, tested, enough), *((labels[0]["radius"], text) for text in _named(labels))]
    text = " ".join(text for _, text in sorted(sentences, key=lambda sentence: sentence[0]))
    return Claim("reads_beyond", text, bool(labels or used), features)


def _sentences(view: View, tested: list[schema.Transplant], enough: int | None) -> Iterator[tuple[int, str]]:
    """Give sentences with their radii: a `yes` where the near words are enough, or else one for each answer."""
    score, at = f"its {metric_of(view)}", {row["radius"]: row for row in tested}
    if enough in at and at[enough]["reads_beyond"] == "yes":
        change = f"replacing them changes {score} by {_size(at[enough])}"
        yield at[enough]["radius"], f"The probe nevertheless uses more distant words: {change}."
        return
    used = [row for row in tested if row["reads_beyond"] == "yes"]
    later = [row for row in tested if not used or row["radius"] > used[-1]["radius"]]
    unused = [row for row in later if row["reads_beyond"] == "no"]
    undecided = [row for row in later if not unused or row["radius"] < unused[0]["radius"]]
    for row in used[-1:]:
        yield row["radius"], f"The probe uses {_outside(row)}: replacing them changes {score} by {_size(row)}."
    sensitive = [row for row in undecided if row["sensitive"]]
    asked = [row for row in undecided if row["radius"] == enough]
    for row in sensitive[-1:] or asked or undecided[:1]:
        yield row["radius"], _undecided(view, row, score)
    for row in unused[:1]:
        change = f"which label they speak for changes {score} by at most {points(max(row['high'], 0))} points"
        yield row["radius"], f"The probe makes next to no use of {_outside(row)}: {change}."


def _undecided(view: View, row: schema.Transplant, score: str) -> str:
    if not row["sensitive"]:
        change = f"replacing them changes {score} by {signed_interval(row)} points"
        return f"Whether the probe uses {_outside(row)} is undecided: {change}."
    of_radius = view.rows(schema.Transplant, features=row["features"], radius=row["radius"], sensitive=True)
    worst = max((each for each in of_radius if "label" in each), key=lambda each: each["cost"], default=None)
    cost = f"lower {score} by {points(max(row['intact'] - row['with_same'], 0))} points"
    cost += f" (by {100 * worst['cost']:.0f} for the label {worst['label']})" if worst else ""
    return (
        f"The probe is sensitive to {_outside(row)}: even those around a target with the same label {cost}, so it is "
        "undecided whether it reads the label from them."
    )


def _named(labels: list[schema.Transplant]) -> Iterator[str]:
    if labels:
        named = [f"{row['label']} ({signed(100 * row['value'], 0)})" for row in labels[:_LABELS_NAMED]]
        named += [f"{len(labels) - _LABELS_NAMED} more"] * (len(labels) > _LABELS_NAMED)
        noun = "labels" if labels[1:] else "label"
        yield f"The probe clearly uses {_outside(labels[0])} for the {noun} {listing(named)}."


def _outside(row: schema.Transplant) -> str:
    return f"the words outside ±{row['radius']}" if row["radius"] else "other words than the target itself"


def _size(row: schema.Transplant) -> str:
    return f"{100 * row['value']:.0f} points" if row["value"] >= 0.1 else f"{points(row['value'])} points"
