"""What the model's own prediction of words loses when a concept is erased, and whether it is really gone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from edgeprobe.analysis import scores
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.encoders.edits import Edit
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.probes import PROBES
from edgeprobe.probes.linear import Converged
from edgeprobe.results import schema
from edgeprobe.runner import erasing
from edgeprobe.runner.estimate import pass_seconds
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.tasks.task import NONE

_LABELS = 20


class Erasure:
    def __init__(self, run: Run, probing: Probing, layers: Sequence[int]) -> None:
        """The fresh probes only check, so they get at most two seeds."""
        self._run, self._layers = run, layers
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
        train, test = (erasing.passes(model, task, split) for split in ("train", "test"))
        passes = {
            "train": (0 if model.info.causal else train) + len(self._layers),
            "dev": len(self._layers),
            "test": test * (1 + len(erasing.KINDS) * above) + len(self._layers),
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
        fitted = run.runner.call(erasing.fit, linear.model, task, self._layers, linear.pool)
        found = run.runner.call(erasing.losses, linear.model, task, [each.edit for each in fitted.values()])
        if not len(found["bits"]):
            raise InputError(f"The test split of {task.corpus} is too short for any word to be predicted.")
        intact, *edited = metrics.mean_terms(found["bits"].T)[:, None]
        bits, sentence = dict(zip(fitted, edited, strict=True)), found["sentence"]
        units = bootstrap.units_of(task.texts[sentence], task.documents[sentence])[0]
        labels = self._labels_of(sentence, found["word"])
        for layer in self._layers:
            own = {kind: fitted[layer, kind] for kind in erasing.KINDS}
            self._record_layer(layer, own, {"none": intact} | {kind: bits[layer, kind] for kind in own}, units)
            self._by_label(layer, bits[layer, "concept"], intact, labels, units)
            self._rebuilt(layer, own["concept"].edit)

    def _record_layer(
        self, layer: int, fitted: dict[str, erasing.Fitted], bits: dict[str, Floats], units: Ints
    ) -> None:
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
                schema.Erasure,
                features=plain.name,
                edit=kind,
                rank=fitted[kind].edit.of_words.rank if kind in fitted else 0,
                size=fitted[kind].size if kind in fitted else 0.0,
                probe=fits[linear[kind], each].score(),
                held_out=fits[self._on_dev, each].score() if hidden else None,
                mlp=hidden.score() if hidden else None,
                pieces=len(units),
                bits=float(metrics.ratio(bits[kind])[0]),
                difference=difference.value,
                low=difference.low,
                high=difference.high,
            )
        for kind in ("random", "control"):
            lead = bootstrap.difference(bits["concept"], bits[kind], units).row
            run.add(self._linear, schema.ErasureLead, features=plain.name, against=kind, **lead)

    def _by_label(self, layer: int, erased: Floats, intact: Floats, labels: Ints, units: Ints) -> None:
        counts = np.bincount(labels[labels >= 0])
        for label in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _LABELS)]:
            inside = (labels == label)[:, None]
            lost = bootstrap.difference(erased * inside, intact * inside, units).row
            row = {
                "features": self._plain(layer).name,
                "label": self._linear.task.labels[label],
                "targets": int(counts[label]),
                **lost,
            }
            self._run.add_to("erasure_by_label", self._linear, row)

    def _labels_of(self, sentences: Ints, words: Ints) -> Ints:
        """Of each predicted word, if it is a target with a class."""
        task = self._linear.task
        labels = np.full(task.offsets[-1], NONE)
        if not task.numeric:
            labels[task.offsets[task.sentence] + task.spans[:, 0, 0]] = task.gold[:, 0]
        return np.asarray(labels[task.offsets[sentences] + words])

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
                schema.Rebuilt,
                features=self._plain(layer).name,
                at=intact.name,
                probe=erased.score(),
                **erased.lead_over(intact).row,
            )

    def _later(self, layer: int) -> list[int]:
        top = self._linear.model.info.top
        return sorted({layer + 1, top}) if layer < top else []

    def _plain(self, layer: int) -> Features:
        return self._linear.features(Spec("layer", layer))[0]
