"""Missing and corrupt files, killed commands and oversized input lose nothing, and are named."""

import gzip
import json
import multiprocessing
import os
import shutil
import signal
import tracemalloc

import pytest

from audit_core import InputError, inspect_loans
from audit_core.cli import main
from audit_core.ingestion.sources import LoanFile
from audit_core.runs.jobs import cancel_run
from audit_core.runs.planning import plan_run
from audit_core.runs.preparation import RunRequest
from audit_core.storage.prediction_cache import PredictionCache
from audit_core.storage.workspace import Workspace
from tests.support import QUICK_PROTOCOL


@pytest.fixture
def pending_run(loan_file, workspace_directory):
    return plan_run(
        Workspace(workspace_directory),
        RunRequest("audit", [LoanFile.from_path(loan_file)], portfolio="Retail", protocol=QUICK_PROTOCOL),
    )[0]


@pytest.fixture
def stored_copy(pending_run, workspace_directory):
    return (
        workspace_directory
        / "portfolios"
        / pending_run.manifest.portfolio
        / pending_run.manifest.inputs[0].sha256
    )


def test_a_missing_database_is_named_and_no_loans_are_deleted(
    cli, stored_copy, loan_file, workspace_directory
):
    (workspace_directory / "workspace.duckdb").unlink()
    exit_code, _, stderr = cli("audit", loan_file)
    assert exit_code == 3
    assert "workspace.duckdb is missing" in stderr
    assert stored_copy.exists()


def test_a_directory_that_the_database_does_not_list_is_kept(cli, stored_copy, workspace_directory):
    unlisted = shutil.copytree(stored_copy.parent, workspace_directory / "portfolios" / "p-000000000000")
    assert cli("delete", "Retail", "--yes")[0] == 0
    assert list((workspace_directory / "portfolios").iterdir()) == [unlisted]


@pytest.mark.parametrize("damage", ["corrupt", "missing"])
def test_a_damaged_copy_is_refused_until_the_original_repairs_it(cli, stored_copy, loan_file, damage):
    if damage == "corrupt":
        os.truncate(stored_copy, stored_copy.stat().st_size // 2)
    else:
        stored_copy.unlink()
    exit_code, _, stderr = cli("audit", "--portfolio", "Retail", "--lgd", 0.4)
    assert exit_code == 3
    assert f"{loan_file.name} is {damage}" in stderr
    assert cli("inspect", loan_file, "--portfolio", "Retail")[0] == 0
    assert stored_copy.read_bytes() == loan_file.read_bytes()


def kill_during_delete(workspace_directory):
    shutil.rmtree = lambda path: os.kill(os.getpid(), signal.SIGKILL)
    main(["delete", "Retail", "--yes", "--workspace", str(workspace_directory)])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_killed_delete_is_completed_by_its_retry(cli, stored_copy, workspace_directory):
    process = multiprocessing.get_context("fork").Process(
        target=kill_during_delete, args=(workspace_directory,)
    )
    process.start()
    process.join(timeout=60)
    assert process.exitcode == -signal.SIGKILL
    assert stored_copy.exists()
    assert cli("delete", "Retail", "--yes")[0] == 0
    assert not stored_copy.parent.exists()


@pytest.mark.parametrize("kept_bytes", [0, 100, 20_000])
def test_a_corrupt_database_is_called_corrupt(cli, pending_run, workspace_directory, kept_bytes):
    os.truncate(workspace_directory / "workspace.duckdb", kept_bytes)
    exit_code, _, stderr = cli("runs")
    assert exit_code == 3
    assert "workspace.duckdb is corrupt" in stderr


def test_a_corrupt_prediction_cache_is_rebuilt(cli, stored_copy):
    (stored_copy.parent / "fits.duckdb").write_bytes(b"not a database" * 1000)
    assert cli("audit", "--portfolio", "Retail")[0] == 0
    assert PredictionCache(stored_copy.parent).load_results(["unknown key"]) == {}


def test_a_pending_run_with_no_process_is_listed_as_interrupted(cli, pending_run):
    assert [run["status"] for run in json.loads(cli("runs", "--json")[1])["runs"]] == ["interrupted"]


def test_cancelling_an_audit_cancels_the_feature_analysis_submitted_with_it(pending_run, workspace_directory):
    workspace = Workspace(workspace_directory)
    for command, target in (("", "2014"), ("another submission", None)):
        plan_run(
            workspace,
            RunRequest("stability", [], portfolio="Retail", settings={"target": target}, command=command),
        )
    cancel_run(workspace, pending_run)
    assert [run.status for run in workspace.load_snapshot().runs.values()] == [
        "pending",
        "cancelled",
        "cancelled",
    ]


def test_runs_of_a_deleted_portfolio_are_marked(cli, pending_run):
    cli("delete", "Retail", "--yes")
    assert "Portfolio deleted" in cli("runs")[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_too_many_columns_are_refused_before_the_file_is_loaded(tmp_path, encoding):
    header = ",".join(f"c{index}" for index in range(1001)) + "\n"
    with gzip.open(tmp_path / "wide.csv.gz", "wt", compresslevel=1, encoding=encoding) as stream:
        stream.write(header + ("1.5," * 1000 + "1\n") * 20_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="1,000 columns"):
            inspect_loans(tmp_path / "wide.csv.gz")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 60e6  # The text is at least 80 MB.
