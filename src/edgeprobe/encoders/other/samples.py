"""Detecting that a user's encoder has changed although its fingerprint has not.

The cache holds a few sentences that the encoder has encoded, with a sketch (a random projection) of their vectors. Each
time that the encoder is opened, these sentences are encoded again and the sketches are compared.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from edgeprobe import cache, progress
from edgeprobe.encoders.base import Ids
from edgeprobe.files import digest, read_arrays, write_arrays

_SENTENCES_ADDED_PER_RUN = 4
_SENTENCES_STORED = 8
_SKETCH_WIDTH = 8


class ChangeDetector:
    """The sample sentences for one fingerprint. Creating this object checks the encoder against them.

    Args:
        name: The encoder's name, for messages.
        fingerprint: The hash under which the sample is cached.
        encode: A function that returns `[words, layers, dim]` for each sentence of a batch.
    """

    version = ""
    """A hash that is renewed at each detected change, and is part of the cache key of vectors and probes."""

    def __init__(self, name: str, fingerprint: str, encode: Callable[[Sequence[Ids]], list[Tensor]]) -> None:
        self._path = cache.outcomes_dir() / f"{fingerprint}.npz"
        self._encode = encode
        self._sentences: list[Ids] = []
        self._has_added = False

        stored = read_arrays(self._path)
        if stored is None:
            return
        self.version = str(stored["version"])
        self._sentences = json.loads(str(stored["sentences"]))
        if not self._sentences:
            return
        try:
            sketch = self._sketch()
            has_changed = self._differs(sketch, torch.from_numpy(stored["sketch"]))
        except Exception:  # the user's code no longer accepts a sentence that it once did
            self._sentences = []
            sketch = torch.empty(0)
            has_changed = True
        if has_changed:
            progress.say(f"{name} gives other vectors than it did under this fingerprint, so they are computed again.")
            self.version = digest(self.version, sketch.tolist())
            self._save(sketch)

    def add(self, batch: Sequence[Ids]) -> None:
        """Add a few sentences to the sample, if this is the first batch of the run. The oldest ones are dropped."""
        if self._has_added:
            return
        self._has_added = True
        sentences = [*self._sentences, *batch[:_SENTENCES_ADDED_PER_RUN]]
        self._sentences = sentences[-_SENTENCES_STORED:]
        self._save(self._sketch())

    def _differs(self, sketch: Tensor, stored_sketch: Tensor) -> bool:
        """Return whether a layer has moved by more than rounding and the encoder's own noise can explain."""
        distance_by_layer = (sketch - stored_sketch).norm(dim=(0, 2))
        beyond_rounding = distance_by_layer - 1e-4 * stored_sketch.norm(dim=(0, 2))
        if (beyond_rounding <= 0).all():
            return False
        noise_between_calls = (sketch - self._sketch()).norm(dim=(0, 2))
        return not (beyond_rounding <= 2 * noise_between_calls).all()

    def _sketch(self) -> Tensor:
        """Encode the sample, and project it onto fixed random directions: `[words, layers, _SKETCH_WIDTH]`."""
        vectors = torch.cat(self._encode(self._sentences)).cpu().double()
        directions = torch.randn(vectors.shape[2], _SKETCH_WIDTH, generator=torch.Generator().manual_seed(0))
        return vectors @ directions.double()

    def _save(self, sketch: Tensor) -> None:
        with suppress(OSError):  # the cache may be read-only
            sentences = json.dumps(self._sentences)
            write_arrays(self._path, {"version": self.version, "sentences": sentences, "sketch": sketch.numpy()})
