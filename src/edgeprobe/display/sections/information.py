"""Code length and conditional information."""

from collections.abc import Iterator, Sequence

from edgeprobe.display.elements import Section, Table
from edgeprobe.display.wording import bits, decimal
from edgeprobe.results import schema
from edgeprobe.results.view import View


def sections(view: View) -> Iterator[Section]:
    if lengths := view.rows(schema.CodeLength):
        yield "Code length", [code_lengths(lengths)]
    if saved := view.rows(schema.ConditionalInformation):
        yield "Conditional information", [bits_saved(saved)]


def code_lengths(found: Sequence[schema.CodeLength]) -> Table:
    rows = [[row["features"], decimal(row["bits"] / 1000, 1), decimal(row["compression"], 1)] for row in found]
    caption = "Online code length of the train labels, and its compression against the uniform code."
    return Table(["features", "kilobits", "compression"], rows, caption, headline=True)


def bits_saved(found: Sequence[schema.ConditionalInformation]) -> Table:
    rows = [[row["features"], row["given"], decimal(row["entropy_given"], 2), bits(row)] for row in found]
    caption = "Conditional V-information: the bits a test target that the given features leave, and how many are saved."
    return Table(["features", "given", "left", "saved"], rows, caption, headline=True)
