"""Native thread limits and array alignment in tasks."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event
from unittest.mock import Mock

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from audit_core import execution
from audit_core.execution import Task, TaskExecutor
from audit_core.parallel import _get_thread_pools, limit_openmp_threads, run_single_threaded
from audit_core.workers import WorkerPool


def get_thread_counts(*user_apis):
    return {pool["num_threads"] for pool in _get_thread_pools().info() if pool["user_api"] in user_apis}


def test_thread_limits_hold_until_the_last_overlapping_task_ends():
    second_started, first_finished = Event(), Event()

    def run_second_task():
        second_started.set()
        assert first_finished.wait(timeout=10)
        return get_thread_counts("blas")

    def run_first_task():
        future = executor.submit(run_single_threaded, run_second_task)
        assert second_started.wait(timeout=10)
        return future

    run_single_threaded(int)  # Loads the native libraries.
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(1) as executor:
        future = run_single_threaded(run_first_task)
        first_finished.set()
        assert future.result() == {1}
        assert get_thread_counts("blas") == {2}


def test_openmp_is_limited_to_one_thread():
    pytest.importorskip("sklearn.ensemble")
    with limit_openmp_threads():
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"} == {1}


def test_unaligned_arguments_and_results_have_the_sum_of_aligned_arrays():
    values = np.random.default_rng(0).random((20, 50_000))
    unaligned = np.frombuffer(b"\0" + values.tobytes(), offset=1).reshape(values.shape)
    sums, result = TaskExecutor().run_tasks(
        [
            Task("argument", lambda array: array.sum(axis=1), lambda: (unaligned,)),
            Task("result", lambda: unaligned, tuple),
        ]
    )
    np.testing.assert_array_equal(sums, values.sum(axis=1))
    np.testing.assert_array_equal(result.sum(axis=1), values.sum(axis=1))


def test_a_prefetched_task_runs_once_on_the_pool(monkeypatch):
    function = Mock(return_value=np.arange(3.0))
    task, executor = Task("key", function, tuple), TaskExecutor()
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(execution, "has_process_pool", lambda: True)
        monkeypatch.setattr(execution, "start_process_pool", lambda: WorkerPool(pool, 1))
        for _ in range(2):
            executor.prefetch_tasks([task])
    assert function.call_count == 1
    assert executor.run_tasks([task])[0].tolist() == [0, 1, 2]
    assert function.call_count == 1
