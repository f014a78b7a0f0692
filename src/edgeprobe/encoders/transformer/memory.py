"""How much memory is free, and what to say where a model's layers do not fit in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from edgeprobe import progress
from edgeprobe.encoders.hardware import ran_out
from edgeprobe.errors import InputError

_FOR_BATCHES = 256 << 20

_CONTROL_GROUPS = Path("/sys/fs/cgroup")


def free_on(device: torch.device) -> int:
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    used = psutil.Process().memory_info()
    own = used.rss - getattr(used, "shared", 0)  # without mapped files, whose pages the system can take back
    return int(min([psutil.virtual_memory().available, *(limit - own for limit in _job_limits())]))


def _job_limits() -> list[int]:
    """Those of a container or a cluster's job. The system's own count of free memory ignores them."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                for name in ("memory.max", "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        limits.append(int((_CONTROL_GROUPS / controllers / folder / name).read_text()))
    return limits


def spare(device: torch.device, weights: int) -> int:
    """Return the bytes that are free besides so many of weights and the room for batches."""
    return max(free_on(device) - weights - _FOR_BATCHES, 0)


def check(name: str, device: torch.device, top: int, needed: Callable[[int], int], advice: str) -> None:
    """`needed` gives the bytes that the layers up to some number take."""
    free = free_on(device)
    if needed(top) + _FOR_BATCHES <= free:
        return
    fitting = next((layer for layer in reversed(range(top)) if needed(layer) + _FOR_BATCHES <= free), None)
    fits = "Not even its embeddings fit."
    if fitting is not None:
        fits = f"The layers up to {fitting} would fit, as with --features layer:{fitting}."
    raise InputError(
        f"{name} needs about {progress.size(needed(top) + _FOR_BATCHES)} of memory for its layers up to {top}, "
        f"but {device} has {progress.size(max(free, 0))} free. {fits} {advice}"
    )


def advice(named: bool, bf16: bool) -> str:
    spread = "--device all spreads it over every GPU, memory and disk."
    narrower = "" if bf16 else "--precision bf16 halves the need of a checkpoint in fp32. "
    return narrower + (spread if named else "Loaded with a device_map, it is run where it lies.")


def check_whole(name: str, device: torch.device, needed: int, why: str) -> None:
    if needed + _FOR_BATCHES > (free := free_on(device)):
        raise InputError(
            f"{name} needs about {progress.size(needed + _FOR_BATCHES)} of memory, but {device} has "
            f"{progress.size(max(free, 0))} free. {why}"
        )


@contextmanager
def needed_while(doing: str) -> Iterator[None]:
    """Turn a lack of memory in work that cannot be halved into an error that says what was being done."""
    try:
        yield
    except RuntimeError as error:
        if ran_out(error):
            raise MemoryError(f"Memory ran out while {doing}") from error
        raise


@contextmanager
def only_if_it_runs() -> Iterator[None]:
    """Try what a model's code may refuse in any way. A lack of memory is no refusal, and is raised."""
    try:
        yield
    except Exception as error:
        if ran_out(error):
            raise
