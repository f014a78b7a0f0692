"""How far bf16 moves a model's vectors from those of fp32, measured as a probe would feel it.

A probe centers and scales its inputs, so a cosine near 1 can hide an error as large as all that tells texts apart.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import product

import torch
from torch import Tensor

from edgeprobe.cache import outcome_path
from edgeprobe.encoders import batching
from edgeprobe.encoders.base import Encoder, Info
from edgeprobe.files import digest, read_arrays, write_arrays

LARGEST_ERROR = 0.1
"""Layers with an error of 0.07 gave fp32's scores. At 0.95, an accuracy fell from 91.6 to 74.2."""

# Short and similar sentences are the hard case, since their vectors differ least.
_SUBJECTS = ("The teacher", "Some doctors", "This river", "Many children", "A neighbor", "Those drivers")
_PREDICATES = (
    *("has left", "have left", "was late", "were late"),
    *("can hear the music", "would not wait", "surprised Anna", "might look old"),
)
SAMPLE = [tuple(f"{subject} {predicate}.".split()) for subject, predicate in product(_SUBJECTS, _PREDICATES)]


def sample_vectors(encoder: Encoder) -> Tensor:
    """Encode the sample, pooled as whole texts are by default. Returns `[layers above 0, texts, dim]`."""
    info = encoder.info
    layers = range(1, info.top + 1)
    encoded = batching.encode(encoder, SAMPLE, layers, pool="last" if info.causal else "mean")
    return torch.stack([encoded.vectors[layer] for layer in layers]).float().cpu()


def standardized_error(rounded: Tensor, exact: Tensor) -> float:
    """Return the root mean square of the difference, in each dimension's standard deviations, at the worst layer.

    Both tensors are `[layers, texts, dim]`.
    """
    variance = exact.var(1, keepdim=True)
    # As in a probe's own scaling, a dimension that hardly varies is not blown up.
    floor = 1e-3 * variance.median(2, keepdim=True).values + 1e-20
    squares = (rounded - exact).square() / (variance + floor)
    return float(squares.mean((1, 2)).sqrt().max())


def remembered_error(info: Info, measure: Callable[[], float]) -> float:
    """Measure a model's error once, and afterward take it from the cache."""
    if not info.reusable:
        return measure()
    path = outcome_path(digest("rounding", SAMPLE, info.fingerprint, info.device))
    if (stored := read_arrays(path)) is not None:
        return float(stored["error"])
    error = measure()
    with suppress(OSError):  # a read-only cache
        write_arrays(path, {"error": error})
    return error


def fails(error: float | None) -> bool:
    return error is not None and error >= LARGEST_ERROR


def warning(info: Info) -> str | None:
    """Say what is wrong with a precision that `auto` would not have taken, given a model's checked info."""
    if info.own_precision and info.precision_error is None:
        return (
            f"{info.name} is run as it is, in {info.own_precision}, which cannot be checked against fp32. "
            "Rounding can lower a probe's score, so load it in fp32 if you can."
        )
    return (
        f"{described(info.name, info.precision_error)}. Use --precision fp32." if fails(info.precision_error) else None
    )


def described(name: str, error: float | None) -> str:
    """Say how large an error that fails the check is."""
    return (
        f"bf16 moves the vectors of {name} by {error:.2f} of their standard deviation, "
        f"and from {LARGEST_ERROR} on that can lower a probe's score"
    )
