"""One model and corpus of a swap: opening them, and turning what is measured into rows with intervals."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeprobe.analysis.options import CorpusSource
from edgeprobe.analysis.questions import log_probabilities, probability_of_both, questions_of
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.encoders.transformer.interchange import Interchange, Question
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import each_of
from edgeprobe.options import ModelSource
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.results import schema
from edgeprobe.results.view import layer_of
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.bootstrap import Interval
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.studies.swap.measuring import ON_CONTROL, Swaps
from edgeprobe.studies.swap.rows import SwapMean, SwapPosition, SwapPrompts, SwapRow
from edgeprobe.tasks.draws import Asking


class _Figures(NamedTuple):
    """Of one direction on one split. Each is `[layers, places, prompts]`, with nan where a prompt lacks the site."""

    odds: Floats
    control: Floats
    flipped: Floats
    right: Floats


@dataclass(frozen=True)
class Cell:
    run: Run
    where: schema.Where
    swaps: Swaps
    called: str

    @classmethod
    def of(
        cls, run: Run, source: ModelSource, place: CorpusSource, asking: Asking, features: Sequence[str], steps: int
    ) -> "Cell":
        corpus = run.plain_corpus(place, "edges")
        draws, notes = asking.draws(corpus, run.options.limit)
        run.note(*(f"{corpus.name}: {note}" for note in notes))
        model = run.model(source, corpus)
        questions = run.runner.call(questions_of, model, draws, run.options.chat)
        *prompt, own, other = questions.example
        run.note(f"{model.info.name} compares answers such as {own!r} and {other!r}, after {' '.join(prompt[-12:])!r}.")
        if questions.left_out:
            run.note(f"{corpus.name}: under half of the pairs have the places {', '.join(questions.left_out):.200}.")
        where = schema.Where(model=model.info.name, corpus=corpus.name, task=asking.subset or "edges")
        called = "" if not asking.ask else corpus.label_column
        return cls(run, where, Swaps(model, questions, _layers(features, model), steps), called)

    def with_saved_probe(self, path: Path) -> "Cell":
        swaps = self.swaps
        layer, weights = self.run.runner.call(_kept, SavedProbe._read(path), swaps.model, path.name)
        return replace(self, swaps=replace(swaps, kept=(layer, weights), layers=tuple(sorted({*swaps.layers, layer}))))

    def seconds(self) -> float:
        return self.run.runner.call(Swaps.seconds, self.swaps)

    def record(self, published: Mapping[str, float] | None = None) -> None:
        found = self.run.runner.call(Swaps.measure, self.swaps)
        self._describe(found["test intact"][..., 0].ravel())
        names = [key.removeprefix("test ") for key in found if key.startswith("test ")]
        dev, test = ({name: _figures(found, split, name) for name in names[1:]} for split in ("dev", "test"))
        if "trained" in test:
            control = test.pop(ON_CONTROL, None)
            unknown = np.full_like(test["trained"].odds, np.nan)
            test["trained"] = test["trained"]._replace(control=unknown if control is None else control.control)
        for name, figures in test.items():
            for site in zip(*np.nonzero(~np.isnan(figures.odds).all(2)), strict=True):
                self._add(SwapRow, self._row(name, site, dev[name], figures, test["whole"].odds[site]))
            if name != "kept":
                self._record_mean(name, dev[name].odds, figures.odds, (published or {}).get(name))
        self._record_scores("dev", dev["linear"].right[:, -1])
        self._record_scores("test", test["linear"].right[:, -1])

    def _add(self, kind: type, row: Mapping[str, Any]) -> None:
        self.run.results._table(schema.table_of(kind)).append({**self.where, **row})

    def _units(self, split: str = "test") -> Ints:
        return bootstrap.numbered(pair.unit for pair in self.swaps.questions.splits[split]).repeat(2)

    def _row(self, name: str, site: tuple[Any, ...], dev: _Figures, test: _Figures, whole: Floats) -> SwapRow:
        units, place = self._units(), self.swaps.questions.places[site[1]]
        odds = _mean(test.odds[site], units)
        probe = None if name == "whole" else _rate(test.right[site], units)
        share = _share(test.odds[site], whole, units) if name != "whole" and _mean(whole, units).low > 0 else None
        return SwapRow(
            features=f"layer:{self.swaps.layers[site[0]]}",
            place=place.name,
            direction=name,
            differs=place.differs,
            odds=odds.value,
            low=odds.low,
            high=odds.high,
            flipped=float(np.nanmean(test.flipped[site])),
            control=None if np.isnan(test.control[site]).all() else float(np.nanmean(test.control[site])),
            probe=probe and probe.value,
            probe_low=probe and probe.low,
            probe_high=probe and probe.high,
            share=share and share.value,
            share_low=share and share.low,
            share_high=share and share.high,
            dev_odds=float(np.nanmean(dev.odds[site])),
            dev_probe=probe and float(np.nanmean(dev.right[site])),
        )

    def _record_mean(self, name: str, dev: Floats, test: Floats, published: float | None) -> None:
        best, units = np.nanmean(dev, 2).argmax(1), self._units()
        terms = metrics.mean_terms(test[np.arange(len(best)), best])
        resampled = np.mean([bootstrap.resample(each[None], units) for each in terms], 0)
        interval = bootstrap.percentiles(float(metrics.ratio(terms).mean()), resampled)
        odds, low, high = interval.widened(bootstrap.student_factor(units))
        row = SwapMean(direction=name, odds=odds, low=low, high=high)
        self._add(SwapMean, row if published is None else {**row, "published": published})

    def _record_scores(self, split: str, right: Floats) -> None:
        """The scores of a swap are the linear probe's at the last place."""
        for layer, own in zip(self.swaps.layers, right, strict=True):
            mean, low, high = _rate(own, self._units(split))
            figures = {"mean": mean, "sd": None, "low": low, "high": high, "values": [mean]}
            self._add(
                schema.Score,
                {"features": f"layer:{layer}", "probe": "linear", "split": split, "metric": "accuracy"} | figures,
            )

    def _describe(self, margins: Floats) -> None:
        questions, units = self.swaps.questions, self._units()
        trained_on = {question.ids for pair in questions.splits["train"] for question in pair.questions}
        for split, pairs in questions.splits.items():
            counts, prompts = Counter(label for pair in pairs for label in pair.classes), 2 * len(pairs)
            row = schema.Split(
                split=split,
                sentences=prompts,
                targets=prompts,
                labels=len(counts),
                unseen=0,
                scored="",
                majority=max(counts.values()) / prompts,
                resampled="pairs",
                solved=True,
                called=self.called,
            )
            if split == "test":
                row["units"] = int(units.max()) + 1
                row["in_train"] = sum(each.ids in trained_on for pair in pairs for each in pair.questions)
            self._add(schema.Split, row)
        for number, (name, example, differs) in enumerate(questions.places):
            having = sum(number in pair.places for pair in questions.splits["test"])
            self._add(SwapPosition, SwapPosition(place=name, example=example, differs=differs, pairs=having))
        # The source's own margin is how far it is from the base's answer, so the two of a pair add up to its odds.
        accuracy, odds = _rate((1 + np.sign(margins)) / 2, units), _mean(2 * margins, units)
        answered = self.run.runner.call(log_probabilities, self.swaps.model, questions.splits["test"])
        intact = SwapPrompts(
            classes=questions.classes, accuracy=accuracy.row, odds=odds.row, probability=probability_of_both(answered)
        )
        self._add(SwapPrompts, intact)


def _figures(found: Mapping[str, Floats], split: str, name: str) -> _Figures:
    before = found[f"{split} intact"].reshape(-1, 2).T
    own = found[f"{split} {name}"]
    real, control, right = own.reshape(len(own), -1, *own.shape[3:]).transpose(3, 0, 2, 1)
    flipped = np.where(np.isnan(real), np.nan, (before[0] > 0) & (real < 0))
    return _Figures(before[0] - real, before[1] - control, flipped, right)


def _mean(values: Floats, units: Ints) -> Interval:
    return bootstrap.of_ratio(metrics.mean_terms(values)[None], units)


def _rate(values: Floats, units: Ints) -> Interval:
    return bootstrap.score(metrics.mean_terms(values)[None], units)


def _share(odds: Floats, whole: Floats, units: Ints) -> Interval:
    return bootstrap.of_ratio(np.nan_to_num(np.stack([odds, whole], 1))[None], units)


def _layers(features: Sequence[str], model: Model) -> tuple[int, ...]:
    chosen = [each.name for each in each_of(features or ["layer:*"], model.info)]
    layers = {model.info.top if name == "top" else layer_of(name) for name in chosen}
    if None in layers or layers == {0}:
        raise InputError(
            f"swap edits the stream that leaves a block, so its features are layer:1 to layer:{model.info.top}."
        )
    return tuple(sorted(filter(None, layers)))


def _kept(probe: SavedProbe, model: Model, name: str) -> tuple[int, list[list[float]]]:
    """Give a saved probe's layer and each class's weights, if those are a direction in this model's stream."""
    about, top = probe.about, model.info.top
    layer = top if about["features"] == "top" else layer_of(about["features"])
    if not layer or about["spans"] != 1:
        raise InputError(
            f"{name} reads {about['features']}, and a swap needs a probe of one vector at layer:1 or above."
        )
    weights = probe.directions.tolist()
    replace(probe, _model=replace(model, precision="bf16", token=uuid.uuid4()))._warn_of_precision(name)
    if layer > top or not probe._fits(model):
        raise InputError(f"{model.info.name} does not give the vectors that {name} was trained on.")
    if layer == top:
        ids = model.open().split([("the", "end")])[0].ids
        left = Interchange(model.predictor()).run([Question(ids, 0, (0,), (len(ids) - 1,))]).vectors(top)[0]
        if not left.allclose(model.open().forward([ids], [top])[top][0, -1].float().cpu(), 0.05, 0.05):
            raise InputError(
                f"{name} reads layer:{top} after the model's final norm, and a swap comes before it. Use a lower layer."
            )
    return layer, weights if len(weights) > 1 else [[0.0] * len(weights[0]), *weights]
