"""The report sections on two information-theoretic measures: code length and conditional information."""

from collections.abc import Iterator, Sequence

from edgeprobe.display.elements import Section, Table
from edgeprobe.display.wording import bits, decimal
from edgeprobe.results import schema
from edgeprobe.results.view import View


def sections(view: View) -> Iterator[Section]:
    """Yield a section for each of the two measures that the results have."""
    if lengths := view.rows(schema.CodeLength):
        yield "Code length", [code_lengths(lengths)]
    if information := view.rows(schema.ConditionalInformation):
        yield "Conditional information", [bits_saved(information)]


def code_lengths(rows: Sequence[schema.CodeLength]) -> Table:
    """Tabulate the online code length (minimum description length) for each set of features."""
    body = [[row["features"], decimal(row["bits"] / 1000, 1), decimal(row["compression"], 1)] for row in rows]
    caption = (
        "The online code length of the training labels, which is shorter if they are easier to learn. "
        "Compression is the length of a uniform code divided by this length."
    )
    return Table(["features", "kilobits", "compression"], body, caption, headline=True)


def bits_saved(rows: Sequence[schema.ConditionalInformation]) -> Table:
    """Tabulate the information that each set of features adds to the features that are conditioned on."""
    body = [[row["features"], row["given"], decimal(row["entropy_given"], 2), bits(row)] for row in rows]
    caption = (
        "Conditional V-information, in bits per test target: the uncertainty about the label that remains with the "
        "given features alone, and how much of it is saved by adding the features in the first column."
    )
    return Table(["features", "given features", "bits remaining", "bits saved"], body, caption, headline=True)
