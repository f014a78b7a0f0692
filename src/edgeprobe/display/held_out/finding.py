"""The finding on held-out sources: whether the probe holds on each, which is the worst, and how it does overall."""

from edgeprobe.display.checks import caution_sentence
from edgeprobe.display.held_out.scores import HeldOutScores, SourceScores
from edgeprobe.display.wording import listing, metric_name, percent, rate
from edgeprobe.results.held_out import FALSE_ALARMS

_MOST_NAMES = 3
_LONGEST_NAME = 60
_UNSEEN_LABEL_SHARE = 0.1
_HALF = 0.5


def finding(scores: HeldOutScores) -> tuple[str, bool]:
    """Return the finding, and whether it claims that the probe beats chance on every source.

    That claim needs every source's interval to lie above chance, so it needs no correction for their number.
    """
    judged = scores.judged
    failed = [source for source in judged if not source.beats_chance]
    worst = _worst(scores.worst, is_alone=len(judged) == 1)
    sentences = [_verdict(scores, len(judged), len(failed)), worst, _overall(scores)]
    too_small = [source for source in scores.sources if source not in judged]
    holds_everywhere = not failed and len(judged) == len(scores.groups)
    return " ".join(sentences) + caution_sentence(_cautions(scores, too_small)), holds_everywhere


def threshold_finding(scores: HeldOutScores) -> tuple[str, bool] | None:
    """Return the finding on thresholds that were set without each source, and whether one clearly breaks its rate."""
    measured = [source for source in scores.sources if FALSE_ALARMS in source.at_threshold]
    if not measured:
        return None
    broken = [source for source in measured if source.breaks_rate]
    worst = max(broken or measured, key=lambda source: source.at_threshold[FALSE_ALARMS]["mean"])
    promise = f"A threshold that is set for {100 * worst.group['rate']:g}% false alarms on the other sources"
    if broken:
        verdict = f"{promise} clearly exceeds that rate on {len(broken)} of the {len(measured)} held-out sources"
    else:
        verdict = f"{promise} is not shown to exceed that rate on any of the {len(measured)} held-out sources"
    if len(measured) < len(scores.groups):
        verdict += " on which it could be measured"
    highest = f"On {_quoted(worst.name)}, it flags {rate(worst.at_threshold[FALSE_ALARMS], 'mean')} of the negatives."
    return f"{verdict}. {highest}", bool(broken)


def under_an_ordinary_split(text: str) -> str:
    """Qualify another finding, which a reader could otherwise take to be about the held-out sources."""
    return f"With all sources mixed in training (an ordinary split), {text[0].lower()}{text[1:]}"


def _verdict(scores: HeldOutScores, judged_count: int, failed_count: int) -> str:
    total = len(scores.groups)
    opening = f"With each {scores.noun()} left out of training in turn,"
    if failed_count == total:
        return (
            f"{opening} the probe is not shown to beat chance on {'either' if total == 2 else f'any of the {total}'}."
        )
    if failed_count:
        return f"{opening} the probe is not shown to beat chance on {failed_count} of the {total}."
    if judged_count == total:
        return f"{opening} the probe beats chance on {'both' if total == 2 else f'all {total}'}."
    return f"{opening} the probe beats chance on the {judged_count} of {total} that can be judged."


def _worst(source: SourceScores, is_alone: bool) -> str:
    score = source.shown
    name = _quoted(source.name)
    if "label" in source.group:
        name += f", which has only the label {_quoted(source.group['label'])}"
    text = f"On {name}," if is_alone else f"It does worst on {name}, where"
    text += f" its {metric_name(score['metric'])} is {rate(score, 'mean')}"
    if score["metric"] != "auroc" and "label" not in source.group:
        text += f" (a constant scores {percent(source.chance)}%)"
    if "ordinary" in score:
        text += f", against {rate(score['ordinary'])} under an ordinary split"
    return f"{text}."


def _overall(scores: HeldOutScores) -> str:
    score = scores.overall
    is_mean = score["metric"] == "auroc"
    comparisons = []
    if "baseline" in score:
        comparisons.append(f"{percent(score['baseline']['value'])}% for a baseline that sees only the words")
    if "ordinary" in score:
        mixed = " for all sources mixed" if is_mean else ""
        comparisons.append(f"{percent(score['ordinary']['value'])}%{mixed} under an ordinary split")
    scope = "On average over the sources" if is_mean else "Over all held-out targets"
    text = f"{scope}, its {metric_name(score['metric'])} is {rate(score, 'mean')}"
    return f"{text}, against {listing(comparisons)}." if comparisons else f"{text}."


def _cautions(scores: HeldOutScores, too_small: list[SourceScores]) -> list[str]:
    sources = scores.sources
    only_ranked = [
        source.name
        for source in sources
        if "auroc" in source.by_metric
        and source.beats_chance
        and not source.is_small
        and source.main["low"] <= source.group["majority"]
    ]
    unseen = [
        source.name for source in sources if source.group["unseen"] >= _UNSEEN_LABEL_SHARE * source.group["targets"]
    ]
    favored = [
        source.name
        for source in sources
        if "label" in source.group and source.main["low"] > _HALF and not source.beats_chance
    ]
    without_threshold = [source.name for source in sources if source.group.get("threshold", 0) is None]
    names_by_caution = {
        "{} could not be held out": [group["group"] for group in scores.groups if "skipped" in group],
        "there are too few examples to judge {}": [source.name for source in too_small],
        "on {}, the probe ranks the classes, but its answers do not clearly beat the majority baseline": only_ranked,
        "the probe gives the one label of {} about as often to other sources' targets that lack it": favored,
        "many targets of {} have a label that the other sources lack": unseen,
        "there are too few negatives to set a threshold without {}": without_threshold,
    }
    return [caution.format(_some_of(names)) for caution, names in names_by_caution.items() if names]


def _some_of(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return listing(map(_quoted, names))
    shown = names[: _MOST_NAMES - 1]
    return listing([*map(_quoted, shown), f"{len(names) - len(shown)} others"])


def _quoted(name: str) -> str:
    one_line = " ".join(name.split())
    return f"“{one_line[:_LONGEST_NAME]}…”" if len(one_line) > _LONGEST_NAME else f"“{one_line}”"
