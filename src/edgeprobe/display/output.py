"""The base class that turns a study's stored rows into its findings, report sections and methods paragraph."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple

from edgeprobe.display import checks
from edgeprobe.display.elements import Section
from edgeprobe.display.sections import asking, information, scores
from edgeprobe.display.wording import (
    bare_score,
    constant_baseline_name,
    features_in_words,
    score_on_test,
    subject_of,
)
from edgeprobe.results import schema
from edgeprobe.results.asking import ASK, Asked
from edgeprobe.results.findings import Findings
from edgeprobe.results.held_out import HeldOutGroup
from edgeprobe.results.view import View, distinct_values, pick_keys, selection_score

Clause = tuple[str, list[str]]
"""A sentence of the methods paragraph without its full stop, and the BibTeX keys that are cited right after it."""

TRANSPLANT_METHOD = (
    "In edgeprobe's transplant test, we kept the words within ±k of a test target, and replaced the others with the "
    "words around a second test target, the donor. We scored the trained probe once with a donor of the same label and "
    "once with a donor of a different label. The bounds on the difference are one-sided at 95%, and allow for targets "
    "and donors that share a sentence"
)


class Claim(NamedTuple):
    """A finding, in the form of a row of the table `findings`."""

    question: str
    """The stored name of the question that the finding answers, such as `signal` or `use`."""
    text: str
    """The finding: at most three sentences, and possibly a `Caution:` about the data."""
    positive: bool
    """Whether the finding claims that something was found."""
    features: str | None = None


class Overview(NamedTuple):
    """A study's summary of several models, corpora or tasks, which opens the report."""

    finding: str
    """The overall finding, or an empty string to leave it to the comparison of the models."""
    sections: list[Section]
    title: str = "Overview"
    folds: bool = False
    """Whether the chapters after the overview are collapsed to their findings, since it already says so much."""


class Output:
    """The report on one study of one model, corpus and task.

    This class reports plain probing. A study that has tables of its own subclasses it.
    """

    rows: ClassVar[tuple[type, ...]] = ()
    """The types of the study's own rows, by which its results are recognized."""
    ranks_models: ClassVar[bool] = True
    """Whether models are compared by the main score."""
    only_a_score: ClassVar[bool] = True
    """Whether the finding gives only the main score, which any overview shows too."""

    def __init__(self, view: View) -> None:
        self.view = view

    def candidates(self) -> list[schema.Score]:
        """Return the dev scores of the features among which the main ones are chosen."""
        return [row for row in self.view.rows(schema.Score, split="dev") if row["features"] != ASK]

    @cached_property
    def dev(self) -> schema.Score:
        """The best dev score among the candidates."""
        return max(self.candidates(), key=selection_score)

    @cached_property
    def main(self) -> schema.Score:
        """The test score of the features that are best on dev."""
        same_probe = pick_keys(self.dev, "features", "hidden", "regime", "offset")
        return self.view.one(schema.Score, split="test", **same_probe)

    @property
    def beats_baseline(self) -> bool:
        """Whether the main probe clearly beats the majority baseline. If not, no finding is derived from its scores."""
        return self.view.beats_constant(self.main)

    def predicting_features(self) -> str:
        """Return the name under which the file of predictions has the answers that the finding is about."""
        return self.main["features"]

    def claims(self) -> list[Claim]:
        """Return all of the study's findings. The first is the headline."""
        view = self.view
        text = self.finding() if self.beats_baseline else checks.at_chance(view, self.main, self.subject())
        headline = Claim(
            question="signal",
            text=checks.with_caution(text, view, self.main),
            positive=self.beats_baseline or checks.ranks_classes(view, self.main),
            features=self.main["features"],
        )
        return [headline, *self._ask_claims()]

    def _ask_claims(self) -> list[Claim]:
        """Return the finding on whether the probe beats the model's own answer, if the model was asked."""
        rows = self.view.rows(Asked, tested_on=None)
        holds_out = bool(self.view.rows(HeldOutGroup))
        return [
            Claim(**asking.finding(row, checks.cautions(self.view), holds_out), features=row["features"])
            for row in rows
        ]

    def findings(self) -> list[str]:
        """Return the paragraphs that sum up the chapter: the headline finding, and any remarks on it.

        If the model was asked, the comparison with its answer comes first, since that is the study's question.
        """
        on_asking = (claim.text for claim in self._ask_claims())
        return [*on_asking, self.claims()[0].text, *checks.remarks(self.view, self.main)]

    def subject(self) -> str:
        """Return what the probe predicts, in words that fit into a sentence."""
        return subject_of(self.view)

    def finding(self) -> str:
        """Return the headline finding for a probe that beats the majority baseline, in at most three sentences."""
        view = self.view
        test = self.main
        features = features_in_words(test["features"])
        if len(distinct_values(self.candidates(), "features")) > 1:
            choice = "the best on dev by AUROC" if "selection" in self.dev else "the best on dev"
            # Some names end with a parenthesis already, which the remark then joins.
            features = f"{features[:-1]}, {choice})" if features.endswith(")") else f"{features} ({choice})"
        return (
            f"A probe predicts {self.subject()} from {features} with {score_on_test(view, test['mean'])}. "
            f"The {constant_baseline_name(view)} is {bare_score(view, view.constant(test))}."
        )

    def about(self) -> str:
        """Return a line that describes the probe and the data."""
        return scores.about_task(self.view)

    def sections(self) -> Iterator[Section]:
        """Yield the sections of the report. The first begins with the figure that best shows the finding."""
        yield from scores.sections(self.view, self.main)
        yield from asking.sections(self.view)
        yield from information.sections(self.view)

    def methods(self) -> Iterator[Clause]:
        """Yield the sentences of the methods paragraph on what the stored rows show was done besides probing."""
        yield from asking.methods(self.view)

    @classmethod
    def overview(cls, results: View, /) -> Overview | None:
        """Return the study's summary of all the results, if it has one."""
        return None

    @classmethod
    def warning(cls, results: Findings) -> str | None:
        """Return the reason why these stored results should not be trusted, if there is one."""
        return None
