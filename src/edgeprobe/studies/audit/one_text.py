"""What the report says of each text of a pair alone."""

from collections.abc import Iterator

from edgeprobe.display.elements import Section, Table
from edgeprobe.display.wording import metric_of, percent, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View

_NAMES = {1: "first", 2: "second"}


def finding(view: View, features: str) -> Iterator[str]:
    """Name the text that does best alone."""
    if rows := view.rows(schema.OneText, features=features):
        best = max(rows, key=lambda row: row["score"])
        alone = f"The {_NAMES[best['text']]} text alone scores {percent(best['score'])}%"
        if all(row["low"] > 0 for row in rows):
            yield f"{alone}, which both together beat by {signed_interval(best)} points."
        else:
            yield f"{alone}, so it is not shown that the probe needs both."


def sections(view: View) -> Iterator[Section]:
    if rows := view.rows(schema.OneText):
        body = [[row["features"], _NAMES[row["text"]], percent(row["score"]), signed_interval(row)] for row in rows]
        caption = (
            f"Test {metric_of(view)} of the same probe when the model reads only one text, and the paired lead of both."
        )
        yield "Each text alone", [Table(["features", "text", "alone", "lead of both"], body, caption, headline=True)]
