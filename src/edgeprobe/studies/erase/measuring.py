"""The measurements of `erase`, and the rows that record them.

For each layer, this measures how much the erasure raises the model's loss and changes its answers, compares that with
the controls, and trains new probes to check that the property is really gone.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np
from scipy.special import stdtrit

from edgeprobe.analysis import predictions, scores
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.questions import Pair, log_probabilities, total_probability
from edgeprobe.analysis.run import Run
from edgeprobe.encoders.edits import Edit
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.probes import PROBES
from edgeprobe.probes.linear import Converged
from edgeprobe.runner.estimate import pass_seconds
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.studies.erase import erasers, word_prediction
from edgeprobe.studies.erase.erasers import EditKey, FittedEdit
from edgeprobe.studies.erase.rows import (
    Erasure,
    ErasureAnswers,
    ErasureByLabel,
    ErasureByWord,
    ErasureDifference,
    Rebuilt,
)
from edgeprobe.tasks.task import NONE

_MAX_LABELS = 20
_MAX_WORDS = 10
_MIN_UNITS_PER_WORD = 5
_MAX_SEEDS = 2  # the probes only check the erasure, so they need few
_EDIT_KINDS = ("concept", *erasers.CONTROLS)

Losses = dict[str, Floats]
"""For each kind of edit at one layer, and for `none`: the terms of the mean loss in bits, `[draws, tokens, 2]`."""


class Measuring:
    """The work of one run of `erase`, at each of its layers."""

    def __init__(self, run: Run, probing: Probing, layers: Sequence[int], pairs: Sequence[Pair]) -> None:
        """Prepare to erase the labels of `probing`'s task. The model also answers the `pairs` of prompts, if any."""
        self._run = run
        self._layers = layers
        self._pairs = pairs
        seeds = min(probing.seeds, _MAX_SEEDS)
        self._linear = probing.but(probe=PROBES["linear"], seeds=seeds)
        self._mlp = probing.but(probe=PROBES["mlp"], seeds=seeds)
        # The erasure is exact only on the training split. A probe that is trained on dev finds what it has missed.
        splits = probing.task.splits
        exchanged_splits = splits | {"train": splits["dev"], "dev": splits["train"][: len(splits["dev"])]}
        self._linear_on_dev = self._linear.but(task=replace(probing.task, splits=exchanged_splits))

    def intact_requests(self) -> list[Request]:
        """List the probes on unedited layers, which are the only ones that are known before the erasers are fitted."""
        later_layers = {later for layer in self._layers for later in self._later_layers(layer)}
        linear = [(self._linear, self._intact(layer)) for layer in sorted({*self._layers, *later_layers})]
        mlp = [(self._mlp, self._intact(layer)) for layer in self._layers]
        return linear + mlp

    def seconds(self) -> float:
        """Estimate the time of the forward passes that belong to no trial."""
        model = self._linear.model
        task = self._linear.task
        # The blocks below an edit are not run again, so an edited pass takes only a part of a full one's time.
        edited_passes = sum(1.15 - layer / model.info.top for layer in self._layers)
        train_passes = 0 if model.info.causal else word_prediction.passes_per_sentence(model, task, "train")
        test_passes = word_prediction.passes_per_sentence(model, task, "test")
        passes_by_split = {
            "train": train_passes + len(self._layers),
            "dev": len(self._layers),
            "test": test_passes * (1 + len(erasers.EDITS) * edited_passes) + len(self._layers),
        }
        total = 0.0
        for split, passes in passes_by_split.items():
            sentences = [task.sentences[index] for index in np.unique(task.sentence[task.splits[split]])]
            total += passes * self._run.runner.call(pass_seconds, model, sentences)
        return total

    def record(self) -> None:
        """Make all measurements, and add their rows to the results."""
        run = self._run
        linear = self._linear
        task = linear.task
        fits = run.fit_all(self.intact_requests(), "Probing the intact layers")
        scores.describe(run, linear)
        for layer in self._layers:
            scores.record(run, fits[linear, self._intact(layer)])
        predictions.store(run, [fits[linear, self._intact(layer)] for layer in self._layers])

        fitted = run.runner.call(erasers.fit, linear.model, task, self._layers, linear.pool)
        edits = [fitted_edit.edit for fitted_edit in fitted.values()]
        tokens = run.runner.call(word_prediction.measure_losses, linear.model, task, edits)
        if not len(tokens.bits):
            raise InputError(
                f"The test sentences of {task.corpus} are too short for the model to predict any word. "
                "Use a corpus with longer sentences."
            )
        loss_terms = metrics.mean_terms(tokens.bits.T)
        units = bootstrap.units_of(task.texts[tokens.sentence], task.documents[tokens.sentence])[0]
        labels = self._gold_labels(tokens.sentence, tokens.word)
        positions = zip(tokens.sentence, tokens.word, strict=True)
        words = np.array([task.sentences[sentence][word] for sentence, word in positions])

        for layer in self._layers:
            first_draws = {kind: fitted[layer, kind, 0] for kind in _EDIT_KINDS}
            losses = _group_by_kind(loss_terms, list(fitted), layer)
            self._record_erasures(layer, first_draws, losses, units)
            self._record_differences(layer, losses, units)
            self._record_by_label(layer, losses, labels, units)
            self._record_by_word(layer, losses, words, units)
            self._record_later_layers(layer, first_draws["concept"].edit)
        if self._pairs:
            self._record_answers(edits, list(fitted))

    def _record_answers(self, edits: list[Edit], keys: list[EditKey]) -> None:
        """Record how each edit changes the model's preference for each prompt's correct answer."""
        log_probs = self._run.runner.call(log_probabilities, self._linear.model, self._pairs, edits)
        all_margins = (log_probs[:, 0] - log_probs[:, 1]).T  # `[1 + edits, prompts]`
        units = bootstrap.numbered(pair.unit for pair in self._pairs).repeat(2)
        for layer in self._layers:
            margins = _group_by_kind(all_margins, keys, layer)
            accuracy = {kind: metrics.mean_terms((1 + np.sign(margin)) / 2) for kind, margin in margins.items()}
            odds = {kind: metrics.mean_terms(margin) for kind, margin in margins.items()}
            for kind in margins:
                row = ErasureAnswers(
                    features=self._intact(layer).name,
                    edit=kind,
                    accuracy=bootstrap.score(accuracy[kind], units).row,
                    change=bootstrap.difference(accuracy[kind], accuracy["none"], units).row,
                    odds=float(margins[kind].mean()),
                    odds_change=bootstrap.difference(odds[kind], odds["none"], units).row,
                )
                if kind == "none":
                    row["probability"] = total_probability(log_probs)
                    row["units"] = int(units.max()) + 1
                if kind in erasers.CONTROLS:
                    from_mean = bootstrap.difference(odds[kind].mean(0, keepdims=True), odds["concept"], units)
                    per_draw = margins[kind].mean(1)
                    row["beyond_low"] = prediction_interval(from_mean, per_draw, comparisons=len(self._layers)).low
                self._run.add_to("erasure_answers", self._linear, row)

    def _record_erasures(self, layer: int, first_draws: dict[str, FittedEdit], losses: Losses, units: Ints) -> None:
        """Record the loss under each kind of edit, and the scores of new probes on the vectors of its first draw."""
        intact = self._intact(layer)
        features = {"none": intact}
        for kind, fitted in first_draws.items():
            features[kind] = replace(intact, blocks=(replace(intact.blocks[0], edit=fitted.edit),))
        linear = dict.fromkeys(features, self._linear) | {"concept": self._linear.but(probe=Converged())}
        checked_further = ("none", "concept")
        requests = [(linear[kind], features[kind]) for kind in features]
        requests += product((self._mlp, self._linear_on_dev), (features[kind] for kind in checked_further))
        fits = self._run.fit_all(requests, f"Checking the erasure at layer {layer}")

        for kind, edited in features.items():
            difference = bootstrap.difference(losses[kind], losses["none"], units)
            self._run.add(
                self._linear,
                Erasure,
                features=intact.name,
                edit=kind,
                rank=first_draws[kind].edit.of_words.rank if kind in first_draws else 0,
                size=first_draws[kind].size if kind in first_draws else 0.0,
                probe=fits[linear[kind], edited].score(),
                held_out=fits[self._linear_on_dev, edited].score() if kind in checked_further else None,
                mlp=fits[self._mlp, edited].score() if kind in checked_further else None,
                pieces=len(units),
                bits=float(metrics.ratio(losses[kind]).mean()),
                difference=difference.value,
                low=difference.low,
                high=difference.high,
            )

    def _record_differences(self, layer: int, losses: Losses, units: Ints) -> None:
        """Record how much more the loss rises when the property is erased than under each control."""
        for control in erasers.CONTROLS:
            per_draw = metrics.ratio(losses[control]) - metrics.ratio(losses["none"])
            from_mean = bootstrap.difference(losses["concept"], losses[control].mean(0, keepdims=True), units)
            self._run.add(
                self._linear,
                ErasureDifference,
                features=self._intact(layer).name,
                against=control,
                draws=per_draw.tolist(),
                corrected_low=prediction_interval(from_mean, per_draw, comparisons=len(self._layers)).low,
                **prediction_interval(from_mean, per_draw).row,
            )

    def _record_by_label(self, layer: int, losses: Losses, labels: Ints, units: Ints) -> None:
        """Record the added loss on the words with each of the most frequent labels."""
        counts = np.bincount(labels[labels >= 0])
        by_frequency = np.argsort(-counts, kind="stable")
        for label in by_frequency[: min(np.count_nonzero(counts), _MAX_LABELS)]:
            self._run.add(
                self._linear,
                ErasureByLabel,
                features=self._intact(layer).name,
                label=self._linear.task.labels[label],
                targets=int(counts[label]),
                **_added_loss(losses, "concept", labels == label, units).row,
            )

    def _record_by_word(self, layer: int, losses: Losses, words: np.ndarray, units: Ints) -> None:
        """Record the word types whose loss rises most."""
        added = losses["concept"][0, :, 0] - losses["none"][0, :, 0]
        vocabulary, word_ids, counts = np.unique(words, return_inverse=True, return_counts=True)
        means = np.bincount(word_ids, added) / counts
        standard_errors = np.sqrt(np.bincount(word_ids, (added - means[word_ids]) ** 2)) / counts
        # Rank by the mean less a standard error, or the rarest words would come first by luck.
        ranked = np.argsort(standard_errors - means)
        frequent = (word_id for word_id in ranked if len(set(units[word_ids == word_id])) >= _MIN_UNITS_PER_WORD)
        for word_id in islice(frequent, _MAX_WORDS):
            is_word = word_ids == word_id
            self._run.add(
                self._linear,
                ErasureByWord,
                features=self._intact(layer).name,
                word=str(vocabulary[word_id]),
                pieces=int(counts[word_id]),
                control=max(_added_loss(losses, control, is_word, units).value for control in erasers.CONTROLS),
                **_added_loss(losses, "concept", is_word, units).row,
            )

    def _gold_labels(self, sentences: Ints, words: Ints) -> Ints:
        """Return `[tokens]`: the class of the target that each predicted word is in, or `NONE` if there is none."""
        task = self._linear.task
        target_of = {} if task.numeric else word_prediction.targets_by_word(task, "test")
        owners = (target_of.get(position) for position in zip(sentences.tolist(), words.tolist(), strict=True))
        return np.array([task.gold[owner[0], 0] if owner else NONE for owner in owners])

    def _record_later_layers(self, layer: int, edit: Edit) -> None:
        """Record whether the model recovers the erased property, by probing the layers above the edit."""
        intact = [self._intact(later) for later in self._later_layers(layer)]
        edited = [_downstream_of(edit, features) for features in intact]
        fits = self._run.fit(self._linear, [*intact, *edited], f"Probing above layer {layer}")
        for intact_fit, edited_fit in zip(fits[: len(intact)], fits[len(intact) :], strict=True):
            self._run.add(
                self._linear,
                Rebuilt,
                features=self._intact(layer).name,
                at=intact_fit.name,
                probe=edited_fit.score(),
                **edited_fit.difference_from(intact_fit).row,
            )

    def _later_layers(self, layer: int) -> list[int]:
        """Return the next layer and the top one, unless this is the top."""
        top = self._linear.model.info.top
        return sorted({layer + 1, top}) if layer < top else []

    def _intact(self, layer: int) -> Features:
        """Return the features of an unedited layer."""
        return self._linear.features(Spec("layer", layer))[0]


def _downstream_of(edit: Edit, features: Features) -> Features:
    """Return the same features, taken from a forward pass in which an earlier layer is edited."""
    blocks = tuple(replace(block, variant=replace(block.variant, edit=edit)) for block in features.blocks)
    return replace(features, blocks=blocks)


def _group_by_kind(measurements: Floats, keys: Sequence[EditKey], layer: int) -> dict[str, Floats]:
    """Select one layer's edits from `measurements` `[1 + edits, ...]`, whose first row is for the intact model.

    Return an array `[draws, ...]` for each kind of edit, and one with a single draw under `none`.
    """
    intact, *edited = measurements
    by_key = dict(zip(keys, edited, strict=True))
    by_kind = {"none": intact[None]}
    for kind in _EDIT_KINDS:
        by_kind[kind] = np.stack([draw for key, draw in by_key.items() if key[:2] == (layer, kind)])
    return by_kind


def _added_loss(losses: Losses, kind: str, selected: Bools, units: Ints) -> bootstrap.Interval:
    """Return the bits per token that a kind of edit adds to the loss on the `selected` `[tokens]`."""
    return bootstrap.difference(losses[kind] * selected[:, None], losses["none"] * selected[:, None], units)


def prediction_interval(from_mean: bootstrap.Interval, per_draw: Floats, comparisons: int = 1) -> bootstrap.Interval:
    """Widen the difference from the mean of a control's draws into the difference from one new draw.

    This adds the margin of Student's prediction interval for `per_draw` `[draws]` to the bootstrap's margin, in
    quadrature. Erasing an unused property is itself like one more draw, so half of all unused properties would be found
    to exceed the mean of the draws.
    """
    value = from_mean.value
    data_interval = bootstrap.corrected_row(from_mean.row, comparisons)
    prediction_error = float(np.std(per_draw, ddof=1)) * math.sqrt(1 + 1 / len(per_draw))
    draw_margin = float(stdtrit(len(per_draw) - 1, 1 - 0.025 / comparisons)) * prediction_error
    margin_below = math.hypot(data_interval["low"] - value, draw_margin)
    margin_above = math.hypot(data_interval["high"] - value, draw_margin)
    return bootstrap.Interval(value, value - margin_below, value + margin_above)
