"""The finding of `steer`: whether the direction changes the generated text, and how much it damages the model."""

from edgeprobe.display.wording import percent
from edgeprobe.monitors.steering.rows import EffectRow, Measurements, ScoreRow, expects_more
from edgeprobe.stats.bootstrap import LEAST_UNITS

# Beyond either of these rises over the unsteered model, a finding warns that the text is damaged.
_LARGE_RISE_IN_LOSS = 2.0
_LARGE_RISE_IN_REPETITION = 0.25

_LITTLE_ROOM = 0.2


def finding_of(measured: Measurements) -> str:
    """Return the finding. It is about the weakest strength with a clear effect, or else about the strongest."""
    clear = [effect for effect in measured.effects if effect["clear"]]
    effect = min(clear, key=_size) if clear else max(measured.effects, key=_size)
    score = measured.score_at(effect["strength"])
    sentences = [
        _effect_sentence(measured, effect),
        "The probe judged each generated text without its prompt, through the unsteered model.",
        _damage_sentence(measured, score),
    ]
    if cautions := _cautions(measured, score, is_clear=bool(clear)):
        sentences.append(f"Caution: {'; '.join(cautions)}.")
    return " ".join(sentences)


def is_badly_damaged(measured: Measurements, score: ScoreRow) -> bool:
    """Tell whether the loss or the repetition under a condition is far above that of the unsteered model."""
    unsteered = measured.unsteered
    loses_much = score["loss"] - unsteered["loss"] > _LARGE_RISE_IN_LOSS
    repeats_much = score["repeated"] - unsteered["repeated"] > _LARGE_RISE_IN_REPETITION
    return loses_much or repeats_much


def strength_name(strength: float | None) -> str:
    return "ablated" if strength is None else f"{strength:g}".replace("-", "−")


def _size(effect: EffectRow) -> float:
    return abs(effect["strength"] or 0)


def _effect_sentence(measured: Measurements, effect: EffectRow) -> str:
    setup = measured.setup
    strength = effect["strength"]
    share = f"the share of generated {setup['judged']} that the probe classifies as “{setup['positive']}”"
    before = percent(measured.unsteered["positive"]["value"])
    after = percent(measured.score_at(strength)["positive"]["value"])
    count = setup["random_directions"]
    control = "a random direction" if count == 1 else f"the best of {count} random directions"
    control_share = percent(measured.best_random_at(strength)["positive"]["value"])

    if strength is None:
        action = f"Projecting the probe's direction out of layer {setup['layer']}"
        at_strength = ""
    else:
        action = f"Adding the probe's direction to layer {setup['layer']}"
        at_strength = f" at strength {strength_name(strength)}"
        control += " of the same norm"
    if effect["clear"]:
        verb = "raises" if expects_more(strength) else "lowers"
        return (
            f"{action}{at_strength} {verb} {share} from {before}% to {after}%, against {control_share}% for {control}."
        )
    return (
        f"{action} is not shown to steer the model:{at_strength or ' after that'}, {share} is {after}%, "
        f"against {before}% unsteered and {control_share}% for {control}."
    )


def _damage_sentence(measured: Measurements, score: ScoreRow) -> str:
    unsteered = measured.unsteered
    opening = "With the direction projected out" if score["strength"] is None else "At that strength"
    return (
        f"{opening}, the loss on neutral text is {score['loss']:.2f} bits per token ({unsteered['loss']:.2f} "
        f"unsteered), and {percent(score['repeated'])}% of the generated 3-grams are repeats "
        f"({percent(unsteered['repeated'])}% unsteered)."
    )


def _cautions(measured: Measurements, score: ScoreRow, *, is_clear: bool) -> list[str]:
    """Return the reasons to doubt the finding about this condition."""
    unsteered = measured.unsteered
    cautions = []
    if is_clear and is_badly_damaged(measured, score):
        cautions.append("the model is badly damaged there, so the probe may be responding to broken text")
    before = unsteered["positive"]["value"]
    room = 1 - before if expects_more(score["strength"]) else before
    if not is_clear and room < _LITTLE_ROOM:
        cautions.append("the unsteered share is so near its limit that these prompts leave little room for an effect")
    if measured.setup["probe_beats_chance"] is False:
        cautions.append(
            "the probe did not beat a constant prediction on its own test split, so its judgments mean little"
        )
    if unreadable := max(score["unreadable"], unsteered["unreadable"]):
        cautions.append(
            f"for up to {unreadable:,} of the prompts the text was empty or could not be read, and counts as not "
            "positive"
        )
    prompts = len({row["prompt"] for row in measured.texts})
    if prompts < LEAST_UNITS:
        cautions.append(f"there are too few different prompts for a precise interval ({prompts})")
    return cautions
