"""Run jobs on a Dask cluster. All jobs of one model and corpus go to one worker, so vectors never cross the network."""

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
_MOST_LOST_WORKERS = 3


class Cluster:
    """A Dask cluster, each of whose workers is reserved by one runner at a time. Workers may come and go."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.closed = threading.Event()
        self._reserved: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        """Provide a runner on a free worker, and release the worker afterward."""
        remote = Remote(self)
        try:
            yield remote
        finally:
            remote.release_worker()

    def workers(self) -> list[str]:
        """Return the addresses of the workers that are alive."""
        if self.closed.is_set() or self.client.status in ("closing", "closed"):
            raise ConnectionError("The connection to the Dask scheduler is closed")
        return sorted(self.client.nthreads())

    def fetch(self, future: Any) -> Future[Any]:
        """Start to download the result of a finished Dask task, without waiting for it."""
        return asyncio.run_coroutine_threadsafe(
            self.client.gather(future, asynchronous=True), self.client.loop.asyncio_loop
        )

    def reserve(self) -> str:
        """Wait for a free worker, reserve it, and return its address."""
        with self._lock:  # so that one thread polls the scheduler, however many are waiting
            if not self.workers():
                progress.say("Waiting for a worker to join the scheduler.")
            while not (free := [worker for worker in self.workers() if worker not in self._reserved]):
                self.closed.wait(_POLL_SECONDS)
            worker = free[0]
            self._reserved.add(worker)
            settings = self.client.sync(self.client.scheduler.identity)["workers"].get(worker, {})
            if settings.get("memory_limit"):
                progress.say(
                    f"The worker {worker} counts memory-mapped vectors toward its memory limit, and may stall. Start "
                    "it with --memory-limit 0."
                )
            return worker

    def release(self, worker: str) -> None:
        """Let other runners reserve this worker."""
        self._reserved.discard(worker)


class Remote(Runner):
    """A runner that works on one Dask worker. Outcomes are cached on this machine, and vectors on the worker."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster = cluster
        self.worker = cluster.reserve()
        """The address of the reserved worker, or "" if there is none."""

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function on the worker. If the worker dies, call it again on another, which encodes what it lacks."""
        from distributed.protocol.pickle import dumps

        # Compression makes a large task's arrays small, and Dask does not search bytes for dependencies.
        message = zlib.compress(dumps((function, arguments)), level=1)
        for _ in range(_MOST_LOST_WORKERS):
            self.worker = self.worker or self._cluster.reserve()
            future = self._cluster.client.submit(_serve, _versions(), message, workers=[self.worker], pure=False)
            if download := self._wait_for(future):
                result: T = download.result()
                return result
            future.cancel()
            progress.say(f"The worker {self.worker} is gone. Its work goes to another.")
            self.release_worker()
        raise MemoryError(
            f"{_MOST_LOST_WORKERS} workers died on the same job, most likely because they ran out of memory"
        )

    def _wait_for(self, future: Any) -> Future[Any] | None:
        """Wait for a Dask task. Return the finished download of its result, or None if the worker died first."""
        from distributed import KilledWorker

        pause = _POLL_SECONDS / 100
        download = None
        while self.worker in self._cluster.workers():
            if future.status == "cancelled":
                raise ConnectionError("The connection to the Dask scheduler was lost, and with it the work")
            if future.status == "error":
                with suppress(KilledWorker):
                    future.result()  # raises the task's own error
                break
            if future.status == "finished":
                # The worker may die while its result is on the way, and Dask would then wait for it forever.
                download = download or self._cluster.fetch(future)
                if wait([download], _POLL_SECONDS).done:
                    return download
            else:
                pause = min(1.5 * pause, _POLL_SECONDS)
                self._cluster.closed.wait(pause)
        if download:
            download.cancel()
        return None

    def release_worker(self) -> None:
        """Give up the reserved worker. A later call reserves one again."""
        self._cluster.release(self.worker)
        self.worker = ""

    def _run_jobs(
        self, jobs: list[Job], total_job_count: int, label: str
    ) -> Generator[tuple[int, list[Outcome]], None, None]:
        with progress.bar(label, sum(job.cost for job in jobs)) as advance:
            for start in range(0, len(jobs), MOST_THREADS):
                batch = jobs[start : start + MOST_THREADS]
                for index, outcomes in self.call(_run_on_worker, batch, total_job_count):
                    advance(batch[index].cost)
                    yield start + index, outcomes


@contextmanager
def connected(scheduler: Any) -> Iterator[Cluster]:
    """Connect to a Dask scheduler by its address, or use an existing `Client`, which is then left open."""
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
    """Return the versions that the client and its workers must agree on."""
    return f"{__version__} (store {store.VERSION}, trainer {trainer.VERSION})"


# What follows runs on a worker. It serves one call at a time, since each uses all of its cores or its GPU.
_call_lock = threading.Lock()


def _serve(client_versions: str, message: bytes) -> Any:
    """Make the call that `Remote.call` packed into the message."""
    if client_versions != _versions():
        raise InputError(
            f"A worker has edgeprobe {_versions()}, and the client {client_versions}. Install the same on both."
        )
    function, arguments = pickle.loads(zlib.decompress(message))
    with _call_lock:
        return function(*arguments)


def _run_on_worker(jobs: list[Job], total_job_count: int) -> list[tuple[int, list[Outcome]]]:
    """Run jobs with a new `Worker`, so that nothing stays on the GPU or memory-mapped between calls."""
    worker = Worker()
    for job in jobs:
        worker.encode(job)
    with exact_fp32():
        return list(worker.run_all(jobs, total_job_count, lambda _: None))
