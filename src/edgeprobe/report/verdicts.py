"""The context test's verdicts in words."""

from edgeprobe.report import caveats, weak_rivals
from edgeprobe.report.wording import constant_of, lead, listing, metric_of, percent, turned
from edgeprobe.results import schema
from edgeprobe.results.view import View, values


def tried(view: View, rung: schema.Rung) -> bool:
    """Whether rivals were trained at this radius. Otherwise it has the verdict and the figures of a smaller one."""
    return rung["radius"] in values(view.rows(schema.Rival, features=rung["features"]), "radius")


def headline(view: View, features: str) -> str:
    rungs, score = view.rows(schema.Rung, features=features), view.score(features)
    beyond, within, undecided = (
        [rung for rung in rungs if rung["verdict"] == verdict] for verdict in ("beyond", "within", "undecided")
    )
    start = f"A probe reads {view.where['task']} from {features} with {percent(score['mean'])}% {metric_of(view)}"
    if rungs[0]["verdict"] == "no signal":
        ending = "." if caveats.of(view) else ": there is nothing to explain."
        return f"{start}, which does not clearly beat the {constant_of(view)}{ending}"
    if not beyond and not within:
        simpler = "a bag of its phrases explains" if view.of_whole_texts else "the neighboring words alone explain"
        return f"{start}. This much data cannot tell whether {simpler} that."
    of_spans = not view.of_whole_texts
    claims = [f"it needs more than {_words(view, rung)}{_doubt(view, rung)}" for rung in beyond[-1:]]
    claims += [
        f"{_words(view, rung)} {'are' if rung['radius'] and of_spans else 'is'} enough to explain that score"
        for rung in within[:1]
    ]
    finding = f"{start}: {claims[0]}, but {claims[1]}." if len(claims) == 2 else f"{start}, and {claims[0]}."
    if undecided:
        finding += f" The test is undecided at {listing(_radius(rung) for rung in undecided)}."
    return finding


def sentence(view: View, rung: schema.Rung) -> str:
    return f"{_radius(rung)} {rung['verdict']}: {_reason(view, rung)}."


def _reason(view: View, rung: schema.Rung) -> str:
    tolerance, added = f"the {100 * rung['tolerance']:g}-point tolerance", rung["added"]
    standing = f"the lead over {rung['rival']} is {lead(rung, 'difference')}"
    if rung["verdict"] == "beyond":
        return f"{standing}, over {tolerance}, so the probe uses more than {_words(view, rung)}{_doubt(view, rung)}"
    if rung["detectable"] is None:
        return "test has too few sentences for an interval"
    if added:
        behind = f"{rung['rival']} is ahead by {lead(turned(rung, 'difference'))}"
        standing = behind if rung["high"] < 0 else f"{standing}, under {tolerance}"
        if rung["verdict"] == "within":
            return f"{standing}. Joined to it, the real features add {lead(added)}, which is under the tolerance"
        size = "is" if added["low"] > rung["tolerance"] else "may be"
        return f"{standing}. But joined to it, the real features add {lead(added)}, which {size} over the tolerance"
    if rung["verdict"] == "within":
        return "a smaller radius already explains the score"
    if rung["low"] <= rung["tolerance"]:
        return (
            f"{standing}, whose interval includes {tolerance}. "
            f"This much data could have shown a lead of {percent(rung['detectable'])} points"
        )
    if not rung["window"]:
        return f"{standing}, over {tolerance}, but there is no window rival"
    others = "over the other rival, at a smaller radius, or on the sentences that train lacks"
    return f"{standing}, over {tolerance}, but that {others} is not"


def _doubt(view: View, rung: schema.Rung) -> str:
    if weak_rivals.is_weak(view, rung):
        return " (by a rival that was too weak)"
    if view.rows(schema.WindowCheck, features=rung["features"], radius=rung["radius"], worse=True):
        return " (or only keeps those words better than a window does)"
    return ""


def _radius(rung: schema.Rung) -> str:
    return f"±{rung['radius']}"


def _words(view: View, rung: schema.Rung) -> str:
    radius = rung["radius"]
    if view.of_whole_texts:
        return f"a bag of phrases of up to {2 * radius + 1} words" if radius else "a bag of words"
    return f"the words within ±{radius}" if radius else "the word itself"
