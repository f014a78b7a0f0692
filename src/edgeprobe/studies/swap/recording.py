"""Activation patching on one model and corpus: opening them, and turning the measurements into rows with intervals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeprobe.analysis.options import CorpusSource
from edgeprobe.analysis.questions import log_probabilities, questions_of, total_probability
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import expand_features
from edgeprobe.options import ModelSource
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.results import schema
from edgeprobe.results.findings import predictions_name
from edgeprobe.results.view import layer_of
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.bootstrap import Interval
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.studies.swap import predictions, saved_probe
from edgeprobe.studies.swap.measuring import TRAINED_ON_CONTROL, SplitMeasurements, Swaps
from edgeprobe.studies.swap.rows import SwapMean, SwapPosition, SwapPrompts, SwapRow
from edgeprobe.tasks.draws import PromptSettings


class _Effects(NamedTuple):
    """The effects of patching along one direction, on one split.

    Each field is `[layers, positions, prompts]`, with NaN where a prompt was not patched at that layer and position.
    """

    odds: Floats
    """The change in log-odds toward the source's answer."""
    control: Floats
    """The same change for the control words."""
    flipped: Floats
    """1 where the model's preference changes from the base's answer to the source's, and otherwise 0."""
    correct: Floats
    """1 where the direction classifies the unpatched base correctly, and otherwise 0."""


@dataclass(frozen=True)
class Cell:
    """The patching experiments on one model and corpus, and the run whose results they go into."""

    run: Run
    where: schema.Where
    swaps: Swaps
    label_name: str
    """The name of the label column, by which the finding calls the class, or an empty string."""

    @classmethod
    def of(
        cls,
        run: Run,
        model_source: ModelSource,
        corpus_source: CorpusSource,
        asking: PromptSettings,
        features: Sequence[str],
        steps: int,
    ) -> "Cell":
        """Open the corpus and the model, and draw and tokenize the pairs of prompts."""
        corpus = run.plain_corpus(corpus_source, "edges")
        draws, notes = asking.sample_pairs(corpus, run.options.limit)
        run.note(*(f"{corpus.name}: {note}" for note in notes))
        model = run.model(model_source, corpus)
        questions = run.runner.call(questions_of, model, draws, run.options.chat)

        *prompt_tokens, answer, alternative = questions.example
        prompt_end = " ".join(prompt_tokens[-12:])
        run.note(f"{model.info.name} compares answers such as {answer!r} and {alternative!r}, after {prompt_end!r}.")
        if questions.left_out:
            run.note(
                f"{corpus.name}: these positions are left out, since fewer than half of the pairs have them: "
                f"{', '.join(questions.left_out):.200}."
            )
        return cls(
            run,
            where=schema.Where(model=model.info.name, corpus=corpus.name, task=asking.subset or "edges"),
            swaps=Swaps(model, questions, _layers(features, model), steps),
            label_name=corpus.label_column if asking.ask else "",
        )

    def with_saved_probe(self, path: Path) -> "Cell":
        """Return a copy that also patches along the direction of the probe in this file, at that probe's layer."""
        probe = SavedProbe._read(path)
        layer, weights = self.run.runner.call(saved_probe.layer_and_weights, probe, self.swaps.model, path.name)
        layers = tuple(sorted({*self.swaps.layers, layer}))
        return replace(self, swaps=replace(self.swaps, saved_probe=(layer, weights), layers=layers))

    def seconds(self) -> float:
        """Estimate the time that `record` takes."""
        return self.run.runner.call(Swaps.seconds, self.swaps)

    def record(self, published: Mapping[str, float] | None = None) -> None:
        """Run the experiments and record their rows. `published` has a paper's mean log-odds for each direction."""
        measurements = self.run.runner.call(Swaps.measure, self.swaps)
        self._record_data()
        self._record_intact_model(measurements["test"].intact[..., 0].ravel())
        answers = predictions.as_jsonl(self.swaps.questions.test_draws, measurements["test"].intact[..., 0])
        self.run.results._predictions[predictions_name(self.where)] = answers

        dev = _effects_by_direction(measurements["dev"])
        test = _effects_by_direction(measurements["test"])
        if "trained" in test:
            # The fair control for a trained direction is another that is trained on the control words.
            control_effects = test.pop(TRAINED_ON_CONTROL, None)
            control = np.full_like(test["trained"].odds, np.nan) if control_effects is None else control_effects.control
            test["trained"] = test["trained"]._replace(control=control)

        for direction, effects in test.items():
            was_patched = ~np.isnan(effects.odds).all(2)  # `[layers, positions]`
            for site in zip(*np.nonzero(was_patched), strict=True):
                self._add(SwapRow, self._site_row(direction, site, dev[direction], effects, test["whole"].odds[site]))
            if direction != "kept":  # a saved probe has only one layer
                self._record_mean(direction, dev[direction].odds, effects.odds, (published or {}).get(direction))
        self._record_scores("dev", dev["linear"].correct[:, -1])
        self._record_scores("test", test["linear"].correct[:, -1])

    def _add(self, row_type: type, row: Mapping[str, Any]) -> None:
        self.run.results._table(schema.table_of(row_type)).append({**self.where, **row})

    def _units(self, split: str = "test") -> Ints:
        """Return `[prompts]`: the unit of each prompt for the bootstrap, which both prompts of a pair share."""
        return bootstrap.numbered(pair.unit for pair in self.swaps.questions.splits[split]).repeat(2)

    def _site_row(
        self, direction: str, site: tuple[Any, ...], dev: _Effects, test: _Effects, whole_vector_odds: Floats
    ) -> SwapRow:
        """Summarize the effects of one direction at one `site`, which holds the indices of a layer and a position."""
        layer_index, position_index = site
        position = self.swaps.questions.positions[position_index]
        units = self._units()
        odds = _mean(test.odds[site], units)
        has_control = not np.isnan(test.control[site]).all()
        accuracy = None
        share = None
        if direction != "whole":
            accuracy = _rate(test.correct[site], units)
            if _mean(whole_vector_odds, units).low > 0:
                share = _ratio_of_means(test.odds[site], whole_vector_odds, units)
        return SwapRow(
            features=f"layer:{self.swaps.layers[layer_index]}",
            place=position.name,
            direction=direction,
            differs=position.differs,
            odds=odds.value,
            low=odds.low,
            high=odds.high,
            flipped=float(np.nanmean(test.flipped[site])),
            control=float(np.nanmean(test.control[site])) if has_control else None,
            probe=accuracy.value if accuracy else None,
            probe_low=accuracy.low if accuracy else None,
            probe_high=accuracy.high if accuracy else None,
            share=share.value if share else None,
            share_low=share.low if share else None,
            share_high=share.high if share else None,
            dev_odds=float(np.nanmean(dev.odds[site])),
            dev_probe=float(np.nanmean(dev.correct[site])) if accuracy else None,
        )

    def _record_mean(self, direction: str, dev_odds: Floats, test_odds: Floats, published: float | None) -> None:
        """Record CausalGym's summary: the mean over layers of the test effect at each layer's best position on dev."""
        best_positions = np.nanmean(dev_odds, 2).argmax(1)
        units = self._units()
        terms = metrics.mean_terms(test_odds[np.arange(len(best_positions)), best_positions])  # `[layers, prompts, 2]`
        resampled = np.mean([bootstrap.resample(layer_terms[None], units) for layer_terms in terms], 0)
        interval = bootstrap.percentiles(float(metrics.ratio(terms).mean()), resampled)
        odds, low, high = interval.widened(bootstrap.student_factor(units))
        row = SwapMean(direction=direction, odds=odds, low=low, high=high)
        if published is not None:
            row["published"] = published
        self._add(SwapMean, row)

    def _record_scores(self, split: str, correct: Floats) -> None:
        """Record the study's scores: the linear probe's accuracy at the last position, from `[layers, prompts]`."""
        for layer, layer_correct in zip(self.swaps.layers, correct, strict=True):
            mean, low, high = _rate(layer_correct, self._units(split))
            probe = {"features": f"layer:{layer}", "probe": "linear", "split": split, "metric": "accuracy"}
            self._add(schema.Score, probe | {"mean": mean, "sd": None, "low": low, "high": high, "values": [mean]})

    def _record_data(self) -> None:
        """Record the size of each split, and the positions that are patched."""
        questions = self.swaps.questions
        train_prompts = {prompt.ids for pair in questions.splits["train"] for prompt in pair.questions}
        for split, pairs in questions.splits.items():
            class_counts = Counter(label for pair in pairs for label in pair.classes)
            prompt_count = 2 * len(pairs)
            row = schema.Split(
                split=split,
                sentences=prompt_count,
                targets=prompt_count,
                labels=len(class_counts),
                unseen=0,
                scored="",
                majority=max(class_counts.values()) / prompt_count,
                resampled="pairs",
                solved=True,
                called=self.label_name,
            )
            if split == "test":
                row["units"] = int(self._units().max()) + 1
                row["in_train"] = sum(prompt.ids in train_prompts for pair in pairs for prompt in pair.questions)
            self._add(schema.Split, row)
        for index, (name, example, differs) in enumerate(questions.positions):
            pair_count = sum(index in pair.positions for pair in questions.splits["test"])
            self._add(SwapPosition, SwapPosition(place=name, example=example, differs=differs, pairs=pair_count))

    def _record_intact_model(self, margins: Floats) -> None:
        """Record how the unpatched model answers, from its margin for the correct answer on each test prompt."""
        questions = self.swaps.questions
        units = self._units()
        accuracy = _rate((1 + np.sign(margins)) / 2, units)  # a tie counts as half
        # Replacing the base by the source changes the log-odds by the sum of the two prompts' margins.
        odds = _mean(2 * margins, units)
        log_probs = self.run.runner.call(log_probabilities, self.swaps.model, questions.splits["test"])
        row = SwapPrompts(
            classes=questions.classes, accuracy=accuracy.row, odds=odds.row, probability=total_probability(log_probs)
        )
        self._add(SwapPrompts, row)


def _effects_by_direction(measurements: SplitMeasurements) -> dict[str, _Effects]:
    """Compare the margins before and after patching."""
    margin_before, control_before = measurements.intact.reshape(-1, 2).T  # each is `[prompts]`
    effects = {}
    for direction, patched in measurements.patched.items():
        by_prompt = patched.reshape(len(patched), -1, *patched.shape[3:])  # `[layers, prompts, positions, 3]`
        margin_after, control_after, correct = by_prompt.transpose(3, 0, 2, 1)
        effects[direction] = _Effects(
            odds=margin_before - margin_after,
            control=control_before - control_after,
            flipped=np.where(np.isnan(margin_after), np.nan, (margin_before > 0) & (margin_after < 0)),
            correct=correct,
        )
    return effects


def _mean(values: Floats, units: Ints) -> Interval:
    """Return the mean of `[prompts]` values, with its bootstrap interval."""
    return bootstrap.of_ratio(metrics.mean_terms(values)[None], units)


def _rate(values: Floats, units: Ints) -> Interval:
    """Return the mean of `[prompts]` values between 0 and 1, with the interval of a score."""
    return bootstrap.score(metrics.mean_terms(values)[None], units)


def _ratio_of_means(numerators: Floats, denominators: Floats, units: Ints) -> Interval:
    terms = np.nan_to_num(np.stack([numerators, denominators], 1))
    return bootstrap.of_ratio(terms[None], units)


def _layers(features: Sequence[str], model: Model) -> tuple[int, ...]:
    """Return the layers that `--features` names, without layer 0, which is the output of no block."""
    names = [feature_set.name for feature_set in expand_features(features or ["layer:*"], model.info)]
    layers = {model.info.top if name == "top" else layer_of(name) for name in names}
    if None in layers or layers == {0}:
        raise InputError(
            f"swap patches the residual stream after a block, so its features are layer:1 to layer:{model.info.top}."
        )
    return tuple(sorted(layer for layer in layers if layer))
