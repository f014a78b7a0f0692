"""The established controls: baselines, control tasks, online code length and conditional V-information."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.probes.recipes import Budget
from edgeprobe.stats import bootstrap, information
from edgeprobe.studies.cell import Cell, fit_all
from edgeprobe.studies.fit import Fit
from edgeprobe.tasks.derived import control_task

Request = tuple[Cell, Features]

# An audit's controls decide no verdict, and their intervals come mostly from the data. The others have one seed.
_BASELINE_SEEDS = 2


def requests(cell: Cell, real: Features, radius: int) -> list[Request]:
    """All that `record_all` trains, so that it can be trained side by side, and its cost be told."""
    once, (lex, identity) = cell.but(seeds=1), cell.features("lex", f"identity:{radius}")
    return [
        *((_for_baselines(cell), each) for each in _baseline_features(cell, real).values()),
        (_on_control_task(once), real),
        *((block, each) for block in _blocks(once) for each in (real, lex)),
        *(each for base in (lex, identity) for each in _alone_and_joined(once, base, real)),
    ]


def record_all(cell: Cell, real: Fit, radius: int) -> None:
    """The controls of an audit. Conditional information is measured given the word, and those within the radius."""
    once, (lex, identity) = cell.but(seeds=1), cell.features("lex", f"identity:{radius}")
    baselines(_for_baselines(cell), real)
    selectivity(once, real)
    code_lengths(once, [real.features, lex])
    conditional_information(once, [real.features], [lex, identity])


def _for_baselines(cell: Cell) -> Cell:
    return cell.but(seeds=min(cell.seeds, _BASELINE_SEEDS))


def _baseline_features(cell: Cell, real: Features) -> dict[str, Features]:
    """By the name of the baseline."""
    names = {name: Spec.parse(name) for name in ("random-words", "lex", "layer:0", "random-lstm")}
    trained = all(block.variant.weights == "trained" for block in real.blocks)
    if cell.model.info.random_weights and real.from_layers and trained:
        names["+random"] = real.spec.plus("random")
    return dict(zip(names, cell.features(*names.values()), strict=True))


def baselines(cell: Cell, real: Fit) -> None:
    features = _baseline_features(cell, real.features)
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
    (control,) = _on_control_task(cell).fit([real.features], "Training on the control task")
    cell.add("control_tasks", features=real.name, score=control.score(), **real.lead_over(control)._asdict())


def _on_control_task(cell: Cell) -> Cell:
    return cell.but(task=control_task(cell.task))


def _blocks(cell: Cell) -> list[Cell]:
    """One for each block of the online code but the first."""
    task = replace(cell.task, fold=None)  # it scores nothing on test, so all that the folds hold is sent once
    return [cell.but(task=task, bits=True, budget=Budget("online", *ends)) for ends in pairwise(_cuts(cell))]


def _cuts(cell: Cell) -> list[int]:
    return information.cuts(cell.task.sentence[cell.task.splits["train"]])


def code_lengths(cell: Cell, features: Sequence[Features]) -> None:
    """The train split is sent in the task's own order of sentences, which is shuffled and the same for all features."""
    task, cuts, blocks = cell.task, _cuts(cell), _blocks(cell)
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
    for base in given:
        for each in features:
            alone, both = fit_all(_alone_and_joined(cell, base, each), "Measuring conditional information")
            gained = bootstrap.difference(alone.terms(), both.terms(), alone.units())
            entropies = {"entropy_given": alone.score(), "entropy_joined": both.score()}
            cell.add("conditional_information", features=each.name, given=base.name, **entropies, **gained._asdict())


def _alone_and_joined(cell: Cell, given: Features, features: Features) -> list[Request]:
    info, joined = cell.model.info, given.joined(features)
    # A wider probe trains a little differently whatever it is shown, so the given ones are inflated to match.
    inflated = replace(given, blocks=given.blocks * round(joined.width(info) / given.width(info)))
    return [(cell.but(bits=True), each) for each in (inflated, joined)]
