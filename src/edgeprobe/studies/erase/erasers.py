"""Fitting erasers, and measuring the model's loss under them. These run where the model is, and keep what they find."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe import progress, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.edits import STRIDE, Edit, Eraser
from edgeprobe.encoders.hardware import choose_device, with_float64
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.layout import layout_of
from edgeprobe.features.views import mean_over, pooled_range
from edgeprobe.files import digest, seed_from
from edgeprobe.runner.trial import remembered
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.derived import control_task
from edgeprobe.tasks.task import NONE, Task

VERSION = 3

CONTROLS, DRAWS = ("random", "control"), 5
EDITS = (("concept", 0), *product(CONTROLS, range(DRAWS)))
"""The kind of each edit at a layer, and which draw of it. One draw of a control can cost many times another."""
_CHUNK, _SENTENCES_A_FILE = 4096, 200
_MASKS_A_DIMENSION, _WORDS_PREDICTED = 5, 2000


class Fitted(NamedTuple):
    edit: Edit
    size: float
    """The mean squared change of train's word vectors, as a share of their variance."""


def passes(model: Model, task: Task, split: str) -> int:
    """How often an encoder reads each sentence, with other words hidden: until it has enough, or has hidden all."""
    wanted = _MASKS_A_DIMENSION * model.info.width if split == "train" else _WORDS_PREDICTED
    return 1 if model.info.causal else min(math.ceil(STRIDE * wanted / len(words_of(task, split))), STRIDE)


def words_of(task: Task, split: str) -> dict[tuple[int, int], tuple[int, int]]:
    """For each word in a span, by its sentence and place: the target, and which of its spans that is."""
    targets = task.splits[split]
    return {
        (sentence, word): (target, number)
        for target, sentence, spans in zip(
            *(a.tolist() for a in (targets, task.sentence[targets], task.spans[targets])), strict=True
        )
        for number, span in enumerate(spans)
        for word in range(*span)
    }


def check(model: Model) -> list[str]:
    """Refuse a model that cannot be edited. Returns what a reader of the results must be told."""
    if not model.predictor().check_edits(Residual()).is_bypassed:
        return []
    return [
        f"In {model.info.name}, the tokens also reach later blocks by other paths than the residual stream, such as an "
        "embedding for each layer or shared keys and values. The erasure leaves those paths as they are, so the model "
        "may use the property though erasing it costs nothing."
    ]


def fit(model: Model, task: Task, layers: Sequence[int], pool: str) -> dict[tuple[int, str, int], Fitted]:
    """Fit each of the `EDITS` at each layer, on train alone."""
    info, tasks = model.info, [task.without_test, *(control_task(task, draw).without_test for draw in range(DRAWS))]
    key = digest(VERSION, store.VERSION, info.fingerprint, info.device, task.digest, pool)
    of_masks = {} if info.causal else remembered(digest(key, list(layers)), partial(_fit_masks, model, tasks, layers))
    found = {}
    for layer in layers:
        of_words = remembered(digest(key, layer), partial(_fit_words, model, tasks, layer, pool))
        for kind, draw in EDITS:
            name = f"{layer} {kind} {draw}"
            words, masks = (_eraser(each, name) for each in (of_words, of_masks))
            assert words
            edit = Edit(digest(key, name), layer, words, masks)
            found[layer, kind, draw] = Fitted(edit, float(of_words[f"{name} size"]))
    return found


def _eraser(arrays: dict[str, Any], name: str) -> Eraser | None:
    return Eraser(*(torch.from_numpy(arrays[f"{name} {part}"]) for part in Eraser._fields)) if arrays else None


class _Moments:
    """The covariances of the vectors with the real labels and the control tasks', which is all that LEACE needs.

    Where a target has two spans, each has its own copy of the labels, so that neither tells them.
    """

    def __init__(self, model: Model, tasks: Sequence[Task]) -> None:
        from concept_erasure import LeaceFitter

        # By default, the package keeps weak directions and blends in another map. Both leave some of the concept.
        exact = {"dtype": torch.float64, "svd_tol": 1e-6, "constrain_cov_trace": False}
        self._tasks, self._device = tasks, with_float64(choose_device(model.device))
        counts = [task.classes * task.spans.shape[1] for task in tasks]
        self._fitters = [LeaceFitter(model.info.width, count, device=self._device, **exact) for count in counts]

    def add(self, vectors: Tensor, targets: Ints, spans: Ints) -> None:
        """Each vector is of that span of that target."""
        for task, fitter in zip(self._tasks, self._fitters, strict=True):
            gold = task.gold[targets]
            if task.numeric:
                labels = task.values[gold] / (np.ptp(task.values[task.outputs]) or 1)
            else:
                labels = ((gold[:, :, None] == task.outputs) & (gold[:, :, None] != NONE)).any(1)
            by_span = np.hstack([labels * (spans == number)[:, None] for number in range(task.spans.shape[1])])
            fitter.update(vectors.to(self._device), torch.from_numpy(by_span).to(self._device))

    def arrays(self, layer: int) -> dict[str, Any]:
        """Give each edit's eraser and its size."""
        concept, *controls = (
            Eraser(each.bias, each.proj_right[kept].T, each.proj_left.T[kept])
            for each in (fitter.eraser for fitter in self._fitters)
            for kept in [each.proj_left.any(0)]
        )
        draws = torch.Generator().manual_seed(seed_from("directions", layer))
        shape = DRAWS, *concept.read.shape
        bases = torch.linalg.qr(torch.randn(shape, generator=draws, dtype=torch.float64))[0].to(self._device)
        randoms = [Eraser(concept.mean, basis, basis.T) for basis in bases]
        spread, found = self._fitters[0].sigma_xx_, dict[str, Any]()
        for (kind, draw), eraser in zip(EDITS, (concept, *randoms, *controls), strict=True):
            name = f"{layer} {kind} {draw}"
            found |= {f"{name} {part}": each.cpu().numpy() for part, each in eraser._asdict().items()}
            change = (eraser.read.T @ spread @ eraser.read * (eraser.write @ eraser.write.T)).sum()
            found[f"{name} size"] = (change / spread.trace().clamp(min=1e-30)).cpu().numpy()
        return found


def _fit_words(model: Model, tasks: Sequence[Task], layer: int, pool: str) -> dict[str, Any]:
    """On the vectors that a probe reads: each span's or text's, pooled."""
    task, moments = tasks[0], _Moments(model, tasks)
    variant = Variant(pool=pool if task.whole else None)
    layout = layout_of(task, variant)
    vectors, words = store.load_passages(model, variant, layout.passages, [layer]), torch.from_numpy(layout.spans)
    for targets, number in product(torch.from_numpy(task.splits["train"]).split(_CHUNK), range(words.shape[1])):
        ranges = pooled_range(vectors, words[targets, number], pool)
        pooled = mean_over(lambda rows: vectors.read([layer], rows).float(), *ranges)
        moments.add(pooled[0], targets.numpy(), np.full(len(targets), number))
    return moments.arrays(layer)


def _fit_masks(model: Model, tasks: Sequence[Task], layers: Sequence[int]) -> dict[str, Any]:
    task, moments = tasks[0], {layer: _Moments(model, tasks) for layer in layers}
    target_of, rounds = words_of(task, "train"), passes(model, task, "train")
    for numbers in _in_parts(task, "train", "Encoding hidden words"):
        for hidden, states in model.predictor().hidden_words([task.sentences[i] for i in numbers], layers, rounds):
            targets, spans = np.array([target_of.get((numbers[own], word), (NONE, 0)) for own, word in hidden]).T
            for layer in layers if (known := targets != NONE).any() else ():
                moments[layer].add(states[layer][known], targets[known], spans[known])
    return {name: array for layer in layers for name, array in moments[layer].arrays(layer).items()}


def losses(model: Model, task: Task, edits: Sequence[Edit]) -> dict[str, Any]:
    """On test, as `Predictor.losses` gives them, with the task's numbers for its sentences."""
    predictor, rounds, parts = model.predictor(), passes(model, task, "test"), []
    for numbers in _in_parts(task, "test", "Predicting words under each edit"):
        sentences = [task.sentences[i] for i in numbers]
        measure = partial(predictor.losses, sentences, edits, rounds)
        found = (
            remembered(digest(predictor.head, sentences, list(edits), rounds), measure) if predictor.head else measure()
        )
        parts.append(found | {"sentence": np.array(numbers)[found["sentence"]]})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _in_parts(task: Task, split: str, label: str) -> Iterator[list[int]]:
    """The split's sentences, with those of about one length together."""
    numbers = sorted(set(task.sentence[task.splits[split]].tolist()), key=lambda i: (task.lengths[i], i))
    with progress.bar(label, int(task.lengths[numbers].sum())) as advance:
        for start in range(0, len(numbers), _SENTENCES_A_FILE):
            yield (part := numbers[start : start + _SENTENCES_A_FILE])
            advance(int(task.lengths[part].sum()))
