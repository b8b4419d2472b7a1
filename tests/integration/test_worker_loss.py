"""Tasks whose worker process is killed."""

import os
import signal
from concurrent.futures import BrokenExecutor

import numpy as np
import pytest

from audit_core import execution, parallel, workers
from audit_core.execution import Task, TaskExecutor
from audit_core.workers import start_process_pool, stop_process_pool


@pytest.mark.parametrize("is_killed_before_submission", [False, True])
def test_local_thread_runs_the_tasks_of_a_killed_worker(monkeypatch, is_killed_before_submission):
    parent_id = os.getpid()

    def square_or_kill_worker(value):
        if os.getpid() != parent_id:
            os.kill(os.getpid(), signal.SIGKILL)
        return np.array([value**2])

    monkeypatch.setattr(parallel, "MAX_WORKER_COUNT", 2)
    monkeypatch.setattr(workers, "_has_process_pool", False)  # Restored, so that later tests have no pool.
    if (pool := start_process_pool()) is None:
        pytest.skip("needs two cores")
    if is_killed_before_submission:
        with pytest.raises(BrokenExecutor):
            pool.executor.submit(square_or_kill_worker, 0).result(timeout=60)
        monkeypatch.setattr(execution, "start_process_pool", lambda: pool)
    tasks = [Task(str(value), square_or_kill_worker, lambda value=value: (value,)) for value in range(6)]
    try:
        results = TaskExecutor().run_tasks(tasks)
    finally:
        stop_process_pool()
    assert np.concatenate(results).tolist() == [0, 1, 4, 9, 16, 25]
