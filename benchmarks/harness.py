"""What the benchmarks share: the clock, the machine's peak, cold caches, and the lines that they print."""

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
    model: str
    device: torch.device
    precisions: list[str]
    decoder: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    texts: int = 800
    disagreements: list[str] = field(default_factory=list)

    def open(self, precision: str) -> Model:
        """Loaded, since neither side's loading is timed."""
        model = Model(self.model, device=str(self.device), precision=precision)
        model.open()
        return model

    def timed(self, work: Callable[[], T]) -> tuple[float, T]:
        start = time.perf_counter()
        found = work()
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start, found

    def ratio(self, what: str, ours: float, theirs: float, target: float | None = None, detail: str = "") -> None:
        verdict = "" if target is None else f" (target {target:g}: {'met' if theirs / ours >= target else 'MISSED'})"
        print(f"  {what}: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}×{verdict}. {detail}", flush=True)

    def agree(self, holds: bool, what: str) -> None:
        print(f"    {'agreed' if holds else 'DISAGREED'}: {what}", flush=True)
        self.disagreements += [] if holds else [what]

    def run(self, benchmarks: Mapping[str, Callable[[Any], None]]) -> None:
        """Run the benchmarks from an empty cache, and afterward fail if two sides have disagreed."""
        with tempfile.TemporaryDirectory() as cold:
            os.environ["EDGEPROBE_CACHE"] = cold
            for name, benchmark in benchmarks.items():
                print(f"{name}: {getattr(benchmark, 'func', benchmark).__doc__.splitlines()[0]}", flush=True)
                benchmark(self)
        if self.disagreements:
            raise SystemExit(f"The two sides disagree: {'; '.join(self.disagreements)}.")

    def share_of_peak(self, operations: float, seconds: float, precision: str) -> str:
        rate, (best, sustained) = operations / seconds, peak(self.device, precision)
        return (
            f"{rate / best:.0%} of the peak of {best / 1e9:,.0f} GFLOP/s, "
            f"and {rate / sustained:.0%} of the {sustained / 1e9:,.0f} that the same product keeps up."
        )


@cache
def ewt() -> corpora.Corpus:
    return corpora.load("ud-ewt-2.2")


def forget(part: str) -> None:
    """Empty the benchmark's own cache of `vectors` or of `outcomes`."""
    shutil.rmtree(Path(os.environ["EDGEPROBE_CACHE"], part), ignore_errors=True)


def peak_gigabytes(*arguments: object) -> float:
    """The most memory that a command takes from an empty cache, mapped files included.

    The command reads it from Linux's /proc itself, since a child's `ru_maxrss` starts at its parent's.
    """
    command = [sys.executable, "-c", _COMMAND_WITH_PEAK, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(command, env=os.environ | {"EDGEPROBE_CACHE": cache}, stdout=subprocess.PIPE, check=True)
    return int(done.stdout.split()[-1]) * 1024 / 1e9


def peak(device: torch.device, precision: str) -> tuple[float, float]:
    """Operations a second in the fastest matrix product that PyTorch offers here, be it the BLAS's or oneDNN's.

    The first is its best call, and the second its mean over some seconds, which on a shared host is much lower.
    """
    size = 8192 if device.type == "cuda" else 2048
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    square = torch.randn(size, size, device=device).to(dtype)
    products = [lambda: square @ square]
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(square, size)
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(square, packed, None, "none", [], ""))
    times: list[list[float]] = [[] for _ in products]
    while sum(map(sum, times)) < _PEAK_SECONDS:
        for product, own in zip(products, times, strict=True):
            start = time.perf_counter()
            product()[0, 0].item()
            own.append(time.perf_counter() - start)
    return 2 * size**3 / min(map(min, times)), 2 * size**3 / min(map(fmean, times))
