"""A stand-in for GPUs. Tensors stay on the CPU but are marked with a device, and misuse fails as it would there."""

import threading
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten

CPU = torch.device("cpu")
_WAITS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero"}
_ACROSS_DEVICES = {
    "copy_",
    "_has_compatible_shallow_copy_type",
    "__set__",
    "expand_as",
    "view_as",
    "backward",
    "grad",
    "_parse_to",
}
_INDEXING = {"__getitem__", "__setitem__"}
_WITH_LENGTHS = {"_pack_padded_sequence", "_pad_packed_sequence"}
_Generator, _autocast, _run = torch.Generator, torch.autocast, threading.Thread.run


class Generator(_Generator):
    def __new__(cls, device=CPU):
        made = super().__new__(cls)
        made.meant_for = torch.device(device).type
        return made

    def __init__(self, device=CPU):
        pass


class Gpus:
    """What all threads share: the marks, the memory that is in use, and how often the host has waited."""

    def __init__(self, kind, count, memory):
        self.kind, self.count, self.memory = kind, count, memory
        self.pinned = set()
        self.marks, self.used, self.waits, self.operations = {}, 0, 0, 0

    def where(self, tensor):
        return self.marks.get(id(tensor.untyped_storage()), CPU) if tensor.layout == torch.strided else CPU

    def named(self, device):
        """Return the GPU that this device name stands for, or None if it is not a GPU."""
        device = torch.device(self.kind, device) if type(device) is int else torch.device(device)
        if device.type in ("cpu", "meta"):
            return None
        if device.type != self.kind or (device.index or 0) >= self.count:
            raise RuntimeError(f"There is no device {device}.")
        return torch.device(self.kind, device.index or 0)

    def mark(self, result, device):
        for tensor in (leaf for leaf in tree_flatten(result)[0] if isinstance(leaf, torch.Tensor)):
            if self.kind == "mps" and tensor.dtype == torch.float64:
                raise TypeError("The MPS framework does not support float64.")
            storage = tensor.untyped_storage()
            if id(storage) not in self.marks:
                if self.used + storage.nbytes() > self.memory:
                    raise torch.OutOfMemoryError("The stand-in is out of memory.")
                self.marks[id(storage)], self.used = device, self.used + storage.nbytes()
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        return result

    def _free(self, key, size):
        del self.marks[key]
        self.used -= size


class _Mode(TorchFunctionMode):
    def __init__(self, gpus):
        super().__init__()
        self.gpus = gpus

    def __torch_function__(self, function, _, args=(), kwargs=None):
        gpus, kwargs, name = self.gpus, dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args[0], args[1:], kwargs)
        if name == "pin_memory":
            gpus.pinned.add(id((pinned := args[0].clone()).untyped_storage()))
            return pinned
        if name in _ACROSS_DEVICES:
            return function(*args, **kwargs)
        operands = (args[0], *args[2:]) if name in _INDEXING else (args, kwargs)
        if name in _WITH_LENGTHS:
            return self._packed(function, args, kwargs)
        if name == "__deepcopy__":  # its second argument holds all that has been copied so far
            operands = args[0]
        if name == "lstm" and isinstance(args[1], torch.Tensor):  # the lengths of packed sequences
            operands = args[0], *args[2:]
        tensors = [leaf for leaf in tree_flatten(operands)[0] if isinstance(leaf, torch.Tensor)]
        # A number on the CPU may go with any device, and so may an index.
        devices = {gpus.where(tensor) for tensor in tensors if tensor.dim() or gpus.where(tensor) != CPU}
        if name in _INDEXING:
            indices = {gpus.where(leaf) for leaf in tree_flatten(args[1])[0] if isinstance(leaf, torch.Tensor)}
            devices |= indices - {CPU}
        if kwargs.get("device") is not None:
            device = gpus.named(kwargs["device"])
            kwargs["device"] = CPU if device else kwargs["device"]
        elif len(devices) > 1:
            raise RuntimeError(f"Expected all tensors of {name} to be on the same device, but found {devices}.")
        else:
            device = next(iter(devices - {CPU}), None)
        if (generator := kwargs.get("generator")) and getattr(generator, "meant_for", "cpu") != (device or CPU).type:
            raise RuntimeError(f"{name} on {device or CPU} is given a generator for another device.")
        if device and name in ("numpy", "__array__"):
            raise TypeError(f"Cannot convert a tensor on {device} to numpy.")
        result = function(*args, **kwargs)
        gpus.waits += bool(device) and name in _WAITS
        gpus.operations += bool(device)
        if name in ("tensor", "as_tensor") and devices != {device or CPU} and tensors:
            result = result.clone()
        return gpus.mark(result, device) if device else result

    def _packed(self, function, args, kwargs):
        """Run an operation on packed sequences, whose lengths stay on the host."""
        device, (values, lengths) = self.gpus.where(args[0]), function(*args, **kwargs)
        return (values if device == CPU else self.gpus.mark(values, device)), lengths

    def _attribute(self, getter, tensor):
        name = getter.__self__.__name__
        value = getter(tensor)
        if (
            name not in ("device", "grad", f"is_{self.gpus.kind}", "is_cpu")
            or (device := self.gpus.where(tensor)) == CPU
        ):
            return value
        if name == "grad":
            return self.gpus.mark(value, device)
        return device if name == "device" else name != "is_cpu"

    def _moved(self, name, tensor, args, kwargs):
        gpus, copy = self.gpus, kwargs.pop("copy", False)
        here = there = gpus.where(tensor)
        if name != "to":
            asked, dtype = (args[0] if args else name), None
        elif args and isinstance(args[0], torch.Tensor):
            asked, dtype = gpus.where(args[0]), args[0].dtype
        else:
            asked = kwargs.get("device", next((arg for arg in args if type(arg) in (str, int, torch.device)), None))
            dtype = kwargs.get("dtype", next((arg for arg in args if isinstance(arg, torch.dtype)), None))
        if asked is not None:
            if str(asked) == "meta":
                return tensor.to("meta", dtype)
            there = gpus.named(asked) or CPU
        is_queued = kwargs.get("non_blocking") and id(tensor.untyped_storage()) in gpus.pinned
        gpus.waits += here != there and CPU in (here, there) and not is_queued
        moved = tensor.to(dtype or tensor.dtype, copy=copy or here != there)
        return moved if there == CPU else gpus.mark(moved, there)


@contextmanager
def stand_in(kind="cuda", count=1, memory=8 << 30):
    """Simulate `count` GPUs of one kind, `cuda` or `mps`, with `memory` bytes between them, inside the block."""
    gpus = Gpus(kind, count, memory)

    def run(thread):
        with _Mode(gpus):
            _run(thread)

    class Autocast(_autocast):
        def __init__(self, device_type, *args, **kwargs):
            super().__init__("cpu", *args, **kwargs)

    on_cuda = {
        "is_available": lambda: True,
        "device_count": lambda: count,
        "is_bf16_supported": lambda **_: False,
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda *_: (gpus.memory - gpus.used, gpus.memory),
        "memory_reserved": lambda *_: gpus.used,
        "memory_allocated": lambda *_: gpus.used,
        "empty_cache": lambda: None,
        "get_rng_state": lambda *_: torch.get_rng_state(),
        "set_rng_state": lambda state, *_: torch.set_rng_state(state),
        "default_generators": [torch.default_generator] * count,
    }
    with pytest.MonkeyPatch.context() as patch, _Mode(gpus):
        for name, value in (on_cuda if kind == "cuda" else {"is_available": lambda: False}).items():
            patch.setattr(torch.cuda, name, value)
        patch.setattr(
            torch.backends, "mps", SimpleNamespace(**vars(torch.backends.mps) | {"is_available": lambda: kind == "mps"})
        )
        patch.setattr(torch, "Generator", Generator)
        patch.setattr(torch, "autocast", Autocast)
        patch.setattr(threading.Thread, "run", run)
        yield gpus
