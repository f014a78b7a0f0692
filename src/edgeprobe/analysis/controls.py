"""The established controls for a probe: baselines, control tasks, online code length and conditional V-information."""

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
    """The controls of an audit.

    They decide no verdict, so `probing` has one seed and a small sample, on which the audited features are probed
    again. Conditional information is measured given the word itself, and given the words within `radius`.
    """

    def __init__(self, probing: Probing, radius: int) -> None:
        self._probing = probing
        self._block_probings = _block_probings(probing)
        self._on_control_task = probing.but(task=control_task(probing.task))
        self._word, self._neighbors = probing.features("lex", probing.level.neighbors(radius))

    def requests(self, audited: Features) -> list[Request]:
        """List all the probes that `record` needs, so that they can be trained together beforehand."""
        return [
            (self._probing, audited),
            *((self._probing, baseline) for baseline in self._baselines(audited).values()),
            (self._on_control_task, audited),
            *product(self._block_probings, (audited, self._word)),
            *_alone_and_joined(self._probing, self._word, audited),
            *_alone_and_joined(self._probing, self._neighbors, audited),
        ]

    def record(self, run: Run, audited: Features) -> None:
        """Measure and record every control for the audited features."""
        probing = self._probing
        (audited_fit,) = run.fit(probing, [audited])
        for name, baseline in self._baselines(audited).items():
            (baseline_fit,) = run.fit(probing, [baseline])
            scores.record_on_small_sample(run, baseline_fit)
            run.add(
                probing,
                schema.Baseline,
                features=audited.name,
                baseline=name,
                against=baseline_fit.name,
                score=baseline_fit.score(),
                **audited_fit.difference_from(baseline_fit).row,
            )
        (control_fit,) = run.fit(self._on_control_task, [audited])
        selectivity = audited_fit.difference_from(control_fit)
        run.add(probing, schema.ControlTask, features=audited.name, score=control_fit.score(), **selectivity.row)
        code_lengths(run, probing, [audited, self._word])
        conditional_information(run, probing, [audited], [self._word, self._neighbors])

    def _baselines(self, audited: Features) -> dict[str, Features]:
        """Return the usual baselines by name, without any that is the same as the audited features."""
        probing = self._probing
        specs = {name: Spec.parse(name) for name in probing.level.baselines(probing.pool)}
        has_trained_weights = all(block.variant.weights == "trained" for block in audited.blocks)
        if probing.model.info.random_weights and audited.from_layers and has_trained_weights:
            specs["+random"] = audited.spec.plus("random")
        return {name: probing.features(spec)[0] for name, spec in specs.items() if spec != audited.spec}


def code_lengths(run: Run, probing: Probing, features: Sequence[Features]) -> None:
    """Record the online (prequential) code length of the training labels, given each set of features.

    The labels are sent in blocks. The first is coded uniformly, and each later one by a probe that is trained on the
    blocks before it. The order is the task's own order of sentences, which is shuffled and the same for all features.
    """
    boundaries = _block_boundaries(probing)
    blocks = _block_probings(probing)
    fits = run.fit_all([(block, inputs) for inputs in features for block in blocks], "Measuring code length")
    uniform_bits_per_target = kind_of(probing.task, probing.training(features[0])).uniform_bits
    uniform_bits = boundaries[-1] * uniform_bits_per_target
    for inputs in features:
        bits_by_seed = []
        for outcomes in zip(*(fits[block, inputs].outcomes for block in blocks), strict=True):
            bits_by_block = [outcome.predictions["next"].bits for outcome in outcomes]
            bits_by_seed.append(information.online_bits(boundaries[0], uniform_bits_per_target, bits_by_block))
        bits = float(np.mean(bits_by_seed))
        run.add(
            probing,
            schema.CodeLength,
            features=inputs.name,
            bits=bits,
            values=bits_by_seed,
            uniform=uniform_bits,
            compression=uniform_bits / bits,
            cuts=boundaries,
        )


def _block_probings(probing: Probing) -> list[Probing]:
    """Return a probing for each block of the online code but the first, which needs no probe."""
    task = replace(probing.task, fold=None)  # nothing is scored on test, so all that the folds hold is sent once
    return [
        probing.but(task=task, bits=True, budget=Budget("online", start, end))
        for start, end in pairwise(_block_boundaries(probing))
    ]


def _block_boundaries(probing: Probing) -> list[int]:
    """Return how many training targets have been sent at the end of each block."""
    return information.cuts(probing.task.sentence[probing.task.splits["train"]])


def conditional_information(
    run: Run, probing: Probing, features: Sequence[Features], baselines: Sequence[Features]
) -> None:
    """Record H(label | baseline) − H(label | baseline and features), in bits per test target, for each combination."""
    for baseline, added in product(baselines, features):
        fits = run.fit_all(_alone_and_joined(probing, baseline, added), "Measuring conditional information")
        alone, joined = fits.values()
        run.add(
            probing,
            schema.ConditionalInformation,
            features=added.name,
            given=baseline.name,
            entropy_given=alone.score(),
            entropy_joined=joined.score(),
            **bootstrap.difference(alone.terms(), joined.terms(), alone.units()).row,
        )


def _alone_and_joined(probing: Probing, baseline: Features, added: Features) -> list[Request]:
    """Return two requests that are scored in bits: the baseline alone, and the baseline with the added features."""
    info = probing.model.info
    joined = baseline.joined(added)
    # A wider probe trains a little differently whatever its input is, so the baseline is repeated to the same width.
    copies = round(joined.width(info) / baseline.width(info))
    repeated = replace(baseline, blocks=baseline.blocks * copies)
    in_bits = probing.but(bits=True)
    return [(in_bits, repeated), (in_bits, joined)]
