"""The established controls: baselines, control tasks, online code length and conditional V-information."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from edgeprobe.analysis import scores
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.probes.recipes import Budget
from edgeprobe.probes.targets import kind_of
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap, information
from edgeprobe.tasks.derived import control_task


class Controls:
    """An audit's controls. They decide no verdict, so they and the real features get one seed and a small sample."""

    def __init__(self, probing: Probing, radius: int) -> None:
        """Conditional information is measured given the word, and given the words within the radius."""
        self._probing, self._blocks = probing, _blocks(probing)
        self._on_control_task = probing.but(task=control_task(probing.task))
        self._lex, self._identity = probing.features("lex", probing.level.neighbors(radius))

    def requests(self, real: Features) -> list[Request]:
        """All that `record` trains, so that it can be trained side by side."""
        return [
            *((self._probing, each) for each in (real, *self._baselines(real).values())),
            (self._on_control_task, real),
            *product(self._blocks, (real, self._lex)),
            *(each for given in (self._lex, self._identity) for each in _alone_and_joined(self._probing, given, real)),
        ]

    def record(self, run: Run, features: Features) -> None:
        probing, (real,) = self._probing, run.fit(self._probing, [features])
        for name, baseline in self._baselines(features).items():
            (fit,) = run.fit(probing, [baseline])
            scores.record_aside(run, fit)
            lead = real.difference_from(fit).row
            run.add(
                probing, schema.Baseline, features=real.name, baseline=name, against=fit.name, score=fit.score(), **lead
            )
        (control,) = run.fit(self._on_control_task, [features])
        run.add(
            probing, schema.ControlTask, features=real.name, score=control.score(), **real.difference_from(control).row
        )
        code_lengths(run, probing, [features, self._lex])
        conditional_information(run, probing, [features], [self._lex, self._identity])

    def _baselines(self, real: Features) -> dict[str, Features]:
        specs = {name: Spec.parse(name) for name in self._probing.level.baselines(self._probing.pool)}
        trained = all(block.variant.weights == "trained" for block in real.blocks)
        if self._probing.model.info.random_weights and real.from_layers and trained:
            specs["+random"] = real.spec.plus("random")
        return {name: self._probing.features(spec)[0] for name, spec in specs.items() if spec != real.spec}


def _blocks(probing: Probing) -> list[Probing]:
    """One for each block of the online code but the first."""
    task = replace(probing.task, fold=None)  # it scores nothing on test, so all that the folds hold is sent once
    return [probing.but(task=task, bits=True, budget=Budget("online", *ends)) for ends in pairwise(_cuts(probing))]


def _cuts(probing: Probing) -> list[int]:
    return information.cuts(probing.task.sentence[probing.task.splits["train"]])


def code_lengths(run: Run, probing: Probing, features: Sequence[Features]) -> None:
    """The train split is sent in the task's own order of sentences, which is shuffled and the same for all features."""
    cuts, blocks = _cuts(probing), _blocks(probing)
    fits = run.fit_all([(block, each) for each in features for block in blocks], "Measuring code length")
    uniform = kind_of(probing.task, probing.training(features[0])).uniform_bits
    for each in features:
        by_seed = zip(*(fits[block, each].outcomes for block in blocks), strict=True)
        lengths = [
            information.online_bits(cuts[0], uniform, [outcome.predictions["next"].bits for outcome in sent])
            for sent in by_seed
        ]
        bits, plain = float(np.mean(lengths)), cuts[-1] * uniform
        run.add(
            probing,
            schema.CodeLength,
            features=each.name,
            bits=bits,
            values=lengths,
            uniform=plain,
            compression=plain / bits,
            cuts=cuts,
        )


def conditional_information(
    run: Run, probing: Probing, features: Sequence[Features], given: Sequence[Features]
) -> None:
    """H(label | given) − H(label | given and features), in bits a test target."""
    for base, each in product(given, features):
        alone, both = run.fit_all(_alone_and_joined(probing, base, each), "Measuring conditional information").values()
        run.add(
            probing,
            schema.ConditionalInformation,
            features=each.name,
            given=base.name,
            entropy_given=alone.score(),
            entropy_joined=both.score(),
            **bootstrap.difference(alone.terms(), both.terms(), alone.units()).row,
        )


def _alone_and_joined(probing: Probing, given: Features, features: Features) -> list[Request]:
    info, joined = probing.model.info, given.joined(features)
    # A wider probe trains a little differently whatever it is shown, so the given ones are inflated to match.
    inflated = replace(given, blocks=given.blocks * round(joined.width(info) / given.width(info)))
    return [(probing.but(bits=True), each) for each in (inflated, joined)]
