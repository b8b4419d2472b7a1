"""Execution of locked runs, in this process or a worker, with progress, cancellation and resumption.

A job holds its run's file lock. The operating system releases it however the process ends, so a pending
run whose lock is free was interrupted.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from audit_core.errors import ErrorCode, InputError, RunCancelledError, VintageAuditError
from audit_core.execution import TaskExecutor
from audit_core.filesystem import write_atomically
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.dataset_builder import build_loans
from audit_core.ingestion.performance.loan_months import read_loan_table
from audit_core.ingestion.pipeline import concatenate_tables
from audit_core.loans.dataset import LoanDataset
from audit_core.monitoring.partial_result import PartialReview
from audit_core.protocol import METHOD_VERSION
from audit_core.runs.dispatch import run_analysis
from audit_core.runs.input_files import load_input_files
from audit_core.runs.model_inputs import load_model_files, score_tables
from audit_core.storage.database import translate_storage_errors
from audit_core.storage.prediction_cache import PredictionCache
from audit_core.storage.schemas import Manifest, Run
from audit_core.storage.workspace import Workspace

SCHEDULER_VARIABLE = "VINTAGE_AUDIT_SCHEDULER"
STOP_TIMEOUT_SECONDS = 60
ProgressCallback = Callable[[str, float], None]


@dataclass(frozen=True)
class Job:
    """The lock, progress and cancellation files of the run `run_id` in `workspace`."""

    workspace: Workspace
    run_id: str

    def create_lock(self) -> FileLock:
        """Return the run's file lock, not yet acquired."""
        return FileLock(self._get_path("lock"))

    def is_alive(self) -> bool:
        """Whether a process holds the run's lock."""
        try:
            with self.create_lock().acquire(blocking=False):
                return False
        except Timeout:
            return True

    def read_progress(self) -> tuple[str, float]:
        """Return the last published stage name and fraction completed."""
        try:
            stage, fraction = json.loads(self._get_path("progress").read_text())
        except OSError, ValueError:
            return "Waiting to start", 0.0
        return stage, fraction

    def read_partial_review(self) -> PartialReview | None:
        """Return the partial result that the running job has published, if any."""
        try:
            return PartialReview.model_validate_json(self._get_path("partial").read_bytes())
        except OSError, ValueError:
            return None

    def request_cancellation(self) -> None:
        """Mark the run as cancelled. Its process stops at its next progress update."""
        with translate_storage_errors(self.workspace.directory):
            self._get_path("cancel").touch()
        self.workspace.set_status(self.run_id, "cancelled")

    def reset_status(self) -> None:
        """Make a cancelled or failed run pending again."""
        self._get_path("cancel").unlink(missing_ok=True)
        if self.workspace.load_snapshot().runs[self.run_id].status in ("failed", "cancelled"):
            self.workspace.set_status(self.run_id, "pending")

    def execute_run(
        self,
        loans: LoanDataset | None = None,
        *,
        scheduler: str | None = None,
        report_progress: ProgressCallback = lambda stage, fraction: None,
        publishes_partial: bool = False,
    ) -> None:
        """Compute and store the result of a pending run. The caller holds the lock.

        Parameters
        ----------
        loans
            The run's loans, if they are already parsed.
        scheduler
            The address of a Dask scheduler for the fits.
        report_progress
            Called with each stage's name and the fraction completed.
        publishes_partial
            Whether an audit computes a result for `read_partial_review`.

        Raises
        ------
        RunCancelledError
            If the run is cancelled. Any other exception marks it as failed, and propagates.
        """
        run = self.workspace.load_snapshot().runs[self.run_id]
        if run.status != "pending":
            return

        def publish_progress(stage: str, fraction: float) -> None:
            if self._get_path("cancel").exists():
                raise RunCancelledError
            self._write_file("progress", json.dumps([stage, fraction]))
            report_progress(stage, fraction)

        manifest = run.manifest
        try:
            publish_progress("Reading the loans", 0.0)
            if manifest.method_version != METHOD_VERSION:
                raise InputError(
                    "This run was locked by another version of Vintage Audit. Start a new one.",
                    code=ErrorCode.INVALID_SETTING,
                    method_version=manifest.method_version,
                )
            loans = loans or load_loans(self.workspace, manifest)
            with PredictionCache(self.workspace.get_portfolio_directory(manifest.portfolio)) as cache:
                executor = TaskExecutor(cache, scheduler, publish_progress)
                if publishes_partial:
                    executor.report_partial = lambda record: self._write_file(
                        "partial", record.model_dump_json()
                    )
                result = run_analysis(manifest.kind, loans, manifest.protocol, executor)
            self.workspace.finish_run(run.id, result)
        except RunCancelledError, KeyboardInterrupt:
            self.workspace.set_status(run.id, "cancelled")
            raise
        except Exception as error:
            self.workspace.set_status(run.id, "failed", _describe_failure(error))
            raise
        finally:
            for suffix in ("progress", "partial"):
                self._get_path(suffix).unlink(missing_ok=True)

    def _write_file(self, suffix: str, text: str) -> None:
        with (
            translate_storage_errors(self.workspace.directory),
            write_atomically(self._get_path(suffix)) as path,
        ):
            path.write_text(text, encoding="utf-8")

    def _get_path(self, suffix: str) -> Path:
        return self.workspace.jobs_directory / f"{self.run_id}.{suffix}"


def load_loans(workspace: Workspace, manifest: Manifest) -> LoanDataset:
    """Parse the inputs of `manifest` from their copies in `workspace`.

    Raises InputError if the portfolio was deleted, and WorkspaceError if a copy is missing or corrupt.
    """
    return load_tables_and_loans(workspace, manifest)[1]


def load_tables_and_loans(workspace: Workspace, manifest: Manifest) -> tuple[ConcatenatedTables, LoanDataset]:
    """Return the result of `load_loans` for `workspace` and `manifest`, after its tables."""
    if manifest.portfolio not in workspace.load_snapshot().portfolios:
        raise InputError(
            f"The inputs were deleted with portfolio '{manifest.portfolio_name}'.",
            code=ErrorCode.UNKNOWN_PORTFOLIO,
            portfolio=manifest.portfolio_name,
        )
    loan_files, performance_files = load_input_files(workspace, manifest.portfolio, manifest.inputs)
    tables = concatenate_tables([read_loan_table(file) for file in loan_files], manifest.columns)
    model_files = load_model_files(workspace, manifest.portfolio, manifest.inputs)
    tables, scored_models = score_tables(tables, model_files, manifest.columns.special_values)
    loans = build_loans(tables, manifest.columns, performance_files)
    return tables, replace(loans, scored_models=scored_models)


def finish_run(
    workspace: Workspace,
    run: Run,
    loans: LoanDataset | None = None,
    *,
    scheduler: str | None = None,
    report_progress: ProgressCallback = lambda stage, fraction: None,
) -> Run:
    """Execute a run in this process, after waiting for any process that holds its lock.

    Parameters
    ----------
    workspace, run
        The workspace and the locked run.
    loans, scheduler, report_progress
        As in `Job.execute_run`, whose errors propagate.

    Returns
    -------
    Run
        The run with its final status.
    """
    if run.status != "finished":
        job = Job(workspace, run.id)
        while job.is_alive():
            report_progress(*job.read_progress())
            time.sleep(0.3)
        with job.create_lock():
            job.reset_status()
            job.execute_run(loans, scheduler=scheduler, report_progress=report_progress)
    return workspace.load_snapshot().runs[run.id]


def start_worker(workspace: Workspace, runs: Sequence[Run]) -> subprocess.Popen[bytes]:
    """Start and return a detached process that executes `runs` of `workspace` sequentially."""
    for run in runs:
        Job(workspace, run.id).reset_status()
    search_path = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with (
        translate_storage_errors(workspace.directory),
        (workspace.jobs_directory / "jobs.log").open("ab") as log,
    ):
        return subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "audit_core.runs.worker",
                str(workspace.directory),
                *(run.id for run in runs),
            ],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(search_path)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            # Avoids the terminal's SIGINT. In a new session, Linux would ignore the job's low priority.
            process_group=0,
        )


def cancel_run(workspace: Workspace, run: Run) -> None:
    """Cancel `run` and, if it is an audit, the pending feature analysis that was submitted with it."""

    def get_submission_key(run: Run) -> tuple[object, ...]:
        manifest = run.manifest
        return manifest.portfolio, manifest.inputs, manifest.protocol.target, manifest.command

    # The queued run first, or the worker would start it as soon as the audit stops.
    for other_run in workspace.load_snapshot().runs.values():
        is_queued_after = (run.manifest.kind, other_run.manifest.kind) == ("audit", "stability")
        if (
            is_queued_after
            and other_run.status == "pending"
            and get_submission_key(other_run) == get_submission_key(run)
        ):
            Job(workspace, other_run.id).request_cancellation()
    Job(workspace, run.id).request_cancellation()


def list_runs(workspace: Workspace, is_running: Callable[[Run], bool] | None = None) -> list[Run]:
    """List the runs, newest first, with the status "interrupted" on pending runs that have no process.

    Parameters
    ----------
    workspace : Workspace
    is_running : callable, optional
        Whether a process is executing the run. By default, whether its job lock is held.
    """
    is_running = is_running or (lambda run: Job(workspace, run.id).is_alive())
    idle_ids = {
        run.id
        for run in workspace.load_snapshot().runs.values()
        if run.status == "pending" and not is_running(run)
    }
    # Read again, since a job that finished in between has released its lock too.
    return [
        run.copy_with(status="interrupted") if run.status == "pending" and run.id in idle_ids else run
        for run in workspace.load_snapshot().runs.values()
    ]


def delete_portfolio(workspace: Workspace, portfolio_id: str) -> None:
    """Stop the jobs of `portfolio_id`, then remove its loans and predictions from `workspace`.

    Manifests, results and decisions are kept. Raises WorkspaceError if a job does not stop in time.
    """
    runs = [run for run in workspace.load_snapshot().runs.values() if run.manifest.portfolio == portfolio_id]
    jobs = [Job(workspace, run.id) for run in runs if run.status != "finished"]
    for job in jobs:
        job.request_cancellation()
    for job in jobs:
        with translate_storage_errors(workspace.directory), job.create_lock().acquire(STOP_TIMEOUT_SECONDS):
            pass
    workspace.discard_portfolio(portfolio_id)


def _describe_failure(error: Exception) -> str:
    if isinstance(error, VintageAuditError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The machine ran out of memory."
    return (
        f"An unexpected error ({type(error).__name__}) stopped it; jobs/jobs.log in the workspace has the "
        "details."
    )
