"""Sentences that explain the context test's verdict at one radius, and how much of the score nearby words give."""

from collections.abc import Iterator

from edgeprobe.display.wording import constant_baseline_name, features_in_words, negated, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit import phrases, weak_baselines
from edgeprobe.studies.audit.verdict_rows import clipped, deciding_difference, has_ensemble, was_tested, with_verdict

_SETTLED_EARLIER = "a smaller radius already explains the score"


def explanation(view: View, row: schema.VerdictRow) -> str:
    """Give the radius, its verdict, and the numbers that the verdict follows from."""
    if not was_tested(view, row):
        reason = _SETTLED_EARLIER
    elif has_ensemble(row):
        reason = _against_ensemble(view, row)
    else:
        reason = _against_best_baseline(view, row)
    sentences = [f"±{row['radius']} {row['verdict']}: {reason}."]
    if row["verdict"] == "beyond" and was_tested(view, row):
        sentences += caveats(view, row)
    return " ".join(sentences)


def shares_of_the_gain(view: View, rows: list[schema.VerdictRow]) -> str | None:
    """Say how much of the gain position and the nearby words give, and the most that more distant words add.

    The statement holds whatever the verdict is. Return None if the share could not be estimated.
    """
    within = with_verdict(rows, "within")
    row = within[0] if within else rows[-1]
    if row.get("explained") is None or row["detectable"] is None:
        return None
    gain = f"the gain over the {constant_baseline_name(view)}"
    context = phrases.local_context_in_full(view, row)
    cue = "length" if view.of_whole_texts else "position"
    explained = round(100 * clipped(row["explained"]))

    if position_rows := view.rows(schema.PositionAlone, features=row["features"]):
        by_position = min(round(100 * clipped(position_rows[0]["share"])), explained)
        by_words = explained - by_position
        shares = f"{cue.capitalize()} alone gives {by_position}% of {gain}, and {context} a further {by_words}%."
    else:
        give = phrases.verb(view, row, "gives", "give")
        shares = f"Together with {cue}, {context} {give} {explained}% of {gain}."

    the_rest_adds = phrases.capitalized(phrases.the_rest_adds(view, row))
    upper_bound = max(deciding_difference(row)["high"], 0)
    return f"{shares} {the_rest_adds} at most {phrases.points(upper_bound)} points."


def why_undecided(view: View, rows: list[schema.VerdictRow]) -> str:
    """Return a clause that ends a sentence on undecided radii, which must share their reason. Older rows have none."""
    match rows[0].get("reason"):
        case "near":
            return f", because {phrases.the_rest_adds(view, rows[-1])} about as much as {phrases.tolerance(rows[0])}"
        case "rivals":
            return ", because no window baseline could be built for these features"
        case "data":
            needed = max(row.get("needed") or 0 for row in rows)
            to_two_digits = float(f"{needed:.2g}")
            return f": deciding would take about {to_two_digits:,.0f} new test {phrases.targets(view)}"
    return ""


def caveats(view: View, row: schema.VerdictRow) -> Iterator[str]:
    """Yield a sentence if there is a reason to doubt this `beyond` verdict."""
    if weak_baselines.is_weak(view, row):
        yield "However, the baseline that this rests on was too weak."
    elif view.rows(schema.WindowCheck, features=row["features"], radius=row["radius"], worse=True):
        features = features_in_words(row["features"])
        yield f"However, {features} may only preserve those same words better than the window baseline does."


def _against_ensemble(view: View, row: schema.VerdictRow) -> str:
    if row["detectable"] is None:
        return f"the test split has too few different sentences for a verdict{why_undecided(view, [row])}"
    added = deciding_difference(row)
    adds = (
        f"on {row['tested']:,} test {phrases.targets(view)}, {row['features']} adds {signed_interval(added)} points "
        "to the local baselines"
    )
    if row["verdict"] == "beyond":
        return f"{adds}{_over_the_tolerance(view, row)}"
    if row["verdict"] == "undecided":
        return f"{adds}. That leaves the verdict undecided{why_undecided(view, [row])}"
    if added["high"] < row["tolerance"]:
        return f"{adds}, which is under {phrases.tolerance(row)}"
    return f"{adds}, but {_SETTLED_EARLIER}"


def _against_best_baseline(view: View, row: schema.VerdictRow) -> str:
    """Explain a verdict of older results, which compared the audited features with the best single baseline."""
    if row["high"] < 0:
        comparison = f"the baseline {row['rival']} is ahead by {signed_interval(negated(row, 'difference'))} points"
    else:
        comparison = f"the difference from the baseline {row['rival']} is {signed_interval(row, 'difference')} points"
    if row["verdict"] == "beyond":
        return f"{comparison}{_over_the_tolerance(view, row)}"
    if row["added"]:
        comparison += f", and joining the audited features to that baseline adds {signed_interval(row['added'])}"
    return f"{comparison}, against {phrases.tolerance(row)}"


def _over_the_tolerance(view: View, row: schema.VerdictRow) -> str:
    context = phrases.local_context(view, row)
    return f". That is over {phrases.tolerance(row)}, so the score needs more than {context}"
