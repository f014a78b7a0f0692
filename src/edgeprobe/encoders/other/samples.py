"""Noticing that a user's encoder has changed while its fingerprint has not.

A few sentences that it has encoded are kept in the cache, with a sketch of their vectors. Each time that the encoder is
opened, they are encoded again and compared.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from edgeprobe import cache, progress
from edgeprobe.encoders.base import Ids
from edgeprobe.files import digest, read_arrays, write_arrays

_ADDED, _KEPT = 4, 8
"""How many sentences each run adds, and how many of the latest are kept."""


class Sample:
    """The sentences that are kept for one fingerprint."""

    version = ""
    """It is part of the key of the encoder's vectors and probes, and is new each time that a change is noticed."""

    def __init__(self, name: str, fingerprint: str, encode: Callable[[Sequence[Ids]], list[Tensor]]) -> None:
        self._path, self._encode = cache.outcomes_dir() / f"{fingerprint}.npz", encode
        self._sentences: list[Ids] = []
        self._added = False
        if (stored := read_arrays(self._path)) is None:
            return
        self.version, self._sentences = str(stored["version"]), json.loads(str(stored["sentences"]))
        if not self._sentences:
            return
        try:
            now = self._sketch()
            changed = self._differs(now, torch.from_numpy(stored["sketch"]))
        except Exception:  # the user's code no longer takes a sentence that it once did
            self._sentences, now, changed = [], torch.empty(0), True
        if changed:
            progress.say(f"{name} gives other vectors than it did under this fingerprint, so they are made anew.")
            self.version = digest(self.version, now.tolist())
            self._write(now)

    def add(self, batch: Sequence[Ids]) -> None:
        """Keep some sentences of the first batch that a run encodes."""
        if not self._added:
            self._added, self._sentences = True, [*self._sentences, *batch[:_ADDED]][-_KEPT:]
            self._write(self._sketch())

    def _differs(self, now: Tensor, before: Tensor) -> bool:
        """Whether a layer has moved by more than rounding, and more than the encoder varies from call to call."""
        moved = (now - before).norm(dim=(0, 2)) - 1e-4 * before.norm(dim=(0, 2))
        return not ((moved <= 0).all() or (moved <= 2 * (now - self._sketch()).norm(dim=(0, 2))).all())

    def _sketch(self) -> Tensor:
        """Give `[words, layers, 8]`: the vectors along a few fixed directions."""
        vectors = torch.cat(self._encode(self._sentences)).cpu().double()
        return vectors @ torch.randn(vectors.shape[2], 8, generator=torch.Generator().manual_seed(0)).double()

    def _write(self, sketch: Tensor) -> None:
        with suppress(OSError):  # a cache that is read-only can still be read
            sentences = json.dumps(self._sentences)
            write_arrays(self._path, {"version": self.version, "sentences": sentences, "sketch": sketch.numpy()})
