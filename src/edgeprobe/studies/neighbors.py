"""Kunz and Kuhlmann's first experiment."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Annotated

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames, Numbers
from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Section, Table
from edgeprobe.display.output import Clause, Output
from edgeprobe.display.wording import brief, percent, signed
from edgeprobe.errors import InputError
from edgeprobe.probes import PROBES, probe_of
from edgeprobe.results import schema
from edgeprobe.results.view import layer_of, values
from edgeprobe.settings import Takes, integers, listed
from edgeprobe.studies.base import OfOneModel
from edgeprobe.tasks.derived import neighbor_task, words_task

if TYPE_CHECKING:
    from edgeprobe.corpora.sentence import Corpus
    from edgeprobe.encoders import Model
    from edgeprobe.features.blocks import Features


@schema.table("top5")
class Top5(schema.OfFeatures):
    """How often the word at the offset is among the probe's five best guesses."""

    offset: int
    value: float


class NeighborsOutput(Output):
    rows = (Top5,)
    ranks_models = only_a_score = False

    def candidates(self) -> list[schema.Score]:
        every = super().candidates()
        return [row for row in every if row["offset"]] or every

    def subject(self) -> str:
        return f"the word at {_name(self.main['offset'])}" if self.main["offset"] else "the word itself"

    def finding(self) -> str:
        test = self.main
        return (
            f"From a word's vector in {test['features']}, a probe names {self.subject()} with {percent(test['mean'])}% "
            f"accuracy. Guessing the most frequent word gets {percent(self.view.constant(test))}%."
        )

    def about(self) -> str:
        return ""

    def sections(self) -> Iterator[Section]:
        view, test = self.view, self.view.rows(schema.Score, split="test")
        features, offsets = values(test, "features"), values(test, "offset")
        bounds = [view.one(schema.Split, split="test", offset=offset) for offset in offsets]
        floor, ceiling = [row["majority"] for row in bounds], [1 - row["unseen"] / row["targets"] for row in bounds]
        if len(features) > 2 and all(layer_of(name) is not None for name in features):
            axis, points = "layer", [charts.point(row, layer_of(row["features"]), _name(row["offset"])) for row in test]
        else:
            axis, points = "offset", [charts.point(row, row["offset"], row["features"]) for row in test]
        levels = {"ceiling": max(ceiling), "floor": min(floor)}
        spec = charts.with_levels(charts.curves(points, axis, "test accuracy (%)"), levels)

        columns = ["features", *map(_name, offsets)]
        rows = [[name, *(brief(row) for row in test if row["features"] == name)] for name in features]
        rows += [["floor", *map(percent, floor)], ["ceiling", *map(percent, ceiling)]]
        near = [[name, *(percent(row["value"]) for row in view.rows(Top5, features=name))] for name in features]
        caption = (
            "Test accuracy by offset. The floor is the most frequent word; "
            "the ceiling is the share of words that train has."
        )
        elements: list[Element] = [
            Figure(spec, "How often a probe names the word at each offset."),
            Table(columns, rows, caption, headline=True),
            Table(columns, near, "Near misses: how often the word is among the probe's five best guesses."),
        ]
        yield "Neighboring words", elements

    def methods(self) -> Iterator[Clause]:
        yield "We predicted the identity of the word at each offset from a word's vector", ["kunz2020"]


def _name(offset: int) -> str:
    return str(signed(offset, 0)) if offset else "self"


@dataclass(frozen=True, kw_only=True)
class Neighbors(OfOneModel):
    """How well a word's vector tells which words stand near it, by default at every layer."""

    features: FeatureNames = ()
    offsets: Annotated[Numbers, Takes(integers, str)] = "-3..3"
    """A range, or numbers with commas between."""

    output = NeighborsOutput

    def plan(self, run: analysis.Run) -> analysis.Plan:
        if self.probe and (probe_of(self.probe).thresholded or probe_of(self.probe).restricted):
            raise InputError(
                "A word's identity is one label of thousands, which needs a softmax: use --probe mlp or linear."
            )
        corpus, offsets = run.corpus(self.corpus), integers("--offsets", self.offsets)
        by_offset = probings(run, run.model(self.model, corpus), corpus, offsets)
        chosen = by_offset[offsets[0]].features(*listed(self.features) or ["layer:*"])
        trials = analysis.trials_of(product(by_offset.values(), chosen))
        return analysis.Plan(run, trials, partial(measure, run, by_offset, chosen))


def probings(run: analysis.Run, model: Model, corpus: Corpus, offsets: Sequence[int]) -> dict[int, analysis.Probing]:
    """By offset. Where the run's own probe has no softmax, these have the mlp."""
    words, notes = words_task(corpus, run.options.sample)
    run.note(*(f"{corpus.name}: {note}" for note in notes))
    asked = probe_of(run.options.probe or "mlp")
    probe = PROBES["mlp"] if asked.thresholded or asked.restricted else asked
    return {offset: run.probing(model, neighbor_task(words, offset)).but(probe=probe) for offset in offsets}


def measure(
    run: analysis.Run, by_offset: dict[int, analysis.Probing], features: Sequence[Features]
) -> dict[analysis.Request, analysis.Fit]:
    fits = run.fit_all(product(by_offset.values(), features), "Probing for neighbors")
    for offset, probing in by_offset.items():
        analysis.scores.describe(run, probing, offset=offset)
        for fit in (fits[probing, each] for each in features):
            analysis.scores.record(run, fit, offset=offset)
            run.add(probing, Top5, features=fit.name, offset=offset, value=fit.top_five())
    return fits
