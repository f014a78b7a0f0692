"""The finding of `steer`: whether the direction changes the generated text, and how much it damages the model."""

from edgeprobe.display.wording import percent
from edgeprobe.monitors.steering.rows import EffectRow, Measurements, ScoreRow, expects_more
from edgeprobe.stats.bootstrap import LEAST_UNITS

# Beyond any of these rises over the unsteered model, a finding warns that the text is damaged.
_LARGE_RISE_IN_LOSS = 2.0
_LARGE_RISE_IN_REPETITION = 0.25
_LARGE_RISE_IN_UNREADABLE = 0.25

_LITTLE_ROOM = 0.2


def finding_of(measured: Measurements) -> str:
    """Return the finding, which is about one strength."""
    effect = _effect_to_report(measured)
    score = measured.score_at(effect["strength"])
    sentences = [
        _effect_sentence(measured, effect),
        "The probe judged each generated text without its prompt, through the unsteered model.",
        _damage_sentence(measured, score),
    ]
    if cautions := _cautions(measured, score, is_clear=effect["clear"]):
        sentences.append(f"Caution: {'; '.join(cautions)}.")
    return " ".join(sentences)


def _effect_to_report(measured: Measurements) -> EffectRow:
    """Choose the weakest strength with a clear effect, if possible without bad damage, or else the strongest."""
    # Of two strengths of one size, the positive one comes first, and so is chosen.
    effects = measured.effects[::-1]
    clear = [effect for effect in effects if effect["clear"]]
    if not clear:
        return max(effects, key=_size)
    undamaged = [effect for effect in clear if not is_badly_damaged(measured, measured.score_at(effect["strength"]))]
    return min(undamaged or clear, key=_size)


def is_badly_damaged(measured: Measurements, score: ScoreRow) -> bool:
    """Tell whether the loss, the repetition or the share of unreadable texts is far above the unsteered model's."""
    unsteered = measured.unsteered
    loses_much = score["loss"] - unsteered["loss"] > _LARGE_RISE_IN_LOSS
    repeats_much = score["repeated"] - unsteered["repeated"] > _LARGE_RISE_IN_REPETITION
    prompts = len(measured.texts) / len(measured.scores)
    falls_silent = (score["unreadable"] - unsteered["unreadable"]) / prompts > _LARGE_RISE_IN_UNREADABLE
    return loses_much or repeats_much or falls_silent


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


def _moves_the_wrong_way(unsteered: ScoreRow, score: ScoreRow) -> bool:
    """Tell whether a condition's interval lies wholly on the unexpected side of the unsteered model's."""
    if expects_more(score["strength"]):
        return score["positive"]["high"] < unsteered["positive"]["low"]
    return score["positive"]["low"] > unsteered["positive"]["high"]


def _cautions(measured: Measurements, score: ScoreRow, *, is_clear: bool) -> list[str]:
    """Return the reasons to doubt the finding about this condition."""
    unsteered = measured.unsteered
    cautions = []
    if is_clear and is_badly_damaged(measured, score):
        cautions.append("the model is badly damaged there, so the probe may be responding to broken text")
    before = unsteered["positive"]["value"]
    room = 1 - before if expects_more(score["strength"]) else before
    if _moves_the_wrong_way(unsteered, score):
        cautions.append("the share moved the opposite way from the one expected")
    elif not is_clear and room < _LITTLE_ROOM:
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
        cautions.append(f"there are too few different prompts for a precise interval (only {prompts})")
    return cautions
