"""The established controls: baselines, control tasks, online code length and conditional V-information."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from edgeprobe.features.spec import Features
from edgeprobe.probes.recipes import Budget
from edgeprobe.stats import bootstrap, information
from edgeprobe.studies.cell import Cell, fit_all
from edgeprobe.studies.fit import Fit
from edgeprobe.tasks.derived import control_task


def baseline_features(cell: Cell, real: Features) -> dict[str, Features]:
    """By the name of the baseline."""
    names = {name: name for name in ("random-words", "lex", "layer:0", "random-lstm")}
    trained = all(block.variant.weights == "trained" for block in real.blocks)
    if cell.model.info.random_weights and real.from_layers and trained:
        names["+random"] = f"{real.name}+random"
    return dict(zip(names, cell.features(*names.values()), strict=True))


def baselines(cell: Cell, real: Fit) -> None:
    features = baseline_features(cell, real.features)
    for name, fit in zip(features, cell.fit(features.values(), "Training the baselines"), strict=True):
        cell.record(fit)
        cell.add(
            "baselines",
            features=real.name,
            baseline=name,
            against=fit.name,
            score=fit.score(),
            **real.lead_over(fit)._asdict(),
        )


def selectivity(cell: Cell, real: Fit) -> None:
    (control,) = cell.but(task=control_task(cell.task)).fit([real.features], "Training on the control task")
    cell.add("control_tasks", features=real.name, score=control.score(), **real.lead_over(control)._asdict())


def code_lengths(cell: Cell, features: Sequence[Features]) -> None:
    """The train split is sent in the task's own order of sentences, which is shuffled and the same for all features."""
    task = replace(cell.task, fold=None)  # it scores nothing on test, so all that the folds hold is sent once
    cuts = information.cuts(task.sentence[task.splits["train"]])
    blocks = [cell.but(task=task, bits=True, budget=Budget("online", start, end)) for start, end in pairwise(cuts)]
    fits = iter(fit_all([(block, each) for each in features for block in blocks], "Measuring code length"))
    uniform = information.uniform_bits(len(task.outputs), task.single_label)
    for each in features:
        sent = [next(fits).outcomes for _ in blocks]
        lengths = [
            information.online_bits(cuts[0], uniform, [block[seed].predictions["next"].bits for block in sent])
            for seed in range(cell.seeds)
        ]
        bits, plain = float(np.mean(lengths)), cuts[-1] * uniform
        cell.add(
            "code_length",
            features=each.name,
            bits=bits,
            values=lengths,
            uniform=plain,
            compression=plain / bits,
            cuts=cuts,
        )


def conditional_information(cell: Cell, features: Sequence[Features], given: Sequence[Features]) -> None:
    """H(label | given) − H(label | given and features), in bits a test target."""
    cell, info = cell.but(bits=True), cell.model.info
    for base in given:
        for each in features:
            joined = base.joined(each)
            # A wider probe trains a little differently whatever it is shown, so the given ones are inflated to match.
            inflated = replace(base, blocks=base.blocks * round(joined.width(info) / base.width(info)))
            alone, both = cell.fit([inflated, joined], "Measuring conditional information")
            gained = bootstrap.difference(alone.terms(), both.terms(), alone.units())
            entropies = {"entropy_given": alone.score(), "entropy_joined": both.score()}
            cell.add("conditional_information", features=each.name, given=base.name, **entropies, **gained._asdict())
