"""The background process: `python -m audit_core.runs.worker WORKSPACE RUN...`."""

import gc
import os
import sys
import traceback
from contextlib import suppress

from filelock import Timeout

from audit_core.modeling import WORKER_MODULES
from audit_core.parallel import GC_THRESHOLD
from audit_core.runs.jobs import SCHEDULER_VARIABLE, Job
from audit_core.storage.workspace import Workspace
from audit_core.workers import start_process_pool, stop_process_pool


def main(workspace_directory: str, *run_ids: str) -> None:
    """Execute, in order, those `run_ids` of `workspace_directory` that no other process has locked."""
    workspace, locked_jobs = Workspace(workspace_directory), []
    if hasattr(os, "nice"):
        os.nice(10)  # Keeps the dashboard responsive.
    for job in (Job(workspace, run_id) for run_id in run_ids):
        with suppress(Timeout):
            (lock := job.create_lock()).acquire(timeout=1)
            locked_jobs.append((job, lock))
    if not os.environ.get(SCHEDULER_VARIABLE):
        start_process_pool(*WORKER_MODULES)
    for job, lock in locked_jobs:
        try:
            job.execute_run(scheduler=os.environ.get(SCHEDULER_VARIABLE), publishes_partial=True)
        except Exception:
            traceback.print_exc()  # The run's status is stored, and the next run still executes.
        lock.release()


if __name__ == "__main__":
    gc.set_threshold(GC_THRESHOLD)
    main(*sys.argv[1:])
    stop_process_pool()
    sys.stderr.flush()
    os._exit(0)  # Skips joining the threads of a cancelled run's fits.
