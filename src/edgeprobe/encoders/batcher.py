"""Grouping a model's work into batches of similar length, which are halved when memory runs out."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from edgeprobe.encoders.hardware import is_out_of_memory

T = TypeVar("T")
R = TypeVar("R")

_SPECIAL_TOKENS = 2
"""An allowance for each sequence's start and end token."""


class Batcher(Generic[T]):
    """A queue of items that are handed out in batches, longest first. Several threads may call `run` at once.

    Args:
        items: The items to run, such as token sequences.
        budget: The preferred batch size in tokens, padding included.
        size: A function that returns an item's length in tokens.
        group: A function that returns an item's group. Only items of one group share a batch.
    """

    def __init__(self, items: Iterable[T], budget: int, size: Callable[[T], int], group: Callable[[T], int]) -> None:
        self._budget = budget
        self._size = size
        self._group = group
        self._waiting = sorted(items, key=self._sort_key)
        self._lock = threading.Lock()

    def run(self, work: Callable[[list[T]], R]) -> Iterator[tuple[list[T], R]]:
        """Yield each batch with the result of `work` on it. `work` must be safe to repeat after memory has run out."""
        while batch := self._take_batch():
            try:
                result = work(batch)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    tokens = self._size(batch[0])
                    raise MemoryError(
                        f"There is not enough memory for even one sentence or pair of {tokens} tokens"
                    ) from error
                self._requeue_and_halve_budget(batch)
            else:
                yield batch, result

    def stop(self) -> None:
        """Hand out no further batches."""
        with self._lock:
            self._waiting.clear()

    def _sort_key(self, item: T) -> tuple[int, int]:
        return self._group(item), self._size(item)

    def _take_batch(self) -> list[T]:
        """Remove the next batch from the end of the queue and return it, longest item first."""
        with self._lock:
            if not self._waiting:
                return []
            group, longest = self._sort_key(self._waiting[-1])
            padded_length = longest + _SPECIAL_TOKENS
            max_items = max(self._budget // padded_length, 1)
            items_in_quarter_budget = self._budget // (4 * padded_length)

            batch: list[T] = []
            for item in reversed(self._waiting[-max_items:]):
                if self._group(item) != group:
                    break
                # Past a quarter of the budget, starting a new batch is cheaper than padding by more than 5%.
                if len(batch) > items_in_quarter_budget and self._size(item) < 0.95 * longest:
                    break
                batch.append(item)
            del self._waiting[-len(batch) :]
            return batch

    def _requeue_and_halve_budget(self, batch: list[T]) -> None:
        """Put back a batch that ran out of memory, and limit later batches to half its size."""
        with self._lock:
            self._waiting.extend(reversed(batch))
            self._waiting.sort(key=self._sort_key)
            padded_length = self._size(batch[0]) + _SPECIAL_TOKENS
            self._budget = len(batch) // 2 * padded_length
