"""Supervision of the dashboard's background jobs."""

import subprocess
import threading
from collections import Counter
from collections.abc import Sequence

from audit_core.runs.jobs import Job, start_worker
from audit_core.storage.schemas import Run
from audit_core.storage.workspace import Workspace

# A run that is killed repeatedly, as for lack of memory, must be restarted manually.
MAX_RESTART_COUNT = 3


class Supervisor:
    """Starts workers for `workspace`, and restarts interrupted runs."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._restart_counts: Counter[str] = Counter()
        self._lock = threading.RLock()

    def start_runs(self, runs: Sequence[Run]) -> None:
        """Start one worker for those `runs` that have not finished."""
        with self._lock:
            if runs := [run for run in runs if run.status != "finished"]:
                self._processes |= dict.fromkeys((run.id for run in runs), start_worker(self.workspace, runs))

    def is_running(self, run: Run) -> bool:
        """Whether a worker was started for `run` and is alive, or any process holds its lock."""
        process = self._processes.get(run.id)
        return (process is not None and process.poll() is None) or Job(self.workspace, run.id).is_alive()

    def wait_for_workers(self) -> None:
        """Block until the workers that have been started so far have exited."""
        with self._lock:
            processes = set(self._processes.values())
        for process in processes:
            process.wait()

    def resume_interrupted(self) -> None:
        """Restart each pending run that has no process, at most `MAX_RESTART_COUNT` times."""
        with self._lock:
            pending_runs = [
                run
                for run in reversed(self.workspace.load_snapshot().runs.values())
                if run.status == "pending"
            ]
            interrupted_runs = [
                run
                for run in pending_runs
                if self._restart_counts[run.id] < MAX_RESTART_COUNT and not self.is_running(run)
            ]
            # A job may have ended, or been cancelled, since the list was read.
            interrupted_runs = [
                run
                for run in interrupted_runs
                if self.workspace.load_snapshot().runs[run.id].status == "pending"
            ]
            self._restart_counts.update(run.id for run in interrupted_runs)
            self.start_runs(interrupted_runs)
