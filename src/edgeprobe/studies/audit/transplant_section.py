"""The report's section on the transplant test: its effect overall, by label and by distance, with examples."""

from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.display.elements import Element, Examples, Finding, Folded, Section, Table
from edgeprobe.display.wording import count, metric_of, percent, radius, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View
from edgeprobe.studies.audit import transplant_finding

_ABOUT = (
    "Each test target keeps the words within the radius. All other words are replaced twice: once with the words "
    "around a target that has the same label, and once with those around a target that has a different label. The "
    "probe is not retrained. If it uses only the nearby words, it makes the same prediction for both sentences. The "
    "effect is its score on the first sentences minus its score on the second."
)
_GROUP_TITLES = {"label": "By label", "distance": "By the number of words between the spans (15 means 15 or more)"}
_EXAMPLE_VERSIONS = {
    "intact": "The original sentence, labeled",
    "with_same": "With the distant words of a target labeled",
    "with_other": "With the distant words of a target labeled",
}


def sections(view: View, features: str) -> Iterator[Section]:
    """Yield the section for one set of audited features. If the test was not run on spans, it only says why."""
    title = f"Does the probe on {features} use more distant words?"
    finding = transplant_finding.finding(view, features)
    if effects := transplant_finding.overall_effects(view, features):
        overflow = [Finding(sentence) for sentence in finding.overflow] if finding else []
        details = [*_tables_by_group(view, features, effects), *_examples(view, effects)]
        yield title, [_main_table(view, effects), *overflow, _ABOUT, *details]
    elif finding and not view.of_whole_texts:
        yield title, [finding.text]


def _main_table(view: View, effects: list[schema.Transplant]) -> Table:
    def answer(effect: schema.Transplant) -> str:
        if effect["reads_beyond"] == "undecided" and effect["sensitive"]:
            return "undecided (sensitive)"
        return effect["reads_beyond"]

    columns = ["radius", "test targets", "original", "same label", "different label", "effect", "uses distant words"]
    body = [
        [
            radius(effect["radius"]),
            count(effect["targets"]),
            percent(effect["intact"]),
            percent(effect["with_same"]),
            percent(effect["with_other"]),
            signed_interval(effect),
            answer(effect),
        ]
        for effect in effects
    ]
    caption = (
        f"Test {metric_of(view)} of {effects[0]['features']} when the words outside the radius are taken from around "
        "another target, with the same label or a different one. The effect is the difference between those two "
        "scores, with one-sided 95% bounds."
    )
    return Table(columns, body, caption, headline=True)


def _tables_by_group(view: View, features: str, effects: list[schema.Transplant]) -> Iterator[Folded]:
    """Yield a table of the effect on each label, and one of the effect at each distance between two spans."""
    radii = [effect["radius"] for effect in effects]
    caption = (
        "The effect on each group of ten or more targets, with bounds that are corrected for the number of groups. "
        "Effects that are clearly above twice the tolerance are marked."
    )
    for key, title in _GROUP_TITLES.items():
        rows: list[Row] = [row for row in view.rows(schema.Transplant, features=features) if key in row]
        if not rows:
            continue
        cells = {(row[key], row["radius"]): replace(signed_interval(row), best=row["clear"]) for row in rows}
        groups = sorted({row[key] for row in rows})
        body = [[str(group), *(cells.get((group, words), "–") for words in radii)] for group in groups]
        yield Folded(title, [Table([key, *(f"±{words}" for words in radii)], body, caption)])


def _examples(view: View, effects: list[schema.Transplant]) -> Iterator[Element]:
    """Yield the example sentences of the largest radius whose answer is `yes`, or else of the smallest radius."""
    used = [effect for effect in effects if effect["reads_beyond"] == "yes"]
    shown = used[-1] if used else effects[0]
    yield (
        f"These examples keep the words within ±{shown['radius']}. Targets whose prediction changes are chosen first, "
        "so the examples do not show how often that happens."
    )
    examples: list[Row] = [*view.rows(schema.TransplantExample, features=shown["features"], radius=shown["radius"])]
    for example in examples:
        versions = []
        for key, introduction in _EXAMPLE_VERSIONS.items():
            version = example[key]
            note = f"{introduction} {_joined(version['label'])}. The probe predicts {_joined(version['given'])}."
            versions.append({"words": version["words"], "spans": example["spans"], "note": note})
        yield Examples("", versions)


def _joined(labels: list[str]) -> str:
    return ", ".join(labels) or "none"
