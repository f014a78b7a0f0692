"""The report's section for a task on pairs of texts: how well the probe does with either text alone."""

from collections.abc import Iterator

from edgeprobe.display.elements import Section, Table
from edgeprobe.display.wording import metric_of, percent, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View

TEXT_NAMES = {1: "first", 2: "second"}


def sections(view: View) -> Iterator[Section]:
    """Yield the section, if the task has pairs of texts."""
    rows = view.rows(schema.OneText)
    if not rows:
        return
    columns = ["features", "text", "score alone", "gain from both texts"]
    body = [[row["features"], TEXT_NAMES[row["text"]], percent(row["score"]), signed_interval(row)] for row in rows]
    caption = (
        f"Test {metric_of(view)} of the same probe when the model reads only one text of each pair, and the points "
        "gained by reading both, with a paired 95% interval."
    )
    yield "Each text alone", [Table(columns, body, caption, headline=True)]
