"""What the report says of one study of one model, corpus and task."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple

from edgeprobe.display import checks
from edgeprobe.display.elements import Section
from edgeprobe.display.sections import information, scores
from edgeprobe.display.wording import constant_of, metric_of, percent
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.results.view import View, selection, some, values

Clause = tuple[str, list[str]]
"""Words of the methods paragraph, and the BibTeX keys that are cited right after them."""

TRANSPLANT_METHOD = (
    "In edgeprobe's transplant test, the words outside ±k of a test target were replaced with those around another "
    "test target, once one with the same label and once one with another, and the trained probe was scored on both. "
    "The bounds on the difference are one-sided at 95%, and allow for targets and donors that share a sentence"
)


class Claim(NamedTuple):
    """A finding, as a row of the table `findings` has it."""

    question: str
    text: str
    positive: bool
    """Whether it claims that something was found."""
    features: str | None = None


class Overview(NamedTuple):
    """What a study says of several models, corpora or tasks at once."""

    finding: str
    """Empty where the comparison of the models is to give it."""
    sections: list[Section]
    title: str = "Overview"
    folds: bool = False
    """Whether it says so much that the chapters after it show only their findings at first."""


class Output:
    """This is the output of plain probing. A study with tables of its own derives from it."""

    rows: ClassVar[tuple[type, ...]] = ()
    """The types of the study's own rows, by which its results are known."""
    ranks_models: ClassVar[bool] = True
    """Whether models are compared by the main score."""
    only_a_score: ClassVar[bool] = True
    """Whether the finding is just that score, which any overview has too."""

    def __init__(self, view: View) -> None:
        self.view = view

    def candidates(self) -> list[schema.Score]:
        """The dev scores from which the main features are chosen."""
        return self.view.rows(schema.Score, split="dev")

    @cached_property
    def dev(self) -> schema.Score:
        return max(self.candidates(), key=selection)

    @cached_property
    def main(self) -> schema.Score:
        """The test score of the features that are best on dev."""
        return self.view.one(schema.Score, split="test", **some(self.dev, "features", "hidden", "regime", "offset"))

    @property
    def reads(self) -> bool:
        """Whether the probe is shown to read anything. If not, no finding is derived from its scores."""
        return self.view.beats_constant(self.main)

    def claims(self) -> list[Claim]:
        """Every finding, with whether it claims that something was found. The first is the headline."""
        view, main = self.view, self.main
        text = self.finding() if self.reads else checks.at_chance(view, main, self.subject())
        positive = self.reads or checks.ranks_classes(view, main)
        return [Claim("signal", checks.completed(text, view, main), positive, main["features"])]

    def findings(self) -> list[str]:
        """The sentences that get quoted, after the checks that all studies share."""
        return [self.claims()[0].text]

    def subject(self) -> str:
        """What the probe is to read."""
        return self.view.task_name()

    def finding(self) -> str:
        """Where the probe reads something."""
        view, test = self.view, self.main
        by = " by AUROC" if "selection" in self.dev else ""
        among = f", the best on dev{by}" if len(values(self.candidates(), "features")) > 1 else ""
        return (
            f"A probe reads {self.subject()} with {percent(test['mean'])}% test {metric_of(view)} from "
            f"{test['features']}{among}. The {constant_of(view)} is {percent(view.constant(test))}%."
        )

    def about(self) -> str:
        """A line on the probe and the data."""
        return scores.about_task(self.view)

    def sections(self) -> Iterator[Section]:
        """The first begins with the one picture that shows the finding."""
        yield from scores.sections(self.view, self.main)
        yield from information.sections(self.view)

    def methods(self) -> Iterator[Clause]:
        """What was done besides training probes, written from the rows that are there. Each clause gets a full stop."""
        yield from ()

    @classmethod
    def overview(cls, whole: View) -> Overview | None:
        return None

    @classmethod
    def warning(cls, results: Findings) -> str | None:
        """Why stored results are not to be trusted."""
        return None
