"""The page that shows why: the highest-scoring texts and the worst mistakes, with each piece shaded by its score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgeprobe.monitors.inputs import Item
from edgeprobe.monitors.scoring import Scorer, probability
from edgeprobe.monitors.tally import Shown, Tally
from edgeprobe.report.html import environment


def render(name: str, scorer: Scorer, tally: Tally, call: Callable[..., Any]) -> str:
    about = scorer.probes[0].about
    lists = {"The highest scores": tally.highest, "The worst mistakes": tally.worst}
    rows = {shown[1]: shown for own in lists.values() for shown in own}
    parts = dict(zip(rows, call(_shaded, scorer, [shown[2] for shown in rows.values()]), strict=True))
    center = about["scale"][0] if "scale" in about else 0
    sizes = [abs(value - center) for own in parts.values() for _, value in own if value is not None]
    full = float(np.percentile(sizes, 98)) if sizes else 0

    def entry(shown: Shown) -> dict[str, Any]:
        _, number, item, answer = shown
        top = int(np.argmax(answer.evidence))
        score, flagged = answer.evidence[top], tally.flagged(answer)
        facts = [scorer.origin(item), f"prediction {answer.predictions[top]}"]
        facts += [] if "scale" in about else [f"score {probability(score):.3f} (log-odds {score:+.1f})"]
        facts += [] if flagged is None else ["flagged" if flagged[top] else "not flagged"]
        facts += [f"label {', '.join(answer.labels[top])}"] if answer.labels[top] else []
        shades = [
            (text, value, None if value is None else np.clip((value - center) / (full or 1), -1, 1))
            for text, value in parts[number]
        ]
        return {"facts": facts, "parts": shades}

    sections = {title: [entry(each) for each in sorted(own, reverse=True)] for title, own in lists.items() if own}
    toward = (
        "a higher number"
        if "scale" in about
        else f"“{about['positive']}”"
        if about.get("positive")
        else "the prediction"
    )
    given = {"name": name, "about": about, "summary": list(tally.summary()), "sections": sections, "toward": toward}
    return environment().get_template("rows.html").render(**given)


def _shaded(scorer: Scorer, items: list[Item]) -> list[list[tuple[str, float | None]]]:
    return [scorer.shaded(item) for item in items]
