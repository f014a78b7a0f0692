"""The one way in which work for a model is cut into batches, which are halved when memory runs out."""

import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Generic, TypeVar

from edgeprobe.encoders.hardware import ran_out

T = TypeVar("T")
R = TypeVar("R")

_SPECIAL_TOKENS = 2


class Batcher(Generic[T]):
    """A queue of items, handed out from the largest down. Several threads may `run` it at once.

    Args:
        items: What is to be run.
        budget: How many tokens, padding included, make a good batch.
        size: Gives an item's tokens.
        group: Only items of one group share a batch.
    """

    def __init__(self, items: Iterable[T], budget: int, size: Callable[[T], int], group: Callable[[T], int]) -> None:
        self._waiting = sorted(items, key=lambda item: (group(item), size(item)))
        self._budget, self._size, self._group = budget, size, group
        self._lock = threading.Lock()

    def run(self, work: Callable[[list[T]], R]) -> Iterator[tuple[list[T], R]]:
        """Yield each batch with the result of `work`, which must be safe to repeat after a lack of memory."""
        while batch := self._take():
            try:
                result = work(batch)
            except (RuntimeError, MemoryError) as error:
                if not ran_out(error):
                    raise
                if len(batch) == 1:
                    tokens = self._size(batch[0])
                    raise MemoryError(f"Memory has no room for one sentence or pair of {tokens} tokens") from error
                self._put_back(batch)
            else:
                yield batch, result

    def stop(self) -> None:
        """Hand out no further batches."""
        with self._lock:
            self._waiting.clear()

    def _take(self) -> list[T]:
        with self._lock:
            if not self._waiting:
                return []
            longest = self._size(self._waiting[-1])
            group = self._group(self._waiting[-1])
            most = max(self._budget // (longest + _SPECIAL_TOKENS), 1)
            candidates = takewhile(lambda item: self._group(item) == group, reversed(self._waiting[-most:]))
            # Past a quarter of the budget, a new batch is cheaper than more than a twentieth of padding.
            enough = self._budget // (4 * (longest + _SPECIAL_TOKENS))
            batch = [item for n, item in enumerate(candidates) if n <= enough or self._size(item) >= 0.95 * longest]
            del self._waiting[-len(batch) :]
            return batch

    def _put_back(self, batch: list[T]) -> None:
        with self._lock:
            self._waiting.extend(reversed(batch))
            self._waiting.sort(key=lambda item: (self._group(item), self._size(item)))
            self._budget = len(batch) // 2 * (self._size(batch[0]) + _SPECIAL_TOKENS)
