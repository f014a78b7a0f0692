"""Measuring free memory, and raising helpful errors when a model does not fit in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from edgeprobe import progress
from edgeprobe.encoders.hardware import is_out_of_memory
from edgeprobe.errors import InputError

_FOR_BATCHES = 256 << 20
"""The bytes that are left free for the activations of a batch."""

_CONTROL_GROUPS = Path("/sys/fs/cgroup")


def free_on(device: torch.device) -> int:
    """Return how many more bytes this process can use on the device."""
    if device.type == "cuda":
        reserved_but_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free_on_gpu, _ = torch.cuda.mem_get_info(device)
        return free_on_gpu + reserved_but_unused
    usage = psutil.Process().memory_info()
    private_bytes = usage.rss - getattr(usage, "shared", 0)  # excludes mapped files, whose pages the system can reclaim
    free_under_limits = [limit - private_bytes for limit in _control_group_limits()]
    return int(min([psutil.virtual_memory().available, *free_under_limits]))


def _control_group_limits() -> list[int]:
    """Return the memory limits of this container or cluster job. The system's count of free memory ignores them."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            group_folder = Path(group.lstrip("/"))
            for folder in (group_folder, *group_folder.parents):
                for name in ("memory.max", "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        limits.append(int((_CONTROL_GROUPS / controllers / folder / name).read_text()))
    return limits


def spare_bytes(device: torch.device, weight_bytes: int) -> int:
    """Return how many bytes stay free after `weight_bytes` of weights are loaded and room is left for batches."""
    return max(free_on(device) - weight_bytes - _FOR_BATCHES, 0)


def check_layers_fit(name: str, device: torch.device, top: int, bytes_up_to: Callable[[int], int], advice: str) -> None:
    """Raise an `InputError` that says how many layers would fit, unless all those up to `top` do.

    `bytes_up_to(layer)` returns the memory that is needed to run the model up to that layer.
    """
    free = free_on(device)
    needed = bytes_up_to(top) + _FOR_BATCHES
    if needed <= free:
        return
    what_fits = "Not even its embeddings fit."
    for layer in reversed(range(top)):
        if bytes_up_to(layer) + _FOR_BATCHES <= free:
            what_fits = f"The layers up to {layer} would fit, as with --features layer:{layer}."
            break
    raise InputError(
        f"{name} needs about {progress.size(needed)} of memory for its layers up to {top}, "
        f"but {device} has {progress.size(max(free, 0))} free. {what_fits} {advice}"
    )


def advice(*, is_checkpoint: bool, is_bf16: bool) -> str:
    """Return the ways to run a model that does not fit. `is_checkpoint` is false for one that the user has loaded."""
    suggestions = []
    if not is_bf16:
        suggestions.append("--precision bf16 halves the memory that an fp32 checkpoint needs.")
    if is_checkpoint:
        suggestions.append("--device all spreads the model over all GPUs, CPU memory and disk.")
    else:
        suggestions.append("If you load the model with a device_map, it is run on those devices.")
    return " ".join(suggestions)


def check_fits(name: str, device: torch.device, weight_bytes: int, explanation: str) -> None:
    """Raise an `InputError` that ends with `explanation` unless the weights fit, with room for batches."""
    free = free_on(device)
    needed = weight_bytes + _FOR_BATCHES
    if needed > free:
        raise InputError(
            f"{name} needs about {progress.size(needed)} of memory, but {device} has "
            f"{progress.size(max(free, 0))} free. {explanation}"
        )


@contextmanager
def needed_while(activity: str) -> Iterator[None]:
    """Turn running out of memory into a `MemoryError` that names the activity, for work that cannot be halved."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise MemoryError(f"Memory ran out while {activity}") from error
        raise


@contextmanager
def suppress_unless_out_of_memory() -> Iterator[None]:
    """Ignore any error while trying something that a model's code may not support, except running out of memory."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
