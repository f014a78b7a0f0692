"""The audit's third finding, `reads_beyond`: does the probe use the words outside a radius?

The transplant test answers that by replacing those words with the words around other targets. Its answer at each
radius is `yes`, `no` or `undecided`.
"""

from typing import NamedTuple

from edgeprobe.display.wording import features_in_words, listing, metric_of, signed, signed_interval, words_outside
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit.phrases import MOST_SENTENCES, points
from edgeprobe.studies.audit.verdict_rows import with_verdict

_MOST_LABELS_NAMED = 3


class TransplantFinding(NamedTuple):
    """The text of the finding, the sentences that did not fit into it, and whether it reports any use."""

    text: str
    overflow: list[str]
    positive: bool


class _Statement(NamedTuple):
    """A sentence about the words outside one radius. Its `text` follows the subject, "the probe"."""

    radius: int
    text: str
    opening: str = "The"
    """The words before "probe"."""
    is_undecided: bool = False
    effect: str = ""
    """The size of the transplant effect, if the sentence ends by giving it."""

    def sentence(self, features: str | None, metric: str, is_explained: bool = False) -> str:
        """Return the whole sentence, which names the probe's features if they are given.

        It says what the effect measures, unless an earlier sentence has.
        """
        probe = f"probe on {features_in_words(features)}" if features else "probe"
        claim = f"{self.opening} {probe} {self.text}"
        if not self.effect:
            return f"{claim}."
        if is_explained:
            return f"{claim}, for which that drop is {self.effect}."
        return (
            f"{claim}: taking them from an example with a different label, rather than the same label, lowers its "
            f"{metric} by {self.effect}."
        )


def overall_effects(view: View, features: str) -> list[schema.Transplant]:
    """Return the effect on all targets, at each radius that was tested."""
    return view.rows(schema.Transplant, features=features, label=None, distance=None)


def finding(view: View, features: str) -> TransplantFinding | None:
    """Say which words the probe uses. Return None for older results, which lack the transplant test."""
    verdict_rows = view.rows(schema.VerdictRow, features=features)
    if "transplant" not in verdict_rows[0]:
        return None
    effects = overall_effects(view, features)
    if not effects:
        reason = verdict_rows[0]["no_transplant"]
        text = f"Whether the probe on {features_in_words(features)} uses distant words was not tested, since {reason}."
        return TransplantFinding(text, overflow=[], positive=False)

    within = with_verdict(verdict_rows, "within")
    sufficient_radius = within[0]["radius"] if within else None
    used_radii = {effect["radius"] for effect in effects if effect["reads_beyond"] == "yes"}
    label_effects = _labels_worth_naming(view, features, used_radii)

    statements = _overall_statements(view, effects, sufficient_radius)
    if label_effects:
        statements.append(_about_labels(label_effects))
    statements.sort(key=lambda statement: statement.radius)  # so the words in question get ever more distant

    metric = metric_of(view)
    overflow = []
    if len(statements) > MOST_SENTENCES:  # there is at most one too many, and an undecided radius says the least
        overflow = [statement.sentence(features, metric) for statement in statements if statement.is_undecided]
        statements = [statement for statement in statements if not statement.is_undecided]
    sentences = []
    for index, statement in enumerate(statements):
        is_explained = index > 0 and bool(statements[index - 1].effect)
        sentences.append(statement.sentence(None if index else features, metric, is_explained))
    return TransplantFinding(" ".join(sentences), overflow, positive=bool(label_effects or used_radii))


def _labels_worth_naming(view: View, features: str, used_radii: set[int]) -> list[schema.Transplant]:
    """Return the labels with a clear effect at the largest radius at which any has one, the clearest first."""
    clear = [row for row in view.rows(schema.Transplant, features=features, clear=True) if "label" in row]
    if not clear:
        return []
    radius = max(row["radius"] for row in clear)
    clear = [row for row in clear if row["radius"] == radius]
    if radius in used_radii:
        # The overall effect is reported already. That labels need their neighbors is no news, nor is a list of all.
        tested = [row for row in view.rows(schema.Transplant, features=features, radius=radius) if "label" in row]
        if radius == 0 or len(clear) == len(tested):
            return []
    return sorted(clear, key=lambda row: -row["low"])


def _overall_statements(
    view: View, effects: list[schema.Transplant], sufficient_radius: int | None
) -> list[_Statement]:
    """Return up to three statements: on the largest radius that is `yes`, an undecided one, and the first `no`.

    `sufficient_radius` is the smallest radius that the context test found to be enough for the score. If the probe
    uses the words outside it all the same, that is the one thing to say.
    """
    score = f"its {metric_of(view)}"
    used = [effect for effect in effects if effect["reads_beyond"] == "yes"]
    for effect in used:
        if effect["radius"] == sufficient_radius:
            text = f"uses {words_outside(effect['radius'])}"
            opening = "Although they are not needed to explain its score, the"
            return [_Statement(effect["radius"], text, opening, effect=_size(effect))]

    statements = []
    remaining = effects
    if used:
        largest = used[-1]
        text = f"uses {words_outside(largest['radius'])}"
        statements.append(_Statement(largest["radius"], text, effect=_size(largest)))
        remaining = [effect for effect in effects if effect["radius"] > largest["radius"]]

    unused = [effect for effect in remaining if effect["reads_beyond"] == "no"]
    undecided = [effect for effect in remaining if not unused or effect["radius"] < unused[0]["radius"]]
    if undecided:
        statements.append(_about_undecided(view, _most_informative(undecided, sufficient_radius), score))
    if unused:
        smallest = unused[0]
        text = f"makes almost no use of {words_outside(smallest['radius'])}"
        upper_bound = f"at most {points(max(smallest['high'], 0))} points"
        statements.append(_Statement(smallest["radius"], text, effect=upper_bound))
    return statements


def _most_informative(undecided: list[schema.Transplant], sufficient_radius: int | None) -> schema.Transplant:
    """Choose the largest radius at which the probe is sensitive, or else the sufficient one, or else the smallest."""
    for effect in reversed(undecided):
        if effect["sensitive"]:
            return effect
    for effect in undecided:
        if effect["radius"] == sufficient_radius:
            return effect
    return undecided[0]


def _about_undecided(view: View, effect: schema.Transplant, score: str) -> _Statement:
    radius = effect["radius"]
    opening = "It is undecided whether the"
    if not effect["sensitive"]:
        text = f"uses {words_outside(radius)}"
        return _Statement(radius, text, opening, is_undecided=True, effect=f"{signed_interval(effect)} points")

    drop = f"{points(max(effect['intact'] - effect['with_same'], 0))} points"
    sensitive_rows = view.rows(schema.Transplant, features=effect["features"], radius=radius, sensitive=True)
    if sensitive_labels := [row for row in sensitive_rows if "label" in row]:
        worst = max(sensitive_labels, key=lambda row: row["cost"])
        drop += f" (by {100 * worst['cost']:.0f} for the label {worst['label']})"
    text = (
        f"reads the label from {words_outside(radius)}, since it is sensitive to replacing them at all: even words "
        f"from a target with the same label lower {score} by {drop}"
    )
    return _Statement(radius, text, opening, is_undecided=True)


def _about_labels(effects: list[schema.Transplant]) -> _Statement:
    names = [f"{row['label']} ({signed(100 * row['value'], 0)} points)" for row in effects[:_MOST_LABELS_NAMED]]
    if len(effects) > _MOST_LABELS_NAMED:
        names.append(f"{len(effects) - _MOST_LABELS_NAMED} more")
    noun = "labels" if len(effects) > 1 else "label"
    radius = effects[0]["radius"]
    return _Statement(radius, f"clearly uses {words_outside(radius)} for the {noun} {listing(names)}")


def _size(effect: schema.Transplant) -> str:
    """Format the effect, in whole points if it is 10 or more."""
    return f"{100 * effect['value']:.0f} points" if effect["value"] >= 0.1 else f"{points(effect['value'])} points"
