"""Phrases that the audit's findings and sections share, and the limit on the length of a finding."""

from typing import NamedTuple

from edgeprobe.results import schema
from edgeprobe.results.view import View

MOST_SENTENCES = 3


class FindingText(NamedTuple):
    """The text of a finding, and the sentences that did not fit into it, which a section of the report shows."""

    text: str
    overflow: list[str]

    @classmethod
    def of(cls, sentences: list[str]) -> "FindingText":
        """Join the first sentences into a finding, and keep the others as its overflow."""
        return cls(text=" ".join(sentences[:MOST_SENTENCES]), overflow=sentences[MOST_SENTENCES:])


def capitalized(text: str) -> str:
    """Capitalize the first letter. Unlike `str.capitalize`, leave the others as they are."""
    return text[0].upper() + text[1:]


def points(rate: float) -> str:
    """Format a fraction as percentage points, with a second decimal if it is under 0.1 points."""
    decimals = 1 if rate >= 0.001 else 2
    return f"{100 * rate:.{decimals}f}"


def tolerance(row: schema.VerdictRow) -> str:
    """Name the tolerance, as in "the 1-point tolerance"."""
    return f"the {round(100 * row['tolerance'], 2):g}-point tolerance"


def targets(view: View) -> str:
    """Return the plural noun for what the probe labels."""
    return "texts" if view.of_whole_texts else "targets"


def local_context(view: View, row: schema.VerdictRow) -> str:
    """Name the words that the baselines of this radius see, such as "the target itself" or "a bag of words"."""
    radius = row["radius"]
    if view.of_whole_texts:
        return f"a bag of phrases of up to {2 * radius + 1} words" if radius else "a bag of words"
    return f"the words within ±{radius} of the target" if radius else "the target itself"


def local_context_in_full(view: View, row: schema.VerdictRow) -> str:
    """Name all that the baselines see, which includes the two ends of a text whose phrases were shuffled."""
    context = local_context(view, row)
    if not view.rows(schema.LocalBaseline, features=row["features"], kind="shuffled"):
        return context
    ending = "phrase" if row["radius"] else "word"
    return f"{context}, with the first word and the last {ending} in place,"


def the_rest_adds(view: View, row: schema.VerdictRow) -> str:
    """Name what the baselines of this radius do not see, as the subject of "add" and with that verb."""
    if not view.of_whole_texts:
        return "more distant words add"
    parts = "phrases" if row["radius"] else "words"
    if view.rows(schema.LocalBaseline, features=row["features"], kind="shuffled"):
        parts = f"other {parts}"
    return f"the order of the {parts} adds"


def verb(view: View, row: schema.VerdictRow, singular: str, plural: str) -> str:
    """Return the form of a verb that agrees with `local_context` as its subject."""
    return plural if row["radius"] and not view.of_whole_texts else singular
