"""Cached execution of independent tasks, on local cores or a Dask cluster."""

import time
import typing
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from audit_core.base import FrozenModel
from audit_core.parallel import run_single_threaded
from audit_core.workers import WorkerPool, connect_cluster, has_process_pool, start_process_pool

# Processes join the local thread once the remaining tasks are expected to take this much CPU time.
MIN_PROCESS_POOL_SECONDS = 1.5


@dataclass(frozen=True)
class Task:
    """A cacheable call.

    Parameters
    ----------
    key
        A hash of everything that the result depends on.
    function
        Computes the result.
    build_arguments
        Returns the arguments of `function`. It is called only on a cache miss.
    """

    key: str
    function: Callable[..., np.ndarray]
    build_arguments: Callable[[], tuple[Any, ...]]


class ResultCache(typing.Protocol):
    """A store of task results by key."""

    def load_results(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the results of those `keys` that are cached."""

    def save_results(self, results: dict[str, np.ndarray]) -> None:
        """Store `results` by key."""


@dataclass
class MemoryCache:
    """An in-memory `ResultCache`."""

    results: dict[str, np.ndarray] = field(default_factory=dict)

    def load_results(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the results of those `keys` that are cached."""
        return {key: self.results[key] for key in keys if key in self.results}

    def save_results(self, results: dict[str, np.ndarray]) -> None:
        """Store `results` by key."""
        self.results |= results


@dataclass
class TaskExecutor:
    """Executes each distinct task once.

    Parameters
    ----------
    cache
        Holds the results.
    scheduler
        The address of a Dask scheduler, or None for the local cores.
    report_progress
        Called with the stage name and the fraction completed. It may raise to cancel the run.
    report_partial
        Called with a record of the results that exist before the fits. If None, they are not computed.
    shared_results
        The intermediate results that several models' reviews share, or None to keep none.
    is_scored
        The mask of the champion's loans that the reviewed challenger scores, if it omits any.
    """

    cache: ResultCache = field(default_factory=MemoryCache)
    scheduler: str | None = None
    report_progress: Callable[[str, float], None] = lambda stage, fraction: None
    report_partial: Callable[[FrozenModel], None] | None = None
    shared_results: dict[str, Any] | None = None
    is_scored: np.ndarray | None = None
    _local_work: Future[Any] | None = None
    _prefetched: dict[str, tuple[Future[np.ndarray], WorkerPool]] = field(default_factory=dict)
    _stage_name: str = ""
    _stage_start: float = 0.0
    _stage_end: float = 0.0

    def begin_stage(self, name: str, end_fraction: float) -> None:
        """Begin the stage `name`, which ends when the fraction `end_fraction` of the run is complete."""
        self._stage_name, self._stage_start, self._stage_end = (
            name,
            self._stage_end,
            max(end_fraction, self._stage_end),
        )
        self.report_progress(name, self._stage_start)

    def load_records[Record: FrozenModel](
        self, computations: Mapping[str, Callable[[], Record]], record_type: type[Record]
    ) -> list[Record]:
        """Return the `record_type` of each key of `computations`: the cached one, or else its function's."""
        contents = self.cache.load_results(list(computations))
        for key, compute in computations.items():
            if key not in contents:
                contents[key] = np.frombuffer(compute().model_dump_json().encode(), dtype=np.uint8)
                self.cache.save_results({key: contents[key]})
        return [record_type.model_validate_json(contents[key].tobytes()) for key in computations]

    def start_local_work[Result](self, function: Callable[[], Result]) -> Future[Result]:
        """Call the uncached `function` on a thread. Until it returns, tasks go to the other workers."""
        thread = ThreadPoolExecutor(1)
        self._local_work = future = thread.submit(function)
        thread.shutdown(wait=False)
        return future

    def prefetch_tasks(self, tasks: Sequence[Task]) -> None:
        """Start `tasks` on the worker processes, if those are running, ahead of their `run_tasks` call."""
        if not self.scheduler and has_process_pool() and (pool := start_process_pool()):
            cached_keys = (
                self.cache.load_results([task.key for task in tasks]).keys() | self._prefetched.keys()
            )
            for task in (task for task in tasks if task.key not in cached_keys):
                self._prefetched[task.key] = _submit_task(task, pool), pool

    def run_tasks(self, tasks: Sequence[Task]) -> list[np.ndarray]:
        """Return the results of `tasks`, in order. Raises InputError if the cluster is unavailable."""
        tasks_by_key = {task.key: task for task in tasks}
        results = self.cache.load_results(list(tasks_by_key))
        pending_tasks = [task for key, task in tasks_by_key.items() if key not in results]
        with closing(self._execute_tasks(pending_tasks)) as batches:
            for batch in batches:
                results |= batch
                self.cache.save_results(batch)
                stage_fraction = len(results) / len(tasks_by_key)
                self.report_progress(
                    self._stage_name,
                    self._stage_start + (self._stage_end - self._stage_start) * stage_fraction,
                )
        return [results[task.key] for task in tasks]

    def _execute_tasks(self, pending_tasks: list[Task]) -> Generator[dict[str, np.ndarray]]:
        """Yield results on completion. Bounding the submitted tasks bounds the inputs in memory."""
        running: dict[Future[np.ndarray], tuple[Task, WorkerPool]] = {}
        task_count, start_time = len(pending_tasks), time.process_time()
        if not task_count:
            return
        for task in [task for task in pending_tasks if task.key in self._prefetched]:
            pending_tasks.remove(task)
            future, pool = self._prefetched.pop(task.key)
            running[future] = task, pool
        with ExitStack() as stack:
            # One thread only: fits make many short array calls, and would queue for the interpreter lock.
            local = WorkerPool(ThreadPoolExecutor(1), 1)
            stack.callback(local.executor.shutdown, wait=False, cancel_futures=True)
            remote = stack.enter_context(connect_cluster(self.scheduler)) if self.scheduler else None
            can_start_pool = not remote
            while pending_tasks or running:
                is_local_busy = self._local_work is not None and not self._local_work.done()
                started_count = task_count - len(pending_tasks) - len(running) + 1
                remaining_seconds = (time.process_time() - start_time) / started_count * len(pending_tasks)
                if can_start_pool and (has_process_pool() or remaining_seconds > MIN_PROCESS_POOL_SECONDS):
                    remote, can_start_pool = start_process_pool(), False
                uses_local = not remote or not (self.scheduler or is_local_busy)
                for pool in filter(None, (local if uses_local else None, remote)):
                    busy_count = sum(owner is pool for _, owner in running.values())
                    for _ in range(min(pool.worker_count + 1 - busy_count, len(pending_tasks))):
                        task = pending_tasks.pop(0)
                        running[_submit_task(task, pool)] = task, pool
                completed, _ = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
                results = {}
                for future in completed:
                    task, pool = running.pop(future)
                    if pool is not local and isinstance(future.exception(), BrokenExecutor):
                        # A worker was killed, typically for lack of memory, so the rest run one at a time.
                        pending_tasks.insert(0, task)
                        remote = None
                    else:
                        results[task.key] = _align_array(future.result())
                yield results


def _submit_task(task: Task, pool: WorkerPool) -> Future[np.ndarray]:
    """Return the future of `task`. If `pool` has lost a process, the future holds its BrokenExecutor."""
    arguments = task.build_arguments()
    try:
        return pool.executor.submit(_call_task_function, task.function, *arguments)
    except BrokenExecutor as error:
        future: Future[np.ndarray] = Future()
        future.set_exception(error)
        return future


def _call_task_function(function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    return run_single_threaded(function, *map(_align_array, arguments))


def _align_array(value: Any) -> Any:
    """Dask deserializes arrays at any address, and NumPy sums an unaligned array in another order."""
    return value.copy(order="K") if isinstance(value, np.ndarray) and not value.flags.aligned else value
