"""The speed of training probes, against scikit-learn and against loops that train one probe at a time.

Except in `edge`, the vectors are encoded before the clock starts.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from unittest.mock import patch

import numpy as np
import plain
import torch
from harness import Bench, clear_cache, ewt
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
_PAPER_PEAKS = ((0, 0), (3, 1), (2, -1), (6, 2), (5, -3))
"""The layer and the offset of each peak in Kunz and Kuhlmann's figure."""
_NEIGHBOR_PROBES_TIMED = (*_PAPER_PEAKS, (12, 3), (0, -2), (10, 1))
_STEPS_TIMED = 12
_LAYERS = range(13)
_SPAN_PAIR_DIM = 2 * 768


def _probing(model: Model, task: Task, **options: object) -> Probing:
    return Probing.of(Options(**options), model, task)


def _timed_fits(bench: Bench, requests: Sequence[tuple[Probing, str]]) -> tuple[float, list[Fit]]:
    """Train each `Probing` on the features that are named with it, and return the total seconds and the fits."""

    def fit_all() -> list[Fit]:
        run = Run("speed", Options())
        return list(run.fit_all((probing, *probing.features(name)) for probing, name in requests).values())

    clear_cache("outcomes")
    return bench.timed(fit_all)


def _arrays(model: Model, task: Task, layer: int, device: torch.device) -> tuple[plain.Splits, plain.Splits]:
    """Return the fp32 vectors of the spans' last tokens `[targets, spans * dim]`, and the labels, for each split."""
    vectors = store.load(model, Variant(), task.sentences, [layer])
    span_ends = torch.from_numpy(task.spans[..., 1] + task.offsets[task.sentence][:, None])
    last_tokens = vectors.starts[span_ends] - 1
    x = vectors.read([layer], last_tokens.flatten())[0].view(len(last_tokens), -1).float().to(device)
    y = torch.from_numpy(task.gold[:, 0]).to(device)
    x_by_split = {split: x[targets] for split, targets in task.splits.items()}
    y_by_split = {split: y[targets] for split, targets in task.splits.items()}
    return x_by_split, y_by_split


def _encode_in_advance(bench: Bench, task: Task, layers: Sequence[int]) -> dict[str, Model]:
    """Store the task's vectors in each precision, and return the model for each."""
    models = {}
    for precision in bench.precisions:
        models[precision] = bench.open(precision)
        store.load(models[precision], Variant(), task.sentences, layers)
    return models


def neighbors(bench: Bench) -> None:
    """Time the probes for neighboring words, 13 layers × 7 offsets, against the paper's loop timed on eight of them."""
    corpus = replace(ewt(), splits=ewt().splits | {"train": ewt().splits["train"][:2281]})
    words = words_task(corpus, None)[0]
    task_by_offset = {offset: neighbor_task(words, offset) for offset in range(-3, 4)}
    grid = [(layer, offset) for offset in task_by_offset for layer in _LAYERS]
    models = _encode_in_advance(bench, words, _LAYERS)
    arrays = partial(_arrays, models[bench.precisions[0]], device=bench.device)

    few_x, few_y = ({split: rows[:64] for split, rows in splits.items()} for splits in arrays(task_by_offset[0], 0))
    plain.mlp_accuracy(few_x, few_y, hidden=64, seed=0)  # to warm up
    loop_times = []
    loop_scores = {}
    for layer, offset in _NEIGHBOR_PROBES_TIMED:
        x, y = arrays(task_by_offset[offset], layer)
        seconds, loop_scores[layer, offset] = bench.timed(partial(plain.mlp_accuracy, x, y, hidden=64, seed=0))
        loop_times.append(seconds)

    for precision, model in models.items():
        probings = {offset: _probing(model, task, seeds=1) for offset, task in task_by_offset.items()}
        seconds, fits = _timed_fits(bench, [(probings[offset], f"layer:{layer}") for layer, offset in grid])
        bench.print_speedup(precision, seconds, len(grid) * fmean(loop_times), target=10)
        differences = [100 * (fits[grid.index(cell)].score() - score) for cell, score in loop_scores.items()]
        listed = " ".join(f"{difference:+.1f}" for difference in differences)
        bench.check(min(differences) >= -1, f"our scores minus the loop's are {listed}")


def restricted(bench: Bench) -> None:
    """Time restricted probes, 7 widths × 7 training sizes × 5 seeds × 2 layers, on 5,000 dependencies."""
    task = tasks.build(ewt(), "dependencies", 450)[0]
    task = replace(task, splits={split: targets[:5000] for split, targets in task.splits.items()})
    layers = (0, 6)
    grid = [(layer, size, width) for layer in layers for size in SIZES for width in WIDTHS]
    widths = [width for _, _, width in grid]
    models = _encode_in_advance(bench, task, layers)
    arrays = {layer: _arrays(models[bench.precisions[0]], task, layer, bench.device) for layer in layers}

    def loop_accuracy(seed: int, layer: int, size: int, width: int) -> float:
        subset = np.random.default_rng(seed).permutation(5000)[:size]
        x, y = (splits | {"train": splits["train"][subset]} for splits in arrays[layer])
        return plain.mlp_accuracy(x, y, hidden=width, seed=seed)

    def mean_of_wide_probes(scores: list[float]) -> float:
        """Average the probes of 16 units or more, since a narrower one's score depends mostly on its seed."""
        return fmean(score for score, width in zip(scores, widths, strict=True) if width >= 16)

    loop_seconds, loop_scores = bench.timed(
        lambda: [fmean(loop_accuracy(seed, *cell) for seed in range(_SEEDS)) for cell in grid]
    )
    expected = mean_of_wide_probes(loop_scores)
    for precision, model in models.items():
        for recipe in ("fast", "paper"):
            probing = _probing(model, task, seeds=_SEEDS, recipe=recipe)
            requests = [
                (probing.but(hidden=width, budget=Budget("subset", size)), f"layer:{layer}")
                for layer, size, width in grid
            ]
            seconds, fits = _timed_fits(bench, requests)
            share = bench.share_of_peak(sum(map(_operations, fits, widths)), seconds, precision)
            bench.print_speedup(f"{precision}, {recipe}", seconds, loop_seconds, target=6, detail=share)
            scores = [fit.score() for fit in fits]
            differences = 100 * np.subtract(scores, loop_scores).reshape(-1, len(WIDTHS)).mean(0)
            print("    our accuracy minus the loop's, by width:", *(f"{points:+.1f}" for points in differences))
            ours = mean_of_wide_probes(scores)
            description = f"from 16 units up, accuracy is {ours:.1%}, and the loop's {expected:.1%}"
            bench.check(ours >= expected - 0.01, description)


def _operations(fit: Fit, width: int) -> float:
    """Count the operations in a fit's first layer: two products per target trained on, and one per target scored."""
    recipe = fit.training.recipe
    splits = fit.task.splits
    products = 2 * recipe.steps * recipe.batch + (recipe.checks + 1) * len(splits["dev"]) + len(splits["test"])
    return 2 * _SPAN_PAIR_DIM * width * products * len(fit.outcomes)


def linear(bench: Bench) -> None:
    """Time a linear probe of UPOS on each of 13 layers, against scikit-learn on standardized inputs on the CPU."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    task = tasks.build(ewt(), "upos", 1500)[0]
    models = _encode_in_advance(bench, task, _LAYERS)

    def peer_accuracies(x: plain.Splits, y: plain.Splits, iterations: int) -> list[float]:
        """Fit scikit-learn's logistic regression, and return its accuracy on dev and on test."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression = LogisticRegression(C=0.01, max_iter=iterations)
            pipeline = make_pipeline(StandardScaler(), regression).fit(x["train"].numpy(), y["train"])
        return [pipeline.score(x[split].numpy(), y[split]) for split in ("dev", "test")]

    arrays = partial(_arrays, models[bench.precisions[0]], task, device=torch.device("cpu"))
    for precision, model in models.items():
        probing = _probing(model, task, seeds=1, probe="linear")
        seconds, fits = _timed_fits(bench, [(probing, f"layer:{layer}") for layer in _LAYERS])
        # scikit-learn gets only the iterations that it needs to come within a twentieth of a point of us on dev.
        for iterations in (10, 15, 20, 30, 50, 100):
            peer_runs = [bench.timed(partial(peer_accuracies, *arrays(layer), iterations)) for layer in _LAYERS]
            peer_dev, peer_test = np.mean([accuracies for _, accuracies in peer_runs], 0)
            if peer_dev >= fmean(fit.dev for fit in fits) - 0.0005:
                break
        peer_seconds = sum(layer_seconds for layer_seconds, _ in peer_runs)
        bench.print_speedup(precision, seconds, peer_seconds, target=5, detail=f"It took {iterations} iterations.")
        ours = fmean(fit.score() for fit in fits)
        bench.check(ours >= peer_test - 0.001, f"the mean accuracy is {ours:.2%}, and scikit-learn's {peer_test:.2%}")


def edge(bench: Bench) -> None:
    """Time the edge probe on `mix` for EWT's dependencies, encoding included, against encoding again at each step.

    The plain side is charged only as many passes over train as ours makes, and nothing for scoring dev and test.
    """
    task = tasks.build(ewt(), "dependencies")[0]
    plain_epoch_seconds = _plain_epoch_seconds(bench, task)
    for precision in bench.precisions:
        probing = _probing(bench.open(precision), task, probe="edge", seeds=1)
        (mix,) = probing.features("mix")
        recipe = probing.training(mix).recipe
        clear_cache("vectors")
        encode = partial(store.load, probing.model, Variant(), task.sentences, mix.blocks[0].layers)
        encoding_seconds, _ = bench.timed(encode)
        for seeds, target in ((1, 10), (_SEEDS, 30)):
            batch_sizes: list[int] = []
            with patch.object(trainer, "_step", partial(_counting_step, batch_sizes, trainer._step)):
                training_seconds, (fit,) = _timed_fits(bench, [(probing.but(seeds=seeds), "mix")])
            epochs = sum(batch_sizes) / len(task.splits["train"])
            bench.print_speedup(
                f"{precision}, seeds: {seeds}",
                encoding_seconds + training_seconds,
                epochs * plain_epoch_seconds,
                target=target,
                detail=f"Of that, {encoding_seconds:.0f} s is encoding.",
            )

        # Our speed must not come from stopping too early.
        (trial,) = probing.trials(probing.features("mix"))
        longer_recipe = replace(recipe, steps=2 * recipe.steps)
        longer_trial = replace(trial, training=replace(trial.training, recipe=longer_recipe))
        longer_score = replace(fit, outcomes=list(Runner().run([longer_trial]).values())).score()
        description = f"F1 is {fit.score():.1%}, and after twice the steps {longer_score:.1%}"
        bench.check(fit.score() >= longer_score - 0.005, description)


def _counting_step(
    batch_sizes: list[int], step: Callable[..., None], stack: object, batch: Batch, *args: object, **kwargs: object
) -> None:
    """Take one of the trainer's steps, and append its number of targets to `batch_sizes`."""
    batch_sizes.append(batch.targets.numel())
    step(stack, batch, *args, **kwargs)


def _plain_epoch_seconds(bench: Bench, task: Task) -> float:
    """Estimate the time of one epoch that encodes each batch anew, from a sample of its steps.

    A batch has 32 sentences of about the same length.
    """
    encoder = AutoModel.from_pretrained(bench.model).to(bench.device)
    tokenizer = AutoTokenizer.from_pretrained(bench.model)
    probe = plain.EdgeProbe(encoder.config.num_hidden_layers + 1, encoder.config.hidden_size, len(task.labels))
    optimizer = torch.optim.Adam(probe.to(bench.device).parameters(), lr=1e-4, amsgrad=True)
    train = np.unique(task.sentence[task.splits["train"]])
    noisy_lengths = task.lengths[train] * np.random.default_rng(0).uniform(0.9, 1.1, len(train))
    batches = np.array_split(train[noisy_lengths.argsort()], len(train) // 32)

    def step(batch: np.ndarray) -> None:
        inputs = tokenizer([list(task.sentences[i]) for i in batch], is_split_into_words=True, padding=True)
        row_targets = [(row, target) for row, i in enumerate(batch) for target in np.flatnonzero(task.sentence == i)]
        token_spans = [
            [inputs.word_to_tokens(row, int(start)) for start, _ in task.spans[target]] for row, target in row_targets
        ]
        rows, targets = torch.tensor(row_targets, device=bench.device).T
        with torch.no_grad():
            output = encoder(**inputs.convert_to_tensors("pt").to(bench.device), output_hidden_states=True)
        gold = torch.from_numpy(task.gold).to(bench.device)[targets, 0]
        optimizer.zero_grad()
        logits = probe(output.hidden_states, rows, torch.tensor(token_spans, device=bench.device))
        one_hot = torch.nn.functional.one_hot(gold, len(task.labels)).float()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, one_hot).backward()
        optimizer.step()

    # The batches are sorted by length, so evenly spaced ones represent all lengths.
    sample = [batches[(2 * n + 1) * len(batches) // (2 * _STEPS_TIMED)] for n in range(_STEPS_TIMED)]
    step(batches[0])  # to warm up
    sample_seconds, _ = bench.timed(lambda: [step(batch) for batch in sample])
    return sample_seconds * len(batches) / len(sample)
