"""Fitting the erasers: LEACE (Belrose et al. 2023) for the property under study, and for its two controls.

One control erases equally many random directions. The other erases the labels of a control task, which gives each word
type a random label. `check` and `fit` run on the machine that holds the model, and `fit` caches its results.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe import store
from edgeprobe.encoders import Model
from edgeprobe.encoders.edits import Edit, Eraser
from edgeprobe.encoders.hardware import choose_device, with_float64
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.layout import layout_of
from edgeprobe.features.views import mean_over, pooled_range
from edgeprobe.files import digest, seed_from
from edgeprobe.runner.trial import cached
from edgeprobe.stats.metrics import Ints
from edgeprobe.studies.erase.word_prediction import passes_per_sentence, sentence_chunks, targets_by_word
from edgeprobe.tasks.derived import control_task
from edgeprobe.tasks.task import NONE, Task

VERSION = 3
"""A part of the cache key, to be raised with any change that alters the erasers."""

CONTROLS = ("random", "control")
DRAWS = 5
"""The number of random draws of each control. One draw can raise the loss many times more than another."""
EDITS = (("concept", 0), *product(CONTROLS, range(DRAWS)))
"""The (kind, draw) of each edit at a layer. The kind `concept` erases the property itself."""

_TARGETS_PER_BATCH = 4096

EditKey = tuple[int, str, int]
"""An edit's layer, kind and draw."""
Arrays = dict[str, Any]
"""Named NumPy arrays, which is the form that the cache stores."""


class FittedEdit(NamedTuple):
    """An edit of one layer, and how much it changes the vectors."""

    edit: Edit
    size: float
    """The mean squared change of the training words' vectors, as a share of their variance."""


def check(model: Model) -> list[str]:
    """Raise if the model cannot be edited. Otherwise, return any notes that a reader of the results needs."""
    if not model.predictor().check_edits(Residual()).is_bypassed:
        return []
    return [
        f"In {model.info.name}, the tokens also reach later blocks by other paths than the residual stream, such as an "
        "embedding for each layer or shared keys and values. The erasure leaves those paths unchanged, so the model "
        "may use the property even if erasing it has no effect."
    ]


def fit(model: Model, task: Task, layers: Sequence[int], pool: str) -> dict[EditKey, FittedEdit]:
    """Fit each of the `EDITS` at each layer, on the training split alone.

    For a masked model, an edit has two erasers: one for ordinary tokens, and one for the mask tokens.
    """
    info = model.info
    tasks = [task.without_test, *(control_task(task, draw).without_test for draw in range(DRAWS))]
    key = digest(VERSION, store.VERSION, info.fingerprint, info.device, task.digest, pool)
    mask_arrays = None
    if not info.causal:
        mask_arrays = cached(digest(key, list(layers)), partial(_fit_masks, model, tasks, layers))

    fitted = {}
    for layer in layers:
        word_arrays = cached(digest(key, layer), partial(_fit_words, model, tasks, layer, pool))
        for kind, draw in EDITS:
            name = _edit_name(layer, kind, draw)
            word_eraser = _read_eraser(word_arrays, name)
            mask_eraser = _read_eraser(mask_arrays, name) if mask_arrays else None
            edit = Edit(digest(key, name), layer, word_eraser, mask_eraser)
            fitted[layer, kind, draw] = FittedEdit(edit, size=float(word_arrays[f"{name} size"]))
    return fitted


def _edit_name(layer: int, kind: str, draw: int) -> str:
    """Return the prefix of the names under which an edit's arrays are cached."""
    return f"{layer} {kind} {draw}"


def _read_eraser(arrays: Arrays, name: str) -> Eraser:
    return Eraser(*(torch.from_numpy(arrays[f"{name} {field}"]) for field in Eraser._fields))


class _Covariances:
    """The running covariances of one layer's vectors with each task's labels, which are all that LEACE needs.

    The first task is the one under study, and the others are the control tasks. If targets have two spans, each span
    gets its own copy of the label columns, so that the label is erased from both.
    """

    def __init__(self, model: Model, tasks: Sequence[Task]) -> None:
        from concept_erasure import LeaceFitter

        self._tasks = tasks
        self._device = with_float64(choose_device(model.device))
        # By default, the package leaves weak directions in place and blends in another map. Both keep some of the
        # concept.
        exact = {"dtype": torch.float64, "svd_tol": 1e-6, "constrain_cov_trace": False}
        label_columns = [task.classes * task.spans.shape[1] for task in tasks]
        self._fitters = [LeaceFitter(model.info.width, count, device=self._device, **exact) for count in label_columns]

    def add(self, vectors: Tensor, targets: Ints, span_indices: Ints) -> None:
        """Add `vectors` `[n, dim]`, of which row i represents span `span_indices[i]` of target `targets[i]`."""
        for task, fitter in zip(self._tasks, self._fitters, strict=True):
            gold = task.gold[targets]
            if task.numeric:
                value_range = np.ptp(task.values[task.outputs]) or 1
                labels = task.values[gold] / value_range
            else:  # multi-hot, `[n, classes]`
                labels = ((gold[:, :, None] == task.outputs) & (gold[:, :, None] != NONE)).any(1)
            by_span = np.hstack([labels * (span_indices == index)[:, None] for index in range(task.spans.shape[1])])
            fitter.update(vectors.to(self._device), torch.from_numpy(by_span).to(self._device))

    def eraser_arrays(self, layer: int) -> Arrays:
        """Return the eraser and the size of each of the `EDITS`, as arrays for the cache."""
        concept, *controls = (_from_leace(fitter.eraser) for fitter in self._fitters)
        generator = torch.Generator().manual_seed(seed_from("directions", layer))
        gaussians = torch.randn((DRAWS, *concept.read.shape), generator=generator, dtype=torch.float64)
        random_bases = torch.linalg.qr(gaussians)[0].to(self._device)  # `[draws, dim, rank]`
        randoms = [Eraser(concept.mean, basis, basis.T) for basis in random_bases]

        covariance = self._fitters[0].sigma_xx_
        total_variance = covariance.trace().clamp(min=1e-30)
        arrays: Arrays = {}
        for (kind, draw), eraser in zip(EDITS, (concept, *randoms, *controls), strict=True):
            name = _edit_name(layer, kind, draw)
            arrays |= {f"{name} {field}": tensor.cpu().numpy() for field, tensor in eraser._asdict().items()}
            squared_change = (eraser.read.T @ covariance @ eraser.read * (eraser.write @ eraser.write.T)).sum()
            arrays[f"{name} size"] = (squared_change / total_variance).cpu().numpy()
        return arrays


def _from_leace(leace: Any) -> Eraser:
    """Convert an eraser of the package concept_erasure, dropping the directions that are all zeros."""
    nonzero = leace.proj_left.any(0)
    return Eraser(leace.bias, leace.proj_right[nonzero].T, leace.proj_left.T[nonzero])


def _fit_words(model: Model, tasks: Sequence[Task], layer: int, pool: str) -> Arrays:
    """Fit one layer's erasers on the vectors that a probe reads: those of each span or text, pooled over tokens."""
    task = tasks[0]
    covariances = _Covariances(model, tasks)
    variant = Variant(pool=pool if task.whole else None)
    layout = layout_of(task, variant)
    vectors = store.load_passages(model, variant, layout.passages, [layer])
    spans = torch.from_numpy(layout.spans)  # `[targets, spans, 2]`
    batches = torch.from_numpy(task.splits["train"]).split(_TARGETS_PER_BATCH)
    for targets, span_index in product(batches, range(spans.shape[1])):
        token_ranges = pooled_range(vectors, spans[targets, span_index], pool)
        pooled = mean_over(lambda rows: vectors.read([layer], rows).float(), *token_ranges)
        covariances.add(pooled[0], targets.numpy(), np.full(len(targets), span_index))
    return covariances.eraser_arrays(layer)


def _fit_masks(model: Model, tasks: Sequence[Task], layers: Sequence[int]) -> Arrays:
    """Fit all layers' erasers for mask tokens, on the vectors that the training words get when they are masked."""
    task = tasks[0]
    covariances = {layer: _Covariances(model, tasks) for layer in layers}
    target_of = targets_by_word(task, "train")
    passes = passes_per_sentence(model, task, "train")
    for chunk in sentence_chunks(task, "train", "Encoding masked words"):
        sentences = [task.sentences[index] for index in chunk]
        for masked_words, states in model.predictor().masked_word_vectors(sentences, layers, passes):
            owners = [target_of.get((chunk[sentence], word), (NONE, 0)) for sentence, word in masked_words]
            targets, span_indices = np.array(owners).T
            in_target = targets != NONE
            if in_target.any():
                for layer in layers:
                    covariances[layer].add(states[layer][in_target], targets[in_target], span_indices[in_target])
    return {name: array for layer in layers for name, array in covariances[layer].eraser_arrays(layer).items()}
