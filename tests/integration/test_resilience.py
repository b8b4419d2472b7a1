"""Killed jobs, a full disk, several processes at once, and a cluster that loses a worker."""

import json
import multiprocessing
import os
import random
import resource
import signal
import time
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import Mock

import pytest

from audit_core import Protocol, generate_loans, run_audit, run_stability
from audit_core.cli import main
from audit_core.errors import RunCancelledError
from audit_core.execution import TaskExecutor
from audit_core.ingestion.sources import LoanFile
from audit_core.modeling import training
from audit_core.runs.dispatch import run_analysis
from audit_core.runs.jobs import Job, finish_run
from audit_core.runs.planning import plan_run
from audit_core.runs.preparation import RunRequest
from audit_core.storage.workspace import Workspace
from tests.support import LINEAR_PROTOCOL, QUICK_PROTOCOL

LOANS = generate_loans({2013: 1500, 2014: 1500})[["issue_d", "fico_n", "dti_n", "purpose", "Default"]]
KILL_COUNT = 10
PROCESS_TIMEOUT_SECONDS = 90


@pytest.fixture
def loan_file(tmp_path):
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    return tmp_path / "loans.csv"


@pytest.fixture
def audit_arguments(loan_file, quick_protocol_file, workspace_directory):
    return "audit", loan_file, "--protocol", quick_protocol_file, "--workspace", workspace_directory


def run_with_redirected_output(arguments, output_path, max_file_bytes):
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    with (
        output_path.with_suffix(".out").open("w") as stdout,
        output_path.with_suffix(".err").open("w") as stderr,
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        main([str(argument) for argument in arguments])


def start_command(arguments, output_path, max_file_bytes=None):
    """Fork with the libraries loaded, so that a kill interrupts the work and not an import."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [__name__, "audit_core.cli.analysis_output", "audit_core.monitoring.pipeline", "scipy.optimize"]
    )
    process = context.Process(
        target=run_with_redirected_output, args=(arguments, output_path, max_file_bytes), daemon=True
    )
    process.start()
    return process


def wait_for_exit(process):
    process.join(PROCESS_TIMEOUT_SECONDS)
    return process.exitcode


def test_a_command_killed_at_any_stage_loses_nothing(cli, audit_arguments, workspace_directory, tmp_path):
    process = start_command([*audit_arguments, "--portfolio", "Timed"], tmp_path / "log")
    started_at = time.monotonic()
    assert wait_for_exit(process) == 0
    duration, rng, observed_statuses = time.monotonic() - started_at, random.Random(0), set()
    for index in range(KILL_COUNT):
        previous_runs = Workspace(workspace_directory).load_snapshot().runs
        arguments = [*audit_arguments, "--portfolio", f"Round {index}"]
        process = start_command(arguments, tmp_path / "log")
        time.sleep(duration * (index + rng.random()) / KILL_COUNT)
        process.kill()
        wait_for_exit(process)
        workspace = Workspace(workspace_directory)
        runs = workspace.load_snapshot().runs
        assert {run_id: runs[run_id] for run_id in previous_runs} == previous_runs
        for run in (run for run in runs.values() if run.id not in previous_runs):
            observed_statuses.add(run.status)
            assert run.status == "pending" or workspace.load_review(run).verdict.conclusion == run.outcome
        assert cli(*arguments)[0] == 0
    workspace = Workspace(workspace_directory)
    results = [workspace.load_result_document(run) for run in workspace.load_snapshot().runs.values()]
    assert "pending" in observed_statuses
    assert len(results) == KILL_COUNT + 1
    assert len(set(results)) == 1


def test_a_cancelled_run_resumes_from_its_finished_fits(loan_file, workspace_directory, monkeypatch):
    workspace, fit_spy = Workspace(workspace_directory), Mock(wraps=training.fit_and_predict)
    monkeypatch.setattr(training, "fit_and_predict", fit_spy)
    run, _ = plan_run(
        workspace, RunRequest("audit", [LoanFile.from_path(loan_file)], protocol=QUICK_PROTOCOL)
    )

    def cancel_near_end(stage, fraction):
        if fraction >= 0.8:
            Job(workspace, run.id).request_cancellation()

    with pytest.raises(RunCancelledError):
        finish_run(workspace, run, report_progress=cancel_near_end)
    initial_fit_count = fit_spy.call_count
    assert workspace.load_snapshot().runs[run.id].status == "cancelled"
    assert finish_run(workspace, run).status == "finished"
    total_fit_count = fit_spy.call_count
    fit_spy.reset_mock()
    run_audit(loan_file, protocol=QUICK_PROTOCOL)
    assert 0 < initial_fit_count < total_fit_count
    # Only the fits in flight at the cancellation are repeated.
    assert total_fit_count <= fit_spy.call_count + 2


@pytest.mark.parametrize("file_is_stored", [False, True])
def test_a_full_disk_is_reported_and_corrupts_nothing(
    cli, loan_file, audit_arguments, workspace_directory, tmp_path, file_is_stored
):
    earlier_result = run_audit(
        loan_file if file_is_stored else LOANS[::2], protocol=QUICK_PROTOCOL, workspace=workspace_directory
    )
    arguments = *audit_arguments, "--lgd", 0.5
    assert wait_for_exit(start_command(arguments, tmp_path / "log", max_file_bytes=30_000)) == 3
    stderr = (tmp_path / "log.err").read_text()
    assert "the disk is full" in stderr
    assert "Traceback" not in stderr
    assert cli("verify", earlier_result.run)[0] == 0
    assert cli(*arguments)[0] == 0


def test_concurrent_commands_share_one_workspace(audit_arguments, workspace_directory, tmp_path):
    processes = [
        start_command([*audit_arguments, "--lgd", lgd, "--json"], tmp_path / name)
        for name, lgd in {"first": 0.3, "duplicate": 0.3, "other": 0.6}.items()
    ]
    assert [wait_for_exit(process) for process in processes] == [0, 0, 0]
    assert json.loads((tmp_path / "first.out").read_text()) == json.loads(
        (tmp_path / "duplicate.out").read_text()
    )
    snapshot = Workspace(workspace_directory).load_snapshot()
    assert [run.status for run in snapshot.runs.values()] == ["finished"] * 2
    assert len(snapshot.portfolios) == 1


def test_a_cluster_that_loses_a_worker_gives_the_local_results(loan_file, workspace_directory):
    from distributed import Client, LocalCluster

    request = RunRequest(
        "audit", [LoanFile.from_path(loan_file)], protocol=Protocol(forest_seeds=(0,), forest_trees=5)
    )
    run, loans = plan_run(Workspace(workspace_directory), request)
    protocol, undated_loans = run.manifest.protocol, LOANS.drop(columns="issue_d")[:2000]
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        pids_to_kill = list(client.run(os.getpid).values())[:1]

        def kill_worker(stage, fraction):
            if fraction > 0.3 and pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        executor = TaskExecutor(scheduler=cluster.scheduler_address, report_progress=kill_worker)
        remote_review = run_analysis("audit", loans, protocol, executor)
        remote_features = run_stability(
            undated_loans, protocol=LINEAR_PROTOCOL, scheduler=cluster.scheduler_address
        ).features
        assert not pids_to_kill
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 80
    assert (
        remote_review.model_dump_json()
        == run_analysis("audit", loans, protocol, TaskExecutor()).model_dump_json()
    )
    assert remote_features.equals(run_stability(undated_loans, protocol=LINEAR_PROTOCOL).features)
