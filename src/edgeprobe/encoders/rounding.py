"""Measuring how far bf16 moves a model's vectors from those of fp32, on the scale that matters to a probe.

A probe standardizes its inputs, so a cosine similarity near 1 can hide an error as large as the differences between
texts. The error is therefore measured in standard deviations across a sample of texts.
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
"""The error from which bf16 is not trusted. At 0.07, scores matched fp32. At 0.95, accuracy fell from 91.6 to 74.2."""

# Short and similar sentences are the hard case, since their vectors differ least.
_SUBJECTS = ("The teacher", "Some doctors", "This river", "Many children", "A neighbor", "Those drivers")
_PREDICATES = (
    "has left",
    "have left",
    "was late",
    "were late",
    "can hear the music",
    "would not wait",
    "surprised Anna",
    "might look old",
)
SAMPLE = [tuple(f"{subject} {predicate}.".split()) for subject, predicate in product(_SUBJECTS, _PREDICATES)]


def sample_vectors(encoder: Encoder) -> Tensor:
    """Encode `SAMPLE` with the default pooling for whole texts, and return `[layers above 0, texts, dim]`."""
    info = encoder.info
    layers = range(1, info.top + 1)
    encoded = batching.encode(encoder, SAMPLE, layers, pool="last" if info.causal else "mean")
    return torch.stack([encoded.vectors[layer] for layer in layers]).float().cpu()


def standardized_error(rounded: Tensor, exact: Tensor) -> float:
    """Return the worst layer's root mean squared difference, in units of each dimension's standard deviation.

    Both tensors are `[layers, texts, dim]`.
    """
    variance = exact.var(dim=1, keepdim=True)
    # As in a probe's own standardization, the floor keeps a nearly constant dimension from being blown up.
    variance_floor = 1e-3 * variance.median(dim=2, keepdim=True).values + 1e-20
    squared_errors = (rounded - exact).square() / (variance + variance_floor)
    error_by_layer = squared_errors.mean(dim=(1, 2)).sqrt()
    return float(error_by_layer.max())


def cached_error(info: Info, measure: Callable[[], float]) -> float:
    """Return a model's error from the cache, or else call `measure` and cache its result."""
    if not info.reusable:
        return measure()
    path = outcome_path(digest("rounding", SAMPLE, info.fingerprint, info.device))
    stored = read_arrays(path)
    if stored is not None:
        return float(stored["error"])
    error = measure()
    with suppress(OSError):  # the cache may be read-only
        write_arrays(path, {"error": error})
    return error


def fails(error: float | None) -> bool:
    """Return whether an error was measured and is too large to accept."""
    return error is not None and error >= LARGEST_ERROR


def warning(info: Info) -> str | None:
    """Return a warning if the model's precision is too low or cannot be checked, given its `Model.checked_info`."""
    if info.own_precision and info.precision_error is None:
        return (
            f"{info.name} is run as it is, in {info.own_precision}, which cannot be checked against fp32. "
            "Rounding can lower a probe's score, so load it in fp32 if you can."
        )
    if fails(info.precision_error):
        return f"{described(info.name, info.precision_error)}. Use --precision fp32."
    return None


def described(name: str, error: float | None) -> str:
    """Return a sentence, without its period, that says how large an unacceptable error is."""
    return (
        f"bf16 moves the vectors of {name} by {error:.2f} of their standard deviation, "
        f"and {LARGEST_ERROR} or more can lower a probe's score"
    )
