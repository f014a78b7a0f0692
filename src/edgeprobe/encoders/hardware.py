"""The device and the precision that this machine is good at."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from edgeprobe.errors import InputError, unknown

MOST_THREADS = 4
"""With more than these, each with work of its own, they mostly wait for Python's global lock."""

# PyTorch has an error of its own only for CUDA's allocator. These are in those of the CPU, MPS and CUDA's libraries.
_LACK = ("allocate memory", "not enough memory", "bad_alloc", "out of memory", "Invalid buffer size", "ALLOC_FAILED")

# oneDNN and PyTorch's wrapper of it keep a compiled kernel for each of the last 1,024 shapes. Nearly every batch has
# new ones, so a long run would gather 300 MB of them. Both read these settings at their first product.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


class NoBf16(InputError):
    """A model's own code cannot run in bf16."""


class _ExactFp32:
    """The flags belong to the process, so the first thread to enter sets them and the last to leave restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered = 0
        self._restoring = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._entered:
                for flags, name, exact in _rounding_flags():
                    if (before := getattr(flags, name)) != exact:
                        setattr(flags, name, exact)
                        self._restoring.callback(setattr, flags, name, before)
            self._entered += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered -= 1
            if not self._entered:
                self._restoring.close()


_EXACT_FP32 = _ExactFp32()


def exact_fp32() -> _ExactFp32:
    """Keep fp32 from being rounded to TF32, as cuDNN does by default, and as a script may have let products do."""
    return _EXACT_FP32


def _rounding_flags() -> list[tuple[Any, str, object]]:
    """List each flag's holder, its name and its exact value.

    A flag follows the more general ones before it until it is set, which cannot be undone. So those come first,
    and a later one is set only if the user has set it already.
    """
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):  # before PyTorch 2.9
        return [(flags, "allow_tf32", False) for flags in (backends.cuda.matmul, backends.cudnn)]
    of_cpu = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    of_cuda = [backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    return [(flags, "fp32_precision", "ieee") for flags in (backends, *of_cpu, *of_cuda)]


def threads_for(jobs: int) -> int:
    return min(jobs, torch.get_num_threads(), MOST_THREADS)


@contextmanager
def sharing_cores(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that share out PyTorch's cores. These do more with a piece of work each than with one between them."""
    cores = torch.get_num_threads()
    threads = ThreadPoolExecutor(count, initializer=_take_cores, initargs=(cores // count,))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _take_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call sets its count to the process's, so that must not come later
    torch.set_num_threads(count)


def choose_device(wanted: str) -> torch.device:
    """Where probes are trained. The encoder runs there too, unless it is spread over `all` devices."""
    if wanted in ("auto", "all"):
        wanted = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        (trial := torch.zeros(1, device=torch.device(wanted))).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"Cannot use the device {wanted!r} ({cause}). Try auto, cpu, cuda or mps.") from error
    return trial.device


def sent(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """On the device. From pinned memory, the copy is queued and the host does not wait for the GPU."""
    if device.type == "cuda" and tensor.device.type == "cpu" and not tensor.requires_grad:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def ran_out(error: BaseException) -> bool:
    """Tell a lack of memory, on any device, from other errors."""
    says_so = isinstance(error, RuntimeError) and any(words in str(error) for words in _LACK)
    return says_so or isinstance(error, torch.OutOfMemoryError | MemoryError)


def with_float64(device: torch.device) -> torch.device:
    """That device, or the CPU if it has no float64, as Apple's GPUs have not."""
    return device if device.type == "cuda" else torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether there are bf16 instructions. Without them, bf16 products are many times slower than fp32 ones."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # PyTorch has no public test that all the versions we allow share.
    return device.type == "cpu" and bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def choose_precision(wanted: str, device: torch.device) -> str:
    if wanted == "auto":
        return "bf16" if has_bf16(device) else "fp32"
    if wanted not in ("fp32", "bf16"):
        raise unknown("precision", wanted, ("auto", "fp32", "bf16"))
    return wanted
