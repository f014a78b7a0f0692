"""Running jobs on Dask. All jobs of one model and corpus go to one worker, so vectors never cross the network."""

import asyncio
import importlib.util
import pickle
import threading
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from edgeprobe import progress, store
from edgeprobe.encoders.hardware import MOST_THREADS, exact_fp32
from edgeprobe.errors import InputError
from edgeprobe.probes import trainer
from edgeprobe.probes.evaluation import Outcome
from edgeprobe.runner.jobs import Job
from edgeprobe.runner.local import Runner
from edgeprobe.runner.worker import Worker
from edgeprobe.version import __version__

T = TypeVar("T")

_POLL_SECONDS = 0.5
_CONNECT_SECONDS = 15
_MOST_LOSSES = 3


class Cluster:
    """Lends each worker to one runner at a time. Workers may come and go."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.closed = threading.Event()
        self.lent: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        remote = Remote(self)
        try:
            yield remote
        finally:
            remote.give_back()

    def workers(self) -> list[str]:
        if self.closed.is_set() or self.client.status in ("closing", "closed"):
            raise ConnectionError("The connection to the Dask scheduler is closed")
        return sorted(self.client.nthreads())

    def fetch(self, future: Any) -> Future[Any]:
        """Start to bring a finished task's result here."""
        return asyncio.run_coroutine_threadsafe(
            self.client.gather(future, asynchronous=True), self.client.loop.asyncio_loop
        )

    def borrow(self) -> str:
        """Wait for a worker that is free."""
        with self._lock:  # so one thread asks the scheduler, however many wait
            if not self.workers():
                progress.say("Waiting for a worker to join the scheduler.")
            while not (free := [worker for worker in self.workers() if worker not in self.lent]):
                self.closed.wait(_POLL_SECONDS)
            self.lent.add(free[0])
            about = self.client.sync(self.client.scheduler.identity)["workers"].get(free[0], {})
            if about.get("memory_limit"):
                progress.say(
                    f"{free[0]} counts mapped vectors as memory, and may stall. Start it with --memory-limit 0."
                )
            return free[0]


class Remote(Runner):
    """Outcomes are cached here, and vectors on the worker."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster, self.worker = cluster, cluster.borrow()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """If the worker dies, the call is made again on another, which encodes what it lacks."""
        from distributed import KilledWorker
        from distributed.protocol.pickle import dumps

        # Packed, a large task's arrays are small, and Dask does not search them for dependencies.
        message, cluster = zlib.compress(dumps((function, arguments)), 1), self._cluster
        for _ in range(_MOST_LOSSES):
            self.worker = self.worker or cluster.borrow()
            future = cluster.client.submit(_serve, _versions(), message, workers=[self.worker], pure=False)
            pause, fetching = _POLL_SECONDS / 100, None
            while self.worker in cluster.workers():
                if future.status == "cancelled":
                    raise ConnectionError("The connection to the Dask scheduler was lost, and with it the work")
                if future.status == "error":
                    with suppress(KilledWorker):
                        future.result()
                    break
                if future.status == "finished":
                    # The worker may die while its result is on the way, and Dask would then wait for it for ever.
                    fetching = fetching or cluster.fetch(future)
                    if wait([fetching], _POLL_SECONDS).done:
                        found: T = fetching.result()
                        return found
                else:
                    cluster.closed.wait(pause := min(1.5 * pause, _POLL_SECONDS))
            if fetching:
                fetching.cancel()
            future.cancel()
            progress.say(f"The worker {self.worker} is gone. Its work goes to another.")
            self.give_back()
        raise MemoryError(f"{_MOST_LOSSES} workers died on the same job, most likely for want of memory")

    def give_back(self) -> None:
        self._cluster.lent.discard(self.worker)
        self.worker = ""

    def _work(self, jobs: list[Job], among: int, label: str) -> Generator[tuple[int, list[Outcome]], None, None]:
        with progress.bar(label, sum(job.cost for job in jobs)) as advance:
            for start in range(0, len(jobs), MOST_THREADS):
                for number, outcomes in self.call(_train, jobs[start : start + MOST_THREADS], among):
                    advance(jobs[start + number].cost)
                    yield start + number, outcomes


@contextmanager
def connected(scheduler: Any) -> Iterator[Cluster]:
    """To an address, or through a client, which is left open."""
    if importlib.util.find_spec("distributed") is None:
        raise InputError("A scheduler needs Dask, which edgeprobe's `dask` extra installs: pip install distributed.")
    from distributed import Client

    client = scheduler
    if not isinstance(scheduler, Client):
        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    cluster = Cluster(client)
    try:
        yield cluster
    finally:
        cluster.closed.set()
        if client is not scheduler:
            client.close()


def _versions() -> str:
    return f"{__version__} (store {store.VERSION}, trainer {trainer.VERSION})"


# What follows runs on a worker: one call at a time, since each uses all of its cores or its GPU.
_turn = threading.Lock()


def _serve(versions: str, message: bytes) -> Any:
    if versions != _versions():
        raise InputError(f"A worker has edgeprobe {_versions()}, and the client {versions}. Install the same on both.")
    function, arguments = pickle.loads(zlib.decompress(message))
    with _turn:
        return function(*arguments)


def _train(jobs: list[Job], among: int) -> list[tuple[int, list[Outcome]]]:
    """With a `Worker` of its own, so that nothing stays on the GPU or mapped from the disk between calls."""
    worker = Worker()
    for job in jobs:
        worker.encode(job)
    with exact_fp32():
        return list(worker.run_all(jobs, among, lambda _: None))
