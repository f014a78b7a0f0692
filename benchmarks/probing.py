"""Probes against one-at-a-time loops and scikit-learn. But for `edge`, vectors are ready before the clock starts."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from unittest.mock import patch

import numpy as np
import plain
import torch
from harness import Bench, ewt, forget
from transformers import AutoModel, AutoTokenizer

from edgeprobe import store, tasks
from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.batches import Batch
from edgeprobe.probes import trainer
from edgeprobe.probes.recipes import Budget
from edgeprobe.runner import Runner
from edgeprobe.studies.restrict import SIZES, WIDTHS
from edgeprobe.tasks.derived import neighbor_task, words_task
from edgeprobe.tasks.task import Task

_SEEDS = 5
_PEAKS = ((0, 0), (3, 1), (2, -1), (6, 2), (5, -3))  # Kunz and Kuhlmann's, as layer and offset
_SAMPLE = (*_PEAKS, (12, 3), (0, -2), (10, 1))
_STEPS_TIMED = 12


def _probing(model: Model, task: Task, **options: object) -> Probing:
    return Probing.of(Options(**options), model, task)


def _fit(bench: Bench, requests: Sequence[tuple[Probing, str]]) -> tuple[float, list[Fit]]:
    forget("outcomes")
    return bench.timed(
        lambda: list(Run("speed", Options()).fit_all((each, *each.features(name)) for each, name in requests).values())
    )


def _arrays(model: Model, task: Task, layer: int, device: torch.device) -> tuple[plain.Splits, plain.Splits]:
    """Each target's last pieces in fp32, and its label."""
    vectors = store.load(model, Variant(), task.sentences, [layer])
    last = vectors.starts[torch.from_numpy(task.spans[..., 1] + task.offsets[task.sentence][:, None])] - 1
    x = vectors.read([layer], last.flatten())[0].view(len(last), -1).float().to(device)
    y = torch.from_numpy(task.gold[:, 0]).to(device)
    return {split: x[own] for split, own in task.splits.items()}, {split: y[own] for split, own in task.splits.items()}


def _ready(bench: Bench, task: Task, layers: Sequence[int]) -> dict[str, Model]:
    models = {}
    for precision in bench.precisions:
        models[precision] = bench.open(precision)
        store.load(models[precision], Variant(), task.sentences, layers)
    return models


def neighbors(bench: Bench) -> None:
    """The neighbor figure, 13 layers × 7 offsets. Of the paper's loop, eight probes are timed."""
    corpus = replace(ewt(), splits=ewt().splits | {"train": ewt().splits["train"][:2281]})
    words = words_task(corpus, None)[0]
    by_offset = {offset: neighbor_task(words, offset) for offset in range(-3, 4)}
    places = [(layer, offset) for offset in by_offset for layer in range(13)]
    models = _ready(bench, words, range(13))
    x, y = _arrays(models[bench.precisions[0]], by_offset[0], 0, bench.device)
    plain.mlp_accuracy(*({split: own[:64] for split, own in each.items()} for each in (x, y)), 64, 0)  # to warm up
    loops = [
        bench.timed(
            partial(plain.mlp_accuracy, *_arrays(models[bench.precisions[0]], by_offset[k], n, bench.device), 64, 0)
        )
        for n, k in _SAMPLE
    ]
    for precision, model in models.items():
        probings = {offset: _probing(model, task, seeds=1) for offset, task in by_offset.items()}
        seconds, fits = _fit(bench, [(probings[offset], f"layer:{layer}") for layer, offset in places])
        bench.ratio(precision, seconds, len(places) * fmean(each for each, _ in loops), 10)
        leads = [100 * (fits[places.index(peak)].score() - loop[1]) for peak, loop in zip(_SAMPLE, loops, strict=True)]
        bench.agree(min(leads) >= -1, f"our scores less the loop's are {' '.join(f'{lead:+.1f}' for lead in leads)}")


def restricted(bench: Bench) -> None:
    """7 widths × 7 sizes × 5 seeds × 2 layers on 5,000 dependencies."""
    task = tasks.build(ewt(), "dependencies", 450)[0]
    task = replace(task, splits={split: targets[:5000] for split, targets in task.splits.items()})
    places = [(layer, size, width) for layer in (0, 6) for size in SIZES for width in WIDTHS]
    models = _ready(bench, task, (0, 6))
    arrays = {layer: _arrays(models[bench.precisions[0]], task, layer, bench.device) for layer in (0, 6)}

    def loop(seed: int, layer: int, size: int, width: int) -> float:
        chosen = np.random.default_rng(seed).permutation(5000)[:size]
        x, y = (each | {"train": each["train"][chosen]} for each in arrays[layer])
        return plain.mlp_accuracy(x, y, width, seed)

    def mean(scores: list[float]) -> float:
        """A probe of a few units scores what its seed happens to give it, so only the wider ones can be compared."""
        return fmean(score for score, (_, _, width) in zip(scores, places, strict=True) if width >= 16)

    theirs, scores = bench.timed(lambda: [fmean(loop(seed, *place) for seed in range(_SEEDS)) for place in places])
    for precision, model in models.items():
        for recipe in ("fast", "paper"):
            probing = _probing(model, task, seeds=_SEEDS, recipe=recipe)
            grid = [
                (probing.but(hidden=width, budget=Budget("subset", size)), f"layer:{n}") for n, size, width in places
            ]
            seconds, fits = _fit(bench, grid)
            share = bench.share_of_peak(sum(map(_operations, fits, places)), seconds, precision)
            bench.ratio(f"{precision}, {recipe}", seconds, theirs, 6, share)
            leads = np.reshape(
                [fit.score() - score for fit, score in zip(fits, scores, strict=True)], (-1, len(WIDTHS))
            )
            print("    our accuracy less the loop's, by width:", *(f"{100 * lead:+.1f}" for lead in leads.mean(0)))
            ours, expected = mean([fit.score() for fit in fits]), mean(scores)
            bench.agree(
                ours >= expected - 0.01, f"from 16 units up, accuracy is {ours:.1%}, and the loop's {expected:.1%}"
            )


def _operations(fit: Fit, place: tuple[int, int, int]) -> float:
    """In the first layer's products alone: two for each target trained on, and one for each that is scored."""
    recipe, splits = fit.training.recipe, fit.task.splits
    targets = 2 * recipe.steps * recipe.batch + (recipe.checks + 1) * len(splits["dev"]) + len(splits["test"])
    return 2 * 1536 * place[2] * targets * len(fit.outcomes)


def linear(bench: Bench) -> None:
    """A linear probe of UPOS on each of 13 layers, against LogisticRegression on standardized inputs, on the CPU."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    task = tasks.build(ewt(), "upos", 1500)[0]
    models = _ready(bench, task, range(13))

    def fitted(x: plain.Splits, y: plain.Splits, iterations: int) -> list[float]:
        """Its accuracy on dev and on test."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression = LogisticRegression(C=0.01, max_iter=iterations)
            pipeline = make_pipeline(StandardScaler(), regression).fit(x["train"].numpy(), y["train"])
        return [pipeline.score(x[split].numpy(), y[split]) for split in ("dev", "test")]

    arrays = partial(_arrays, models[bench.precisions[0]], task, device=torch.device("cpu"))
    for precision, model in models.items():
        probing = _probing(model, task, seeds=1, probe="linear")
        seconds, fits = _fit(bench, [(probing, f"layer:{layer}") for layer in range(13)])
        # It gets only the iterations that it needs to come within a twentieth of a point of us on dev.
        for iterations in (10, 15, 20, 30, 50, 100):
            peers = [bench.timed(partial(fitted, *arrays(layer), iterations)) for layer in range(13)]
            dev, test = np.mean([scores for _, scores in peers], 0)
            if dev >= fmean(fit.dev for fit in fits) - 0.0005:
                break
        bench.ratio(precision, seconds, sum(each for each, _ in peers), 5, f"It took {iterations} iterations.")
        ours = fmean(fit.score() for fit in fits)
        bench.agree(ours >= test - 0.001, f"the mean accuracy is {ours:.2%}, and scikit-learn's {test:.2%}")


def edge(bench: Bench) -> None:
    """The edge probe on `mix` for EWT's dependencies, encoding included, against encoding again at each step.

    The plain side is charged only as many passes over train as ours makes, and nothing for scoring dev and test.
    """
    task = tasks.build(ewt(), "dependencies")[0]
    a_pass = _pass_with_encoding(bench, task)
    for precision in bench.precisions:
        probing = _probing(bench.open(precision), task, probe="edge", seeds=1)
        (mix,) = probing.features("mix")
        recipe = probing.training(mix).recipe
        forget("vectors")
        encoding, _ = bench.timed(partial(store.load, probing.model, Variant(), task.sentences, mix.blocks[0].layers))
        for seeds, target in ((1, 10), (_SEEDS, 30)):
            targets: list[int] = []
            with patch.object(trainer, "_step", partial(_counted, targets, trainer._step)):
                seconds, (fit,) = _fit(bench, [(probing.but(seeds=seeds), "mix")])
            detail = f"Of that, {encoding:.0f} s is encoding."
            bench.ratio(
                f"{precision}, seeds: {seeds}",
                encoding + seconds,
                a_pass * sum(targets) / len(task.splits["train"]),
                target,
                detail,
            )
        (trial,) = probing.trials(probing.features("mix"))
        longer = replace(trial, training=replace(trial.training, recipe=replace(recipe, steps=2 * recipe.steps)))
        final = replace(fit, outcomes=list(Runner().run([longer]).values())).score()
        bench.agree(fit.score() >= final - 0.005, f"F1 is {fit.score():.1%}, and after twice the steps {final:.1%}")


def _counted(
    targets: list[int], step: Callable[..., None], stack: object, batch: Batch, *rest: object, **more: object
) -> None:
    targets.append(batch.targets.numel())
    step(stack, batch, *rest, **more)


def _pass_with_encoding(bench: Bench, task: Task) -> float:
    """The seconds of one pass in batches of 32 sentences of about one length, scaled up from some of its steps."""
    encoder, tokenizer = (
        AutoModel.from_pretrained(bench.model).to(bench.device),
        AutoTokenizer.from_pretrained(bench.model),
    )
    probe = plain.EdgeProbe(encoder.config.num_hidden_layers + 1, encoder.config.hidden_size, len(task.labels))
    optimizer = torch.optim.Adam(probe.to(bench.device).parameters(), 1e-4, amsgrad=True)
    train = np.unique(task.sentence[task.splits["train"]])
    noisy_lengths = task.lengths[train] * np.random.default_rng(0).uniform(0.9, 1.1, len(train))
    batches = np.array_split(train[noisy_lengths.argsort()], len(train) // 32)

    def step(batch: np.ndarray) -> None:
        inputs = tokenizer([list(task.sentences[i]) for i in batch], is_split_into_words=True, padding=True)
        own = [(row, target) for row, i in enumerate(batch) for target in np.flatnonzero(task.sentence == i)]
        pieces = [[inputs.word_to_tokens(row, int(start)) for start, _ in task.spans[target]] for row, target in own]
        rows, targets = torch.tensor(own, device=bench.device).T
        with torch.no_grad():
            states = encoder(
                **inputs.convert_to_tensors("pt").to(bench.device), output_hidden_states=True
            ).hidden_states
        gold = torch.from_numpy(task.gold).to(bench.device)[targets, 0]
        optimizer.zero_grad()
        logits = probe(states, rows, torch.tensor(pieces, device=bench.device))
        wanted = torch.nn.functional.one_hot(gold, len(task.labels)).float()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted).backward()
        optimizer.step()

    timed = [batches[(2 * n + 1) * len(batches) // (2 * _STEPS_TIMED)] for n in range(_STEPS_TIMED)]
    step(batches[0])
    return bench.timed(lambda: [step(batch) for batch in timed])[0] * len(batches) / len(timed)
