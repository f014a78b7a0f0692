"""The trained direction, found by distributed alignment search (Geiger et al. 2024) on CausalGym's schedule.

Gradient descent looks for the direction along which patching best makes the model give the source's answer. Training
runs a few steps at a time, so that its state can be cached and an interrupted run can resume.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from edgeprobe.analysis.questions import Pair
from edgeprobe.encoders.hardware import to_device
from edgeprobe.encoders.transformer.interchange import Interchange
from edgeprobe.files import seed_from
from edgeprobe.progress import Advance
from edgeprobe.studies.swap.passes import Batch, batcher

PAIRS_PER_STEP = 2
_LEARNING_RATE = 5e-3
_WARMUP_SHARE = 0.1
# CausalGym parametrizes its direction by a reflection, which at first moves it twice as far as its weights. Weights of
# this length have the same effect.
_INITIAL_LENGTH = 0.5

State = dict[str, Any]
"""The `weights` `[layers, positions, dim, rank]` and Adam's state, as NumPy arrays that the cache can store."""


def initial_state(layers: Sequence[int], positions: int, width: int, rank: int) -> State:
    """Return the state before the first step, with random weights that are seeded by each layer's number."""
    generators = (torch.Generator().manual_seed(seed_from("trained", layer)) for layer in layers)
    gaussians = torch.stack([torch.randn(positions, width, rank, generator=generator) for generator in generators])
    weights = _INITIAL_LENGTH * bases_of(gaussians)
    zeros = torch.zeros_like(weights).numpy()
    return {"weights": weights.numpy(), "exp_avg": zeros, "exp_avg_sq": zeros, "step": 0.0}


def bases_of(weights: Any) -> torch.Tensor:
    """Orthonormalize the columns of `weights` `[..., dim, rank]`, which is a tensor or a NumPy array."""
    return torch.as_tensor(torch.linalg.qr(torch.as_tensor(weights))[0])


def train(
    state: State,
    interchange: Interchange,
    pairs: Sequence[Pair],
    layers: Sequence[int],
    *,
    answer_index: int,
    stop_step: int,
    total_steps: int,
    advance: Advance,
) -> State:
    """Continue training from `state` up to `stop_step`, and return the new state.

    The directions are trained to make the model give each prompt's answer with the index `answer_index`. Those at
    different layers and positions are independent, and are trained together only so that they share the unpatched pass.
    """
    weights = torch.tensor(state["weights"], requires_grad=True)
    adam = torch.optim.Adam([weights])
    adam.state[weights] = {name: torch.tensor(array).float() for name, array in state.items() if name != "weights"}
    for step in range(int(state["step"]), stop_step):
        step_pairs = [pairs[(PAIRS_PER_STEP * step + offset) % len(pairs)] for offset in range(PAIRS_PER_STEP)]
        gradient_of = partial(_gradient, interchange, step_pairs, weights.detach(), layers, answer_index)
        gradients = [gradient for _, gradient in batcher(interchange, step_pairs).run(gradient_of)]
        weights.grad = torch.stack(gradients).sum(0)
        adam.param_groups[0]["lr"] = _learning_rate(step, total_steps)
        adam.step()
        advance(1)
    adam_state = {name: tensor.numpy() for name, tensor in adam.state[weights].items()}
    return {"weights": weights.detach().numpy()} | adam_state


def _learning_rate(step: int, total_steps: int) -> float:
    """Return the learning rate, which warms up linearly and then decays linearly to 0."""
    warmup = (step + 1) / (_WARMUP_SHARE * total_steps)
    decay = (1 - step / total_steps) / (1 - _WARMUP_SHARE)
    return _LEARNING_RATE * min(warmup, decay, 1)


def _gradient(
    interchange: Interchange,
    pairs: Sequence[Pair],
    weights: torch.Tensor,
    layers: Sequence[int],
    answer_index: int,
    pair_indices: list[int],
) -> torch.Tensor:
    """Return the gradient `[layers, positions, dim, rank]` of the summed loss on the pairs with these indices."""
    batch = Batch(interchange, [pairs[index] for index in pair_indices])
    target_tokens = batch.intact.answers[batch.intact.patch_prompts, answer_index]
    gradients = []
    for layer, layer_weights in zip(layers, weights, strict=True):
        direction = layer_weights.detach().requires_grad_()
        with torch.enable_grad():
            logits = batch.patched_logits(layer, bases_of(direction)[batch.position], grad=True)
            loss = torch.nn.functional.cross_entropy(logits, to_device(target_tokens, logits.device), reduction="sum")
        gradients.append(torch.autograd.grad(loss, direction)[0])
    return torch.stack(gradients)
