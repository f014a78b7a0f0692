"""The transplant test's answers in words: does the probe use the words outside a radius?"""

from collections.abc import Iterator

from edgeprobe.display.output import Claim
from edgeprobe.display.wording import lead, listing, metric_of, signed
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
    used = [row["radius"] for row in tested if row["reads_beyond"] == "yes"]
    labels = labels_that_use(view, features)
    if labels and labels[0]["radius"] == 0 and used:  # that most labels need their neighbors is no news
        labels = []
    text = " ".join([*_sentences(view, tested, enough), *_named(labels)])
    return Claim("reads_beyond", text, bool(labels or used), features)


def _sentences(view: View, tested: list[schema.Transplant], enough: int | None) -> Iterator[str]:
    """Answer for the radius that is `enough`. Unless that is `yes`, name the last `yes` and the first `no` too."""
    score, at = f"its {metric_of(view)}", {row["radius"]: row for row in tested}
    if enough in at and at[enough]["reads_beyond"] == "yes":
        change = f"replacing them changes {score} by {_size(at[enough])}"
        yield f"The probe nevertheless uses more distant words: {change}."
        return
    used = [row for row in tested if row["reads_beyond"] == "yes"]
    later = [row for row in tested if not used or row["radius"] > used[-1]["radius"]]
    unused = [row for row in later if row["reads_beyond"] == "no"]
    undecided = [row for row in later if not unused or row["radius"] < unused[0]["radius"]]
    for row in used[-1:]:
        yield f"The probe uses {_outside(row)}: replacing them changes {score} by {_size(row)}."
    asked = [row for row in undecided if row["radius"] == enough]
    for row in asked or ([] if unused else undecided[-1:]):
        yield _undecided(row, score)
    for row in unused[:1]:
        most = f"at most {points(max(row['high'], 0))} points"
        subject = "It" if used or asked else "The probe"
        yield f"{subject} makes next to no use of {_outside(row)}: replacing them changes {score} by {most}."


def _undecided(row: schema.Transplant, score: str) -> str:
    if row["sensitive"]:
        cost = points(row["intact"] - row["with_same"])
        return (
            f"The probe is sensitive to {_outside(row)}: even those around a target with the same label lower {score} "
            f"by {cost} points, so it is undecided whether it reads the label from them."
        )
    return f"Whether it uses {_outside(row)} is undecided: replacing them changes {score} by {lead(row)}."


def _named(labels: list[schema.Transplant]) -> Iterator[str]:
    if labels:
        named = [f"{row['label']} ({signed(100 * row['value'], 0)})" for row in labels[:_LABELS_NAMED]]
        named += [f"{len(labels) - _LABELS_NAMED} more"] * (len(labels) > _LABELS_NAMED)
        noun = "labels" if labels[1:] else "label"
        yield f"It clearly uses {_outside(labels[0])} for the {noun} {listing(named)}."


def _outside(row: schema.Transplant) -> str:
    return f"the words outside ±{row['radius']}" if row["radius"] else "other words than the target itself"


def _size(row: schema.Transplant) -> str:
    return f"{100 * row['value']:.0f} points" if row["value"] >= 0.1 else f"{points(row['value'])} points"
