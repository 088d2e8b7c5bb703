"""Runs many independent tasks: in this process, on the local cores, or on a Dask cluster."""

import importlib.metadata
import itertools
import logging
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from bayesdsl.errors import ModelError, UserError

if TYPE_CHECKING:
    import distributed

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 3
WORKER_WAIT_SECONDS = 20
TASKS_A_WORKER = 2
"""How many are handed out at a time: enough to keep a worker busy, and few, so that memory stays flat."""

# Compiling is not made for threads, and a cluster's worker may have several.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Failure:
    """Why one task has no result."""

    message: str


DIED = Failure("the process that ran it died, perhaps for lack of memory. Try fewer --jobs, or this fit alone.")


class Workers(Protocol):
    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[tuple[Task, Result | Failure]]:
        """Each task with its outcome, as they finish. One that fails does not stop the others."""


@contextmanager
def workers(processes: int, scheduler: str | None) -> Iterator[Workers]:
    """Leaving the block, by Ctrl-C too, abandons the tasks that are still running."""
    if scheduler is not None:
        with _connect(scheduler) as client:
            yield _Cluster(client)
    elif processes > 1:
        local = _Processes(processes)
        try:
            yield local
        finally:
            local.pool.shutdown(kill_workers=True)
    else:
        yield _Here()


def _attempt(function: Callable[[Task], Result], task: Task) -> Result | Failure:
    try:
        with _ONE_AT_A_TIME:
            return function(task)
    except UserError as error:
        return Failure(str(error))
    except MemoryError:
        return Failure("there was not enough memory. Try fewer --jobs or --draws.")
    except Exception as error:
        return Failure(f"this is a bug in bayesdsl ({type(error).__name__}: {error}). Please report it.")


class _Here:
    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[tuple[Task, Result | Failure]]:
        return ((task, _attempt(function, task)) for task in tasks)


class _Processes:
    """Loky's processes, unlike the standard library's, do not run the user's script again."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._start()

    def _start(self) -> None:
        import loky

        self.pool = loky.ProcessPoolExecutor(
            self._count,
            # Ctrl-C goes to the whole group of processes, and is the parent's to answer.
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env={"OPENBLAS_NUM_THREADS": "1"},
            # If the parent is killed, its workers end by themselves.
            timeout=WORKER_WAIT_SECONDS,
        )

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[tuple[Task, Result | Failure]]:
        waiting = iter(tasks)
        while suspects := (yield from self._until_broken(function, waiting)):
            # A process that dies takes the whole pool's tasks with it. Alone, only the culprit dies again.
            for task in suspects:
                if (yield from self._until_broken(function, iter([task]))):
                    yield task, DIED

    def _until_broken(
        self, function: Callable[[Task], Result], waiting: Iterator[Task]
    ) -> Generator[tuple[Task, Result | Failure], None, list[Task]]:
        """Yields outcomes, and returns the tasks that were lost if a process died."""
        running: dict[Future[Result | Failure], Task] = {}
        try:
            while True:
                for task in itertools.islice(waiting, TASKS_A_WORKER * self._count - len(running)):
                    # Noted first, since submitting is what finds a pool broken between two waits.
                    running[placeholder := Future()] = task
                    running[self.pool.submit(_attempt, function, task)] = task
                    del running[placeholder]
                if not running:
                    return []
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcome = future.result()
                    yield running.pop(future), outcome
        except BrokenExecutor:
            self.pool.shutdown(kill_workers=True)
            self._start()
            return list(running.values())


class _Cluster:
    """The scheduler itself gives the tasks of a lost worker to another."""

    def __init__(self, client: "distributed.Client") -> None:
        self._client = client

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[tuple[Task, Result | Failure]]:
        import distributed

        waiting = iter(tasks)
        running: dict[distributed.Future, Task] = {}
        try:
            while True:
                room = TASKS_A_WORKER * self._worker_count() - len(running)
                for task in itertools.islice(waiting, max(room, 0)):
                    running[self._client.submit(_attempt, function, task, pure=False)] = task
                if not running:
                    return
                with suppress(TimeoutError):
                    for future in distributed.wait(list(running), WORKER_WAIT_SECONDS, "FIRST_COMPLETED").done:
                        is_fatal = isinstance(future.exception(), distributed.KilledWorker)
                        outcome = DIED if is_fatal else future.result()
                        yield running.pop(future), outcome
        except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
            raise ModelError(
                "the connection to the scheduler was lost. Check the cluster, then give the same command again."
            ) from error

    def _worker_count(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise ModelError(
                f"the scheduler has had no worker for {WORKER_WAIT_SECONDS} seconds. "
                "Start one with `dask worker ADDRESS`."
            ) from None
        return max(len(self._client.nthreads()), 1)


@contextmanager
def _connect(address: str) -> Iterator["distributed.Client"]:
    try:
        import distributed
    except ImportError:
        raise ModelError('--scheduler needs Dask. Install it with `pip install "dask[distributed]"`.') from None
    if not address.strip():
        # Dask would start a cluster of its own, which listens on ports.
        raise ModelError("--scheduler is empty. Give an address such as tcp://HOST:8786, or leave the option out.")
    # What Dask logs on the way to an error comes with a traceback; the error itself is reported here.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, direct_to_workers=False)
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(
            f"cannot reach a Dask scheduler at `{address}` ({error}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    with client:
        _check_versions(client)
        yield client


def _check_versions(client: "distributed.Client") -> None:
    ours = importlib.metadata.version("bayesdsl")
    for worker, theirs in client.run(importlib.metadata.version, "bayesdsl", on_error="return").items():
        if theirs != ours:
            has = f"bayesdsl {theirs}" if isinstance(theirs, str) else "no bayesdsl"
            raise ModelError(
                f"the worker at {worker} has {has}. Install version {ours} on every machine of the cluster."
            )
