"""The workers outside this process: a pool of local processes, or a Dask cluster."""

import os
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

lazy from joblib.externals.loky import cpu_count, get_reusable_executor

from audit_core.errors import ErrorCode, InputError
from audit_core.parallel import count_local_workers

IDLE_TIMEOUT_SECONDS = 10
PARENT_POLL_SECONDS = 0.5
_has_process_pool = False


@dataclass(frozen=True)
class WorkerPool:
    """An `executor`, and the number of tasks that it can run at once."""

    executor: Executor
    worker_count: int


def start_process_pool(*module_names: str) -> WorkerPool | None:
    """Return this process's pool, with a process for each core but one; None if there can be none.

    Each process imports `module_names` at once, so a caller can start the pool ahead of its first task.
    """
    global _has_process_pool
    # Only `cpu_count` knows a container's quota.
    if count_local_workers() == 1 or not (worker_count := min(count_local_workers(), cpu_count()) - 1):
        return None
    try:
        executor = get_reusable_executor(
            worker_count, timeout=IDLE_TIMEOUT_SECONDS, initializer=_exit_with_parent
        )
    except OSError, NotImplementedError:
        return None  # Some sandboxes have no semaphores. The local thread then runs every task.
    _has_process_pool = True
    for _ in range(worker_count if module_names else 0):
        executor.submit(_import_modules, module_names)
    return WorkerPool(executor, worker_count)


def stop_process_pool() -> None:
    """Kill the pool's processes, so that exiting waits for neither their start nor a cancelled fit."""
    if has_process_pool() and (pool := start_process_pool()):
        pool.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]


def has_process_pool() -> bool:
    """Return whether `start_process_pool` has started a pool."""
    return _has_process_pool


def _import_modules(module_names: tuple[str, ...]) -> None:
    for name in module_names:
        import_module(name)


def _exit_with_parent() -> None:
    """A killed job cannot stop its workers, and one fit of the `paper` preset can take minutes."""
    parent_id = os.getppid()

    def poll_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()


@contextmanager
def connect_cluster(address: str) -> Iterator[WorkerPool]:
    """Yield the workers of the Dask scheduler at `address`. Raises InputError if there are none."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            'A scheduler needs the Dask extra: pip install ".[dask]".', code=ErrorCode.CLUSTER_UNAVAILABLE
        ) from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}.", code=ErrorCode.CLUSTER_UNAVAILABLE, address=address
        ) from error
    with client, warnings.catch_warnings():
        # Each task carries its own rows, so that losing a worker loses no data.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError as error:
            raise InputError(
                f"The Dask scheduler at {address} has no workers.",
                code=ErrorCode.CLUSTER_UNAVAILABLE,
                address=address,
            ) from error
        yield WorkerPool(client.get_executor(pure=False), max(sum(client.nthreads().values()), 1))
