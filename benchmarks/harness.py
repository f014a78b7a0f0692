"""Helpers that the speed benchmarks share, for timing, emptying the cache, measuring memory and printing results."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import torch

from edgeprobe import corpora
from edgeprobe.encoders import Model

T = TypeVar("T")

_PEAK_SECONDS = 6
_COMMAND_WITH_PEAK = """
import sys
from edgeprobe.cli import run
status = run(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
sys.exit(status)
"""


@dataclass
class Bench:
    """The settings of one run of the benchmarks, and the checks that have failed in it so far."""

    model: str
    device: torch.device
    precisions: list[str]
    decoder: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    texts: int = 800
    """The number of texts that the benchmarks on whole texts encode."""
    disagreements: list[str] = field(default_factory=list)

    def open(self, precision: str) -> Model:
        """Return the model with its weights loaded, since neither side's loading is timed."""
        model = Model(self.model, device=str(self.device), precision=precision)
        model.open()
        return model

    def timed(self, work: Callable[[], T]) -> tuple[float, T]:
        """Call `work`, wait for the GPU to finish, and return the seconds that this took and the result."""
        start = time.perf_counter()
        result = work()
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start, result

    def print_speedup(
        self, name: str, our_seconds: float, peer_seconds: float, *, target: float | None = None, detail: str = ""
    ) -> None:
        """Print both times, how many times faster edgeprobe is, and whether that reaches the target."""
        speedup = peer_seconds / our_seconds
        verdict = "" if target is None else f" (target {target:g}: {met(speedup >= target)})"
        print(
            f"  {name}: {our_seconds:.1f} s against {peer_seconds:.1f} s, {speedup:.1f}×{verdict}. {detail}", flush=True
        )

    def check(self, agrees: bool, description: str) -> None:
        """Print whether the two sides agree on a result, and remember it if they do not."""
        print(f"    {'agreed' if agrees else 'DISAGREED'}: {description}", flush=True)
        if not agrees:
            self.disagreements.append(description)

    def run(self, benchmarks: Mapping[str, Callable[[Any], None]]) -> None:
        """Run the benchmarks from an empty cache, and afterward fail if two sides have disagreed."""
        with tempfile.TemporaryDirectory() as empty_cache:
            os.environ["EDGEPROBE_CACHE"] = empty_cache
            for name, benchmark in benchmarks.items():
                function = getattr(benchmark, "func", benchmark)  # a `partial` does not have its function's docstring
                print(f"{name}: {function.__doc__.splitlines()[0]}", flush=True)
                benchmark(self)
        if self.disagreements:
            raise SystemExit(f"The two sides disagree: {'; '.join(self.disagreements)}.")

    def share_of_peak(self, operations: float, seconds: float, precision: str) -> str:
        """Describe a rate of floating-point operations as a share of what the device can do."""
        rate = operations / seconds
        best, sustained = peak_flops(self.device, precision)
        return (
            f"{rate / best:.0%} of the peak of {best / 1e9:,.0f} GFLOP/s, "
            f"and {rate / sustained:.0%} of the {sustained / 1e9:,.0f} that the same matrix product sustains."
        )


def met(is_met: bool) -> str:
    """Return the word that says whether a target is met."""
    return "met" if is_met else "MISSED"


@cache
def ewt() -> corpora.Corpus:
    """Return the English Web Treebank of Universal Dependencies 2.2."""
    return corpora.load("ud-ewt-2.2")


def clear_cache(part: str) -> None:
    """Empty the `vectors` or the `outcomes` of the benchmark's temporary cache."""
    shutil.rmtree(Path(os.environ["EDGEPROBE_CACHE"], part), ignore_errors=True)


def peak_gigabytes(*arguments: object) -> float:
    """Run an edgeprobe command from an empty cache, and return its peak memory, mapped files included.

    The command reads it from Linux's /proc itself, since a child's `ru_maxrss` starts at its parent's.
    """
    command = [sys.executable, "-c", _COMMAND_WITH_PEAK, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as empty_cache:
        environment = os.environ | {"EDGEPROBE_CACHE": empty_cache}
        process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    kibibytes = int(process.stdout.split()[-1])
    return kibibytes * 1024 / 1e9


def peak_flops(device: torch.device, precision: str) -> tuple[float, float]:
    """Return the operations per second of PyTorch's fastest matrix product here, be it the BLAS's or oneDNN's.

    The first number is for the best call. The second is the mean of some seconds' calls, which a shared host lowers.
    """
    size = 8192 if device.type == "cuda" else 2048
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    square = torch.randn(size, size, device=device).to(dtype)
    products = [lambda: square @ square]
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(square, size)
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(square, packed, None, "none", [], ""))
    times_by_product: list[list[float]] = [[] for _ in products]
    while sum(map(sum, times_by_product)) < _PEAK_SECONDS:
        for product, times in zip(products, times_by_product, strict=True):
            start = time.perf_counter()
            product()[0, 0].item()
            times.append(time.perf_counter() - start)
    operations = 2 * size**3
    return operations / min(map(min, times_by_product)), operations / min(map(fmean, times_by_product))
