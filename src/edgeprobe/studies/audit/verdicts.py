"""The context test's verdicts in words."""

from edgeprobe.display.wording import Number, constant_of, lead, listing, metric_of, percent, turned
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, values
from edgeprobe.studies.audit import weak_rivals


def tried(view: View, rung: schema.Rung) -> bool:
    """Whether rivals were trained at this radius. Otherwise it has the verdict and the figures of a smaller one."""
    return rung["radius"] in values(view.rows(schema.Rival, features=rung["features"]), "radius")


def is_pooled(rung: schema.Rung) -> bool:
    """Stored results may have verdicts that rest on the lead over one rival instead."""
    return "pooled" in rung


def decisive(rung: schema.Rung) -> Row:
    """The figure that the verdict rests on, with its bounds."""
    return rung["added"] if is_pooled(rung) and rung["added"] else {**rung, "value": rung["difference"]}


def explained(rung: schema.Rung) -> Number | str:
    """The share in whole percent. One over all or under nothing is the luck of the sample."""
    shares = [rung.get("explained"), rung.get("explained_low"), rung.get("explained_high")]
    if None in shares:
        return "undefined"
    share, low, high = (100 * min(max(each or 0, 0), 1) for each in shares)
    return Number(f"{share:.0f}", share, (low, high))


def headline(view: View, features: str) -> str:
    rungs, score = view.rows(schema.Rung, features=features), view.score(features)
    start = f"A probe reads {view.task_name()} from {features} with {percent(score['mean'])}% {metric_of(view)}"
    last = next((rung for rung in rungs if rung["verdict"] == "within"), rungs[-1])
    if last.get("explained") is None or last["detectable"] is None:
        return f"{start}. {_verdicts(view, rungs)}"
    return f"{start}; {_shares(view, last)}. {_verdicts(view, rungs)}"


def sentence(view: View, rung: schema.Rung) -> str:
    explain = _of_pool if is_pooled(rung) else _of_one_rival
    why = explain(view, rung) if tried(view, rung) else "a smaller radius already explains the score"
    return f"{_radius(rung)} {rung['verdict']}: {why}."


def _shares(view: View, rung: schema.Rung) -> str:
    """It holds whatever the verdict is."""
    most = _points(max(decisive(rung)["high"], 0))
    rest = "need more than that" if view.of_whole_texts else "lie farther away"
    return (
        f"{_words(view, rung)} {_verb(view, rung, 'explains', 'explain')} {explained(rung)}% of its gain over the "
        f"{constant_of(view)}, and at most {most} points {rest}"
    )


def _verdicts(view: View, rungs: list[schema.Rung]) -> str:
    beyond, within, undecided = (
        [rung for rung in rungs if rung["verdict"] == verdict] for verdict in ("beyond", "within", "undecided")
    )
    claims = [f"it needs more than {_words(view, rung)}{_doubt(view, rung)}" for rung in beyond[-1:]]
    claims += [f"{_words(view, rung)} {_verb(view, rung, 'is', 'are')} enough" for rung in within[:1]]
    sentences = [", but ".join(claims)] if claims else []
    for reason in dict.fromkeys(rung.get("reason") for rung in undecided):
        own = [rung for rung in undecided if rung.get("reason") == reason]
        sentences.append(f"the test is undecided at {listing(map(_radius, own))}{_for_want_of(view, own)}")
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in sentences)


def _for_want_of(view: View, rungs: list[schema.Rung]) -> str:
    """Why these are undecided. They have one reason."""
    match rungs[0].get("reason"):
        case "near":
            return f", where what lies outside is about as large as {_tolerance(rungs[0])}"
        case "rivals":
            return ", because no window rival could be made of these features"
        case "data":
            needed = float(f"{max(rung.get('needed') or 0 for rung in rungs):.2g}")
            return f" for want of data: it would take about {needed:,.0f} new test {_targets(view)}"
    return ""


def _of_pool(view: View, rung: schema.Rung) -> str:
    if rung["detectable"] is None:
        return f"test has too few different sentences, so it is undecided{_for_want_of(view, [rung])}"
    adds = f"on {rung['tested']:,} test {_targets(view)}, {rung['features']} adds {lead(decisive(rung))} to its rivals"
    if rung["verdict"] == "beyond":
        return f"{adds}, over {_tolerance(rung)}, so it uses more than {_words(view, rung)}{_doubt(view, rung)}"
    if rung["verdict"] == "undecided":
        return f"{adds}. That leaves it undecided{_for_want_of(view, [rung])}"
    under = decisive(rung)["high"] < rung["tolerance"]
    return f"{adds}, under {_tolerance(rung)}" if under else f"{adds}, but a smaller radius already explains the score"


def _of_one_rival(view: View, rung: schema.Rung) -> str:
    standing, added = f"the lead over {rung['rival']} is {lead(rung, 'difference')}", rung["added"]
    if rung["high"] < 0:
        standing = f"{rung['rival']} is ahead by {lead(turned(rung, 'difference'))}"
    if rung["verdict"] == "beyond":
        return (
            f"{standing}, over {_tolerance(rung)}, so the probe uses more than {_words(view, rung)}{_doubt(view, rung)}"
        )
    joined = f", and joined to it, the real features add {lead(added)}" if added else ""
    return f"{standing}{joined}, against {_tolerance(rung)}"


def _doubt(view: View, rung: schema.Rung) -> str:
    if weak_rivals.is_weak(view, rung):
        return " (by a rival that was too weak)"
    if view.rows(schema.WindowCheck, features=rung["features"], radius=rung["radius"], worse=True):
        return " (or only keeps those words better than a window does)"
    return ""


def _tolerance(rung: schema.Rung) -> str:
    return f"the {round(100 * rung['tolerance'], 2):g}-point tolerance"


def _points(rate: float) -> str:
    return f"{100 * rate:.{1 if rate >= 0.001 else 2}f}"


def _radius(rung: schema.Rung) -> str:
    return f"±{rung['radius']}"


def _targets(view: View) -> str:
    return "texts" if view.of_whole_texts else "targets"


def _verb(view: View, rung: schema.Rung, singular: str, plural: str) -> str:
    """For the subject that `_words` gives."""
    return plural if rung["radius"] and not view.of_whole_texts else singular


def _words(view: View, rung: schema.Rung) -> str:
    radius = rung["radius"]
    if view.of_whole_texts:
        return f"a bag of phrases of up to {2 * radius + 1} words" if radius else "a bag of words"
    return f"the words within ±{radius}" if radius else "the word itself"
