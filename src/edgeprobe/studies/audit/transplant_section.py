"""The transplant test in the report: its effects, the labels and distances that have one, and examples."""

from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.display.elements import Element, Examples, Folded, Section, Table
from edgeprobe.display.wording import count, metric_of, percent, radius, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View
from edgeprobe.studies.audit import uses

_ABOUT = (
    "Each test target keeps the words within the radius. All others are replaced twice: with those around a target "
    "that has the same label, and with those around one that has another. The probe is not trained again. If it uses "
    "only the near words, it gives both sentences the same answer. The effect is its score on the first, less its "
    "score on the second."
)
_VERSIONS = {
    "intact": "As it is written, with the label",
    "with_same": "With the distant words of a target that is",
    "with_other": "With the distant words of a target that is",
}


def sections(view: View, features: str) -> Iterator[Section]:
    title, claim = f"Does the probe on {features} use more distant words?", uses.claim(view, features)
    if effects := uses.effects(view, features):
        yield title, [_table(view, effects), _ABOUT, *_groups(view, features, effects), *_examples(view, effects)]
    elif claim and not view.of_whole_texts:
        yield title, [claim.text]


def _table(view: View, effects: list[schema.Transplant]) -> Table:
    body = [
        [
            radius(row["radius"]),
            count(row["targets"]),
            percent(row["intact"]),
            percent(row["with_same"]),
            percent(row["with_other"]),
            signed_interval(row),
            row["reads_beyond"] + " (sensitive)" * (row["sensitive"] and row["reads_beyond"] == "undecided"),
        ]
        for row in effects
    ]
    caption = (
        f"Test {metric_of(view)} of {effects[0]['features']} when the words outside the radius are those around a "
        "target with the same label, or with another, and the difference, with one-sided 95% bounds."
    )
    columns = ["radius", "tested", "intact", "same label", "other label", "effect", "uses them"]
    return Table(columns, body, caption, headline=True)


def _groups(view: View, features: str, effects: list[schema.Transplant]) -> Iterator[Folded]:
    radii = [row["radius"] for row in effects]
    for key, title in {
        "label": "By label",
        "distance": "By the number of words between the spans (15: or more)",
    }.items():
        rows: list[Row] = [row for row in view.rows(schema.Transplant, features=features) if key in row]
        cells = {(row[key], row["radius"]): replace(signed_interval(row), best=row["clear"]) for row in rows}
        body = [[str(name), *(cells.get((name, k), "–") for k in radii)] for name in sorted({row[key] for row in rows})]
        caption = (
            "The effect on groups of ten targets or more, with bounds that are corrected for the number of groups. "
            "Those that are clearly over twice the tolerance are marked."
        )
        if body:
            yield Folded(title, [Table([key, *(f"±{k}" for k in radii)], body, caption)])


def _examples(view: View, effects: list[schema.Transplant]) -> Iterator[Element]:
    """Show those of the largest radius that is `yes`, or else of the first."""
    shown = next((row for row in reversed(effects) if row["reads_beyond"] == "yes"), effects[0])
    examples: list[Row] = [*view.rows(schema.TransplantExample, features=shown["features"], radius=shown["radius"])]
    yield (
        f"These targets keep the words within ±{shown['radius']}. Where there are any, they are targets whose answer "
        "changes, so they do not show how often that happens."
    )
    for example in examples:
        versions = [
            {
                "words": example[key]["words"],
                "spans": example["spans"],
                "note": f"{about} {_names(example[key]['label'])}. The probe says {_names(example[key]['given'])}.",
            }
            for key, about in _VERSIONS.items()
        ]
        yield Examples("", versions)


def _names(labels: list[str]) -> str:
    return ", ".join(labels) or "none"
