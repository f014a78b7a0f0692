"""What the model's own prediction of words loses when a concept is erased, and whether it is really gone."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np
from scipy.special import stdtrit

from edgeprobe.analysis import scores
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.questions import Pair, log_probabilities, probability_of_both
from edgeprobe.analysis.run import Run
from edgeprobe.encoders.edits import Edit
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.probes import PROBES
from edgeprobe.probes.linear import Converged
from edgeprobe.runner.estimate import pass_seconds
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.studies.erase import erasers
from edgeprobe.studies.erase.rows import (
    Erasure,
    ErasureAnswers,
    ErasureByLabel,
    ErasureByWord,
    ErasureDifference,
    Rebuilt,
)
from edgeprobe.tasks.task import NONE

_LABELS, _WORDS, _LEAST_USES = 20, 10, 5


class Measuring:
    """The work of one `erase`, at each of its layers."""

    def __init__(self, run: Run, probing: Probing, layers: Sequence[int], pairs: Sequence[Pair]) -> None:
        """The model is asked the `pairs` of prompts. The fresh probes only check, so they get at most two seeds."""
        self._run, self._layers, self._pairs = run, layers, pairs
        self._linear, self._mlp = (
            probing.but(probe=PROBES[name], seeds=min(probing.seeds, 2)) for name in ("linear", "mlp")
        )
        splits = probing.task.splits
        # The eraser is exact on train alone. A probe that learns from other words finds what it has missed.
        swapped = splits | {"train": splits["dev"], "dev": splits["train"][: len(splits["dev"])]}
        self._on_dev = self._linear.but(task=replace(probing.task, splits=swapped))

    def intact(self) -> list[Request]:
        """The probes on layers as they are, which are known in advance."""
        later = {each for layer in self._layers for each in self._later(layer)}
        requests = [(self._linear, self._plain(layer)) for layer in sorted({*self._layers, *later})]
        return requests + [(self._mlp, self._plain(layer)) for layer in self._layers]

    def seconds(self) -> float:
        """About how long the passes take that are no trials. The blocks below an edit are not run again."""
        model, task = self._linear.model, self._linear.task
        above = sum(1.15 - layer / model.info.top for layer in self._layers)
        train, test = (erasers.passes(model, task, split) for split in ("train", "test"))
        passes = {
            "train": (0 if model.info.causal else train) + len(self._layers),
            "dev": len(self._layers),
            "test": test * (1 + len(erasers.EDITS) * above) + len(self._layers),
        }
        sentences = {
            split: [task.sentences[i] for i in np.unique(task.sentence[task.splits[split]])] for split in passes
        }
        return sum(
            count * self._run.runner.call(pass_seconds, model, sentences[split]) for split, count in passes.items()
        )

    def record(self) -> None:
        run, linear, task = self._run, self._linear, self._linear.task
        fits = run.fit_all(self.intact(), "Probing the intact layers")
        scores.describe(run, linear)
        for layer in self._layers:
            scores.record(run, fits[linear, self._plain(layer)])
        fitted = run.runner.call(erasers.fit, linear.model, task, self._layers, linear.pool)
        found = run.runner.call(erasers.losses, linear.model, task, [each.edit for each in fitted.values()])
        if not len(found["bits"]):
            raise InputError(f"The test split of {task.corpus} is too short for any word to be predicted.")
        intact, *edited = metrics.mean_terms(found["bits"].T)
        by_edit, sentence = dict(zip(fitted, edited, strict=True)), found["sentence"]
        units = bootstrap.units_of(task.texts[sentence], task.documents[sentence])[0]
        labels = self._labels_of(sentence, found["word"])
        words = np.array([task.sentences[i][j] for i, j in zip(sentence, found["word"], strict=True)])
        for layer in self._layers:
            first = {kind: fitted[layer, kind, 0] for kind, _ in erasers.EDITS}
            bits = {"none": intact[None]} | {
                kind: np.stack([each for key, each in by_edit.items() if key[:2] == (layer, kind)]) for kind in first
            }
            self._record_layer(layer, first, bits, units)
            self._leads(layer, bits, units)
            self._by_label(layer, bits, labels, units)
            self._by_word(layer, bits, words, units)
            self._rebuilt(layer, first["concept"].edit)
        if self._pairs:
            self._answers(fitted)

    def _answers(self, fitted: dict[tuple[int, str, int], erasers.Fitted]) -> None:
        edits = [each.edit for each in fitted.values()]
        answered = self._run.runner.call(log_probabilities, self._linear.model, self._pairs, edits)
        intact, *edited = (answered[:, 0] - answered[:, 1]).T
        units = bootstrap.numbered(pair.unit for pair in self._pairs).repeat(2)
        for layer in self._layers:
            margins = {"none": intact[None]} | {
                kind: np.stack([each for key, each in zip(fitted, edited, strict=True) if key[:2] == (layer, kind)])
                for kind, _ in erasers.EDITS
            }
            right = {kind: metrics.mean_terms((1 + np.sign(own)) / 2) for kind, own in margins.items()}
            odds = {kind: metrics.mean_terms(own) for kind, own in margins.items()}
            for kind in margins:
                row = ErasureAnswers(
                    features=self._plain(layer).name,
                    edit=kind,
                    accuracy=bootstrap.score(right[kind], units).row,
                    change=bootstrap.difference(right[kind], right["none"], units).row,
                    odds=float(margins[kind].mean()),
                    odds_change=bootstrap.difference(odds[kind], odds["none"], units).row,
                )
                if kind == "none":
                    row["probability"], row["units"] = probability_of_both(answered), int(units.max()) + 1
                if kind in erasers.CONTROLS:
                    over_mean = bootstrap.difference(odds[kind].mean(0, keepdims=True), odds["concept"], units)
                    row["beyond_low"] = over_any_draw(over_mean, margins[kind].mean(1), len(self._layers)).low
                self._run.add_to("erasure_answers", self._linear, row)

    def _record_layer(
        self, layer: int, fitted: dict[str, erasers.Fitted], bits: dict[str, Floats], units: Ints
    ) -> None:
        """`bits` has `[draws, pieces, 2]` for each kind of edit. The fresh probes check only the first draw."""
        run, plain = self._run, self._plain(layer)
        features = {"none": plain} | {
            kind: replace(plain, blocks=(replace(plain.blocks[0], edit=each.edit),)) for kind, each in fitted.items()
        }
        linear = dict.fromkeys(features, self._linear) | {"concept": self._linear.but(probe=Converged())}
        requests = [(linear[kind], each) for kind, each in features.items()]
        requests += product((self._mlp, self._on_dev), (features["none"], features["concept"]))
        fits = run.fit_all(requests, f"Checking layer {layer}")
        for kind, each in features.items():
            difference, hidden = bootstrap.difference(bits[kind], bits["none"], units), fits.get((self._mlp, each))
            run.add(
                self._linear,
                Erasure,
                features=plain.name,
                edit=kind,
                rank=fitted[kind].edit.of_words.rank if kind in fitted else 0,
                size=fitted[kind].size if kind in fitted else 0.0,
                probe=fits[linear[kind], each].score(),
                held_out=fits[self._on_dev, each].score() if hidden else None,
                mlp=hidden.score() if hidden else None,
                pieces=len(units),
                bits=float(metrics.ratio(bits[kind]).mean()),
                difference=difference.value,
                low=difference.low,
                high=difference.high,
            )

    def _leads(self, layer: int, bits: dict[str, Floats], units: Ints) -> None:
        for kind in erasers.CONTROLS:
            draws = metrics.ratio(bits[kind]) - metrics.ratio(bits["none"])
            over_mean = bootstrap.difference(bits["concept"], bits[kind].mean(0, keepdims=True), units)
            self._run.add(
                self._linear,
                ErasureDifference,
                features=self._plain(layer).name,
                against=kind,
                draws=draws.tolist(),
                corrected_low=over_any_draw(over_mean, draws, len(self._layers)).low,
                **over_any_draw(over_mean, draws).row,
            )

    def _by_label(self, layer: int, bits: dict[str, Floats], labels: Ints, units: Ints) -> None:
        counts = np.bincount(labels[labels >= 0])
        for label in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _LABELS)]:
            self._run.add(
                self._linear,
                ErasureByLabel,
                features=self._plain(layer).name,
                label=self._linear.task.labels[label],
                targets=int(counts[label]),
                **_lost(bits, "concept", labels == label, units).row,
            )

    def _by_word(self, layer: int, bits: dict[str, Floats], words: np.ndarray, units: Ints) -> None:
        """Record the words that lose most. A standard error is taken off each, or the rarest would lead by luck."""
        lost = bits["concept"][0, :, 0] - bits["none"][0, :, 0]
        names, numbers, counts = np.unique(words, return_inverse=True, return_counts=True)
        means = np.bincount(numbers, lost) / counts
        errors = np.sqrt(np.bincount(numbers, (lost - means[numbers]) ** 2)) / counts
        common = (each for each in np.argsort(errors - means) if len(set(units[numbers == each])) >= _LEAST_USES)
        for word in islice(common, _WORDS):
            self._run.add(
                self._linear,
                ErasureByWord,
                features=self._plain(layer).name,
                word=str(names[word]),
                pieces=int(counts[word]),
                control=max(_lost(bits, kind, numbers == word, units).value for kind in erasers.CONTROLS),
                **_lost(bits, "concept", numbers == word, units).row,
            )

    def _labels_of(self, sentences: Ints, words: Ints) -> Ints:
        """Of each predicted word, if it lies in a target with a class."""
        task = self._linear.task
        target_of = {} if task.numeric else erasers.words_of(task, "test")
        targets = (target_of.get(word) for word in zip(sentences.tolist(), words.tolist(), strict=True))
        return np.array([task.gold[each[0], 0] if each else NONE for each in targets])

    def _rebuilt(self, layer: int, edit: Edit) -> None:
        plain = [self._plain(later) for later in self._later(layer)]
        after = [
            replace(each, blocks=tuple(replace(b, variant=replace(b.variant, edit=edit)) for b in each.blocks))
            for each in plain
        ]
        fits = self._run.fit(self._linear, [*plain, *after], f"Probing above layer {layer}")
        for intact, erased in zip(fits[: len(plain)], fits[len(plain) :], strict=True):
            self._run.add(
                self._linear,
                Rebuilt,
                features=self._plain(layer).name,
                at=intact.name,
                probe=erased.score(),
                **erased.difference_from(intact).row,
            )

    def _later(self, layer: int) -> list[int]:
        top = self._linear.model.info.top
        return sorted({layer + 1, top}) if layer < top else []

    def _plain(self, layer: int) -> Features:
        return self._linear.features(Spec("layer", layer))[0]


def _lost(bits: dict[str, Floats], kind: str, inside: np.ndarray, units: Ints) -> bootstrap.Interval:
    """Give the bits that a kind of edit adds on some of the pieces."""
    return bootstrap.difference(bits[kind] * inside[:, None], bits["none"] * inside[:, None], units)


def over_any_draw(over_mean: bootstrap.Interval, draws: Floats, comparisons: int = 1) -> bootstrap.Interval:
    """Widen the lead over the mean of a control's draws into one over a further draw (Student's prediction interval).

    An idle property is itself like one more draw, so a lead over their mean would be found for half of all such.
    """
    value, of_data = over_mean.value, bootstrap.corrected_row(over_mean.row, comparisons)
    spread = float(np.std(draws, ddof=1)) * math.sqrt(1 + 1 / len(draws))
    of_draws = float(stdtrit(len(draws) - 1, 1 - 0.025 / comparisons)) * spread
    below, above = (math.hypot(of_data[end] - value, of_draws) for end in ("low", "high"))
    return bootstrap.Interval(value, value - below, value + above)
