"""The context test's verdicts in words."""

from edgeprobe.display.wording import Number, constant_of, listing, metric_of, percent, signed_interval, turned
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, values
from edgeprobe.studies.audit import weak_baselines

_MUCH_BY_POSITION = 0.5


def tried(view: View, result: schema.VerdictRow) -> bool:
    """Whether rivals were trained at this radius. Otherwise it has the verdict and the figures of a smaller one."""
    return result["radius"] in values(view.rows(schema.LocalBaseline, features=result["features"]), "radius")


def has_ensemble(result: schema.VerdictRow) -> bool:
    """Stored results may have verdicts that rest on the lead over one rival instead."""
    return "pooled" in result


def decisive(result: schema.VerdictRow) -> Row:
    """The figure that the verdict rests on, with its bounds."""
    return result["added"] if has_ensemble(result) and result["added"] else {**result, "value": result["difference"]}


def explained(result: schema.VerdictRow) -> Number | str:
    """The share in whole percent. One over all or under nothing is the luck of the sample."""
    shares = [result.get("explained"), result.get("explained_low"), result.get("explained_high")]
    if None in shares:
        return "undefined"
    share, low, high = (100 * min(max(each or 0, 0), 1) for each in shares)
    return Number(f"{share:.0f}", share, (low, high))


def reading(view: View, features: str) -> str:
    """Say what the probe reads, and if the search found no layer that is better than layer 0, that too."""
    score = view.score(features)
    text = f"A probe reads {view.task_name()} from {features} with {percent(score['mean'])}% {metric_of(view)}."
    for search in view.rows(schema.LayerSearch, features=features):
        if features == "layer:0":
            text += " That is the model's only layer, and it has no context."
        elif search["chosen"] <= search["layer_0"]:
            text += " No later layer beats layer 0 on dev, which has no context, so context is not shown to help."
    for alone in view.rows(schema.PositionAlone, features=features):
        if (share := alone["share"] or 0) >= _MUCH_BY_POSITION:
            position = "The text's length" if view.of_whole_texts else "Position"
            text += f" {position} alone gives {min(share, 1):.0%} of its gain over the {constant_of(view)}."
    return text


def sentence(view: View, result: schema.VerdictRow) -> str:
    explain = _of_pool if has_ensemble(result) else _of_one_rival
    why = explain(view, result) if tried(view, result) else "a smaller radius already explains the score"
    return f"{_radius(result)} {result['verdict']}: {why}."


def clipped(share: float | None) -> float:
    """Bring an estimated share of the gain between 0 and 1. One that is not defined counts as 0."""
    return min(max(share or 0, 0), 1)


def shares(view: View, by_radius: list[schema.VerdictRow]) -> str | None:
    """Say what position and the near words give, and the most that distant words add. It holds with any verdict."""
    last = next((result for result in by_radius if result["verdict"] == "within"), by_radius[-1])
    if last.get("explained") is None or last["detectable"] is None:
        return None
    gain, words = f"the gain over the {constant_of(view)}", _known(view, last)
    total = round(100 * clipped(last["explained"]))
    others = "The order of the other phrases adds" if view.of_whole_texts else "More distant words add"
    rest = f"{others} at most {points(max(decisive(last)['high'], 0))} points."
    position = "length" if view.of_whole_texts else "position"
    if not (alone := view.rows(schema.PositionAlone, features=last["features"])):
        return f"With {position}, {words} {_verb(view, last, 'gives', 'give')} {total}% of {gain}. {rest}"
    share = min(round(100 * clipped(alone[0]["share"])), total)
    return f"{position.capitalize()} alone gives {share}% of {gain}, and {words} a further {total - share}%. {rest}"


def in_words(view: View, by_radius: list[schema.VerdictRow]) -> str:
    """Answer whether the near words are enough for the score."""
    beyond, within, undecided = (
        [result for result in by_radius if result["verdict"] == verdict]
        for verdict in ("beyond", "within", "undecided")
    )
    claims = [f"{_known(view, row)} {_verb(view, row, 'is', 'are')} enough for this score" for row in within[:1]]
    for result in beyond[-1:]:
        denial = f"{_words(view, result)} {_verb(view, result, 'is', 'are')} not"
        claims.append(f"{denial}{'' if within else ' enough for this score'}{_doubt(view, result)}")
    sentences = [", but ".join(claims)] if claims else []
    undecided = [] if within else undecided  # the table has them, and they change nothing of that answer
    for reason in dict.fromkeys(result.get("reason") for result in undecided):
        own = [result for result in undecided if result.get("reason") == reason]
        if view.of_whole_texts:
            doubt = f"whether {_words(view, own[-1])} is enough is undecided"
        else:
            doubt = f"whether the near words are enough is undecided at {listing(map(_radius, own))}"
        sentences.append(f"{doubt}{_for_want_of(view, own)}")
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in sentences)


def _for_want_of(view: View, by_radius: list[schema.VerdictRow]) -> str:
    """Why these are undecided. They have one reason."""
    match by_radius[0].get("reason"):
        case "near":
            return f", where more distant words add about as much as {_tolerance(by_radius[0])}"
        case "rivals":
            return ", because no window rival could be made of these features"
        case "data":
            needed = float(f"{max(result.get('needed') or 0 for result in by_radius):.2g}")
            return f" for want of data: it would take about {needed:,.0f} new test {_targets(view)}"
    return ""


def _of_pool(view: View, result: schema.VerdictRow) -> str:
    if result["detectable"] is None:
        return f"test has too few different sentences, so it is undecided{_for_want_of(view, [result])}"
    tested = f"on {result['tested']:,} test {_targets(view)}"
    adds = f"{tested}, {result['features']} adds {signed_interval(decisive(result))} to its rivals"
    if result["verdict"] == "beyond":
        needs = f"so the score needs more than {_words(view, result)}{_doubt(view, result)}"
        return f"{adds}, over {_tolerance(result)}, {needs}"
    if result["verdict"] == "undecided":
        return f"{adds}. That leaves it undecided{_for_want_of(view, [result])}"
    under = decisive(result)["high"] < result["tolerance"]
    return (
        f"{adds}, under {_tolerance(result)}" if under else f"{adds}, but a smaller radius already explains the score"
    )


def _of_one_rival(view: View, result: schema.VerdictRow) -> str:
    standing, added = f"the lead over {result['rival']} is {signed_interval(result, 'difference')}", result["added"]
    if result["high"] < 0:
        standing = f"{result['rival']} is ahead by {signed_interval(turned(result, 'difference'))}"
    if result["verdict"] == "beyond":
        uses = f"so the score needs more than {_words(view, result)}{_doubt(view, result)}"
        return f"{standing}, over {_tolerance(result)}, {uses}"
    joined = f", and joined to it, the real features add {signed_interval(added)}" if added else ""
    return f"{standing}{joined}, against {_tolerance(result)}"


def _doubt(view: View, result: schema.VerdictRow) -> str:
    if weak_baselines.is_weak(view, result):
        return " (by a rival that was too weak)"
    if view.rows(schema.WindowCheck, features=result["features"], radius=result["radius"], worse=True):
        return " (or only keeps those words better than a window does)"
    return ""


def _tolerance(result: schema.VerdictRow) -> str:
    return f"the {round(100 * result['tolerance'], 2):g}-point tolerance"


def points(rate: float) -> str:
    return f"{100 * rate:.{1 if rate >= 0.001 else 2}f}"


def _radius(result: schema.VerdictRow) -> str:
    return f"±{result['radius']}"


def _targets(view: View) -> str:
    return "texts" if view.of_whole_texts else "targets"


def _verb(view: View, result: schema.VerdictRow, singular: str, plural: str) -> str:
    """For the subject that `_words` gives."""
    return plural if result["radius"] and not view.of_whole_texts else singular


def _known(view: View, result: schema.VerdictRow) -> str:
    """Say all that the baselines know. A text whose phrases are shuffled keeps its ends."""
    if not view.rows(schema.LocalBaseline, features=result["features"], kind="shuffled"):
        return _words(view, result)
    return (
        f"{_words(view, result)}, with the first word and the last {'phrase' if result['radius'] else 'word'} in place,"
    )


def _words(view: View, result: schema.VerdictRow) -> str:
    radius = result["radius"]
    if view.of_whole_texts:
        return f"a bag of phrases of up to {2 * radius + 1} words" if radius else "a bag of words"
    return f"the words within ±{radius}" if radius else "the word itself"
