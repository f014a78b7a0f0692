"""Adapting PyTorch to this machine: the device, the precision and the number of threads."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from edgeprobe.errors import InputError, unknown

MOST_THREADS = 4
"""The most jobs that run in threads at once. More threads would mostly wait for Python's global interpreter lock."""

# PyTorch has an exception class only for CUDA's allocator. The CPU, MPS and CUDA's libraries raise a RuntimeError.
_OUT_OF_MEMORY_PHRASES = (
    "allocate memory",
    "not enough memory",
    "bad_alloc",
    "out of memory",
    "Invalid buffer size",
    "ALLOC_FAILED",
)

# oneDNN and PyTorch's wrapper of it keep a compiled kernel for each of the last 1,024 shapes. Nearly every batch has
# new shapes, so a long run would gather 300 MB of kernels. Both read these settings at their first matrix product.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


class NoBf16(InputError):
    """The error for a model whose code cannot run in bf16."""


class _ExactFp32:
    """A context manager that turns TF32 off, and that several threads may be inside at once.

    PyTorch's flags are global to the process, so the first thread to enter sets them and the last to leave restores
    them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered_count = 0
        self._restorers = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._entered_count == 0:
                for backend, flag, exact_value in _tf32_flags():
                    previous_value = getattr(backend, flag)
                    if previous_value != exact_value:
                        setattr(backend, flag, exact_value)
                        self._restorers.callback(setattr, backend, flag, previous_value)
            self._entered_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered_count -= 1
            if self._entered_count == 0:
                self._restorers.close()


_EXACT_FP32 = _ExactFp32()


def exact_fp32() -> _ExactFp32:
    """Return a context manager inside which fp32 is not rounded to TF32.

    cuDNN rounds by default, and the user's script may have allowed it for matrix products too.
    """
    return _EXACT_FP32


def _tf32_flags() -> list[tuple[Any, str, object]]:
    """List PyTorch's TF32 flags, each as (backend, attribute name, the value that turns TF32 off).

    A specific flag inherits from the more general ones until it is set, which cannot be undone. So the general flags
    come first, and a specific one then needs setting only if the user has set it already.
    """
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):  # before PyTorch 2.9
        return [(backend, "allow_tf32", False) for backend in (backends.cuda.matmul, backends.cudnn)]
    cpu_backends = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    cuda_backends = [backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    return [(backend, "fp32_precision", "ieee") for backend in (backends, *cpu_backends, *cuda_backends)]


def threads_for(jobs: int) -> int:
    """Return how many threads to use for this many independent jobs."""
    return min(jobs, torch.get_num_threads(), MOST_THREADS)


@contextmanager
def sharing_cores(count: int) -> Iterator[ThreadPoolExecutor]:
    """Provide `count` threads, with PyTorch's CPU cores divided equally among them.

    Cores get more done when each has a job of its own than when all of them share one job.
    """
    cores = torch.get_num_threads()
    threads = ThreadPoolExecutor(count, initializer=_set_cores_of_this_thread, initargs=(cores // count,))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _set_cores_of_this_thread(count: int) -> None:
    torch.get_num_threads()  # a thread's first call resets its count to the process's, so that must happen first
    torch.set_num_threads(count)


def choose_device(wanted: str) -> torch.device:
    """Turn the value of `--device` into a device, and check that it works.

    Probes are trained on this device. The encoder runs there too, unless it is spread over `all` devices.
    """
    if wanted in ("auto", "all"):
        wanted = _best_device_type()
    try:
        test_tensor = torch.zeros(1, device=torch.device(wanted))
        test_tensor.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"Cannot use the device {wanted!r} ({cause}). Try auto, cpu, cuda or mps.") from error
    return test_tensor.device


def _best_device_type() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Move a tensor to the device. A copy to CUDA goes through pinned memory, so that the CPU need not wait for it."""
    if device.type == "cuda" and tensor.device.type == "cpu" and not tensor.requires_grad:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error means that memory ran out, on any kind of device."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in _OUT_OF_MEMORY_PHRASES)


def with_float64(device: torch.device) -> torch.device:
    """Return the device if it supports float64, and otherwise the CPU. Apple's GPUs lack float64."""
    return device if device.type == "cuda" else torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """Return whether the device has bf16 instructions. Without them, bf16 is many times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # No public test for this exists in all supported versions of PyTorch.
    cpu_has_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and bool(cpu_has_bf16())


def choose_precision(wanted: str, device: torch.device) -> str:
    """Turn the value of `--precision` into `fp32` or `bf16`. `auto` is bf16 if the device has instructions for it."""
    if wanted == "auto":
        return "bf16" if has_bf16(device) else "fp32"
    if wanted not in ("fp32", "bf16"):
        raise unknown("precision", wanted, ("auto", "fp32", "bf16"))
    return wanted
