"""Threads for short array computations, and the limits on native libraries' own threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

lazy from threadpoolctl import OpenBLASController, ThreadpoolController

MAX_WORKER_COUNT = 8
# Imports create many long-lived objects, which the collector would scan repeatedly at its default threshold.
GC_THRESHOLD = 100_000
# On fewer rows, threads lose more time on the interpreter lock than they gain.
MIN_THREADED_ROW_COUNT = 50_000
_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_caller_count = 0


def count_local_workers() -> int:
    """Return the number of cores to use."""
    return min(os.process_cpu_count() or 1, MAX_WORKER_COUNT)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, row_count: int
) -> list[Result]:
    """Apply a function to each item, on several threads if its arrays are large.

    Parameters
    ----------
    function : callable
        An array computation. The first exception that it raises, in the order of `items`, propagates.
    items : iterable
        Its arguments.
    row_count : int
        The length of the arrays that one call works on.

    Returns
    -------
    list
        The results, in the order of `items`.
    """
    if row_count < MIN_THREADED_ROW_COUNT:
        return list(map(function, items))
    with ThreadPoolExecutor(count_local_workers()) as executor:
        return list(executor.map(function, items))


def run_single_threaded(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, computed with one BLAS thread.

    Parallelism across tasks is faster, and makes results independent of the core count.
    """
    with _limit_blas_threads():
        return function(*arguments)


def limit_openmp_threads() -> AbstractContextManager[Any]:
    """Return a context in which the calling thread uses one thread of each OpenMP library that is loaded."""
    return ThreadpoolController().select(user_api="openmp").limit(limits=1)


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """BLAS limits are process-wide, unlike OpenMP's: the first caller sets them and the last restores them.

    Locally that is once per analysis. On a Dask worker it spans the tasks that overlap.
    """
    global _blas_caller_count
    with _blas_lock:
        if not _blas_caller_count:
            limiter = _get_thread_pools().select(user_api="blas").limit(limits=1)
            # threadpoolctl ignores all threads but the controlling one, and any thread may finish last.
            OpenBLASController.clear_controlling_thread()
            _blas_limit.callback(OpenBLASController.clear_controlling_thread)
            _blas_limit.callback(limiter.restore_original_limits)
        _blas_caller_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_caller_count -= 1
            if not _blas_caller_count:
                _blas_limit.close()


@cache
def _get_thread_pools() -> ThreadpoolController:
    import scipy.special  # noqa: F401 (loads a second BLAS library that is to be limited)

    return ThreadpoolController()
