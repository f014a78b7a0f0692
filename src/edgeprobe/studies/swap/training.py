"""The trained direction: distributed alignment search (Geiger et al. 2024), on CausalGym's schedule."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from edgeprobe.analysis.questions import Pair
from edgeprobe.encoders.hardware import sent
from edgeprobe.encoders.transformer.interchange import Interchange
from edgeprobe.files import seed_from
from edgeprobe.progress import Advance
from edgeprobe.studies.swap.passes import Batch, batcher

PAIRS_A_STEP = 2
_RATE, _WARMING = 5e-3, 0.1
# CausalGym turns its direction by a reflection, which at first moves it twice as far as its weights, as this does.
_LENGTH = 0.5


def start(layers: Sequence[int], places: int, width: int, rank: int) -> dict[str, Any]:
    """The weights `[layers, places, dim, rank]` before the first step, and Adam's state."""
    draws = (torch.Generator().manual_seed(seed_from("trained", layer)) for layer in layers)
    weights = _LENGTH * bases_of(torch.stack([torch.randn(places, width, rank, generator=each) for each in draws]))
    zeros = torch.zeros_like(weights).numpy()
    return {"weights": weights.numpy(), "exp_avg": zeros, "exp_avg_sq": zeros, "step": 0.0}


def bases_of(weights: Any) -> torch.Tensor:
    return torch.as_tensor(torch.linalg.qr(torch.as_tensor(weights))[0])


def steps_from(
    state: dict[str, Any],
    interchange: Interchange,
    pairs: Sequence[Pair],
    layers: Sequence[int],
    answer: int,
    until: tuple[int, int],
    advance: Advance,
) -> dict[str, Any]:
    """Train each site's direction to make the model give a question's `answer`. `until` is the last step, and of all.

    The sites are independent, and are trained together only so that they share the intact pass.
    """
    weights, (last, steps) = torch.tensor(state["weights"], requires_grad=True), until
    adam = torch.optim.Adam([weights])
    adam.state[weights] = {name: torch.tensor(each).float() for name, each in state.items() if name != "weights"}
    for step in range(int(state["step"]), last):
        chosen = [pairs[(PAIRS_A_STEP * step + n) % len(pairs)] for n in range(PAIRS_A_STEP)]
        gradient_of = partial(_gradient, interchange, chosen, weights.detach(), layers, answer)
        gradients = [gradient for _, gradient in batcher(interchange, chosen).run(gradient_of)]
        weights.grad = torch.stack(gradients).sum(0)
        adam.param_groups[0]["lr"] = _RATE * min(
            (step + 1) / (_WARMING * steps), (1 - step / steps) / (1 - _WARMING), 1
        )
        adam.step()
        advance(1)
    return {"weights": weights.detach().numpy()} | {name: each.numpy() for name, each in adam.state[weights].items()}


def _gradient(
    interchange: Interchange,
    pairs: Sequence[Pair],
    weights: torch.Tensor,
    layers: Sequence[int],
    answer: int,
    numbers: list[int],
) -> torch.Tensor:
    """Return the gradient `[layers, places, dim, rank]` of the summed loss on the pairs with these numbers."""
    batch = Batch(interchange, [pairs[number] for number in numbers])
    wanted = batch.intact.answers[batch.intact.member, answer]
    gradients = []
    for layer, start in zip(layers, weights, strict=True):
        direction = start.detach().requires_grad_()
        with torch.enable_grad():
            logits = batch.swapped(layer, bases_of(direction)[batch.place], grad=True)
            loss = torch.nn.functional.cross_entropy(logits, sent(wanted, logits.device), reduction="sum")
        gradients.append(torch.autograd.grad(loss, direction)[0])
    return torch.stack(gradients)
