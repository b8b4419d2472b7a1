"""`refresh` and `status` on SQLite tables, and the summary table behind them."""

import json
import sqlite3
from contextlib import closing

import duckdb
import pytest

from audit_core import generate_loans, list_model_statuses, refresh_portfolios, run_audit
from audit_core.errors import ErrorCode
from audit_core.ingestion.sources import LoanFile
from audit_core.ingestion.sql.snapshot import serialize_rows
from audit_core.runs import jobs
from audit_core.storage.row_comparison import have_same_rows
from audit_core.storage.workspace import Workspace
from tests.support import FORMAT_1_RUNS, QUICK_PROTOCOL

LOANS = generate_loans({2013: 1200, 2014: 1200, 2015: 1200}, score=True)[
    ["id", "issue_d", "fico_n", "dti_n", "Default", "pd"]
].assign(pd=lambda loans: loans["pd"] / 2)
EARLIER_LOANS = LOANS[:2400]


def write_table(path, frame):
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql("loans", connection, index=False, if_exists="replace")


def audit_table(workspace_directory, portfolio, **options):
    return run_audit(
        query="SELECT * FROM loans",
        score="pd",
        protocol=QUICK_PROTOCOL,
        workspace=workspace_directory,
        portfolio=portfolio,
        **options,
    )


def test_refresh_audits_only_changed_rows_and_continues_after_a_failure(cli, tmp_path, workspace_directory):
    connections = tmp_path / "connections.toml"
    connections.write_text('[connections.cards]\nurl = "sqlite:///cards.db"\n')
    for name in ("cards.db", "retail book.db"):
        write_table(tmp_path / name, EARLIER_LOANS)
    cards = audit_table(workspace_directory, "Cards", connection="cards", connections=connections)
    first = audit_table(workspace_directory, "Retail", connection=f"sqlite:///{tmp_path}/retail book.db")
    workspace = Workspace(workspace_directory)

    write_table(tmp_path / "retail book.db", EARLIER_LOANS[::-1])
    connections.write_text(
        connections.read_text() + '[connections.other]\nurl = "sqlite:///x.db"\npassword_env = "UNSET_NAME"\n'
    )
    assert cli("refresh", "--connections", connections)[:2] == (0, "Cards: unchanged.\nRetail: unchanged.\n")
    assert workspace.load_snapshot().runs.keys() == {cards.run, first.run}

    (tmp_path / "cards.db").unlink()
    write_table(tmp_path / "retail book.db", LOANS)
    exit_code, stdout, stderr = cli("refresh", "--connections", connections, "--json")
    failed, audited = json.loads(stdout)["portfolios"]
    assert exit_code == 2
    assert "Cards: The connection to cards failed" in stderr
    assert (failed["outcome"], audited["outcome"]) == ("failed", "audited")
    manifest = workspace.load_snapshot().runs[audited["run"]].manifest
    assert (manifest.protocol.source, manifest.protocol.target) == ("2013", "2015")
    assert (manifest.protocol.families, manifest.columns.score) == (("logreg",), "pd")
    assert len(manifest.inputs) == 1

    exit_code, stdout, stderr = cli("status", "--json", "--fail-on", "red")
    models = json.loads(stdout)["models"]
    assert exit_code == 1
    assert "status red of 'pd' in 'Retail'" in stderr
    assert [[model[key] for key in ("portfolio", "model", "status", "run")] for model in models] == [
        ["Cards", "pd", "red", cards.run],
        ["Retail", "pd", "red", audited["run"]],
    ]
    assert models == list_model_statuses(workspace=workspace_directory)
    review_loans = EARLIER_LOANS[1200:]
    expected_ratio = review_loans["Default"].sum() / review_loans["pd"].sum()
    assert models[0]["actual_over_expected"] == pytest.approx(expected_ratio)
    assert cli("status")[0] == 0

    write_table(tmp_path / "retail book.db", EARLIER_LOANS)
    unknown, truncated = refresh_portfolios(["Unknown", "Retail"], workspace=workspace_directory)
    assert (unknown.error.code, truncated.error.code) == (ErrorCode.UNKNOWN_PORTFOLIO, ErrorCode.DATA_LOSS)

    assert cli("delete", "Retail", "--yes")[0] == 0
    assert workspace.load_snapshot().model_summaries.keys() == {cards.run}
    assert Workspace(workspace_directory).load_snapshot().model_summaries.keys() == {cards.run}


def test_refresh_retries_a_failed_audit_of_unchanged_rows(cli, tmp_path, workspace_directory, monkeypatch):
    def raise_memory_error(*arguments):
        raise MemoryError

    write_table(tmp_path / "book.db", EARLIER_LOANS)
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "run_analysis", raise_memory_error)
        with pytest.raises(MemoryError):
            audit_table(workspace_directory, "Retail", connection=f"sqlite:///{tmp_path}/book.db")
        assert cli("refresh")[0] == 3
    [model] = list_model_statuses(workspace=workspace_directory)
    assert model["reason"] == "The audit failed. The machine ran out of memory."
    [result] = refresh_portfolios(workspace=workspace_directory)
    assert (result.outcome, result.run) == ("audited", model["run"])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(3, "b"), (2, None), (1, "a")], True),
        ([(1, "b"), (2, None), (3, "a")], False),
        ([(1, "a"), (2, "NULL"), (3, "b")], False),
        ([(1, "a"), (1, "a"), (3, "b")], False),
        ([(1, "a"), (2, None)], False),
    ],
)
def test_snapshots_are_equal_only_as_multisets_of_rows(rows, expected):
    def build_file(rows):
        return LoanFile("query", serialize_rows("query", ["id", "batch"], [rows], limit_rows=True))

    assert have_same_rows(build_file([(1, "a"), (2, None), (3, "b")]), build_file(rows)) == expected


def test_a_format_1_workspace_is_summarized_on_first_open(format_1_workspace):
    summaries = Workspace(format_1_workspace).load_snapshot().model_summaries
    assert summaries.keys() == {FORMAT_1_RUNS[name][0] for name in ("audit", "no_outcomes")}
    models = list_model_statuses(workspace=format_1_workspace)
    assert (models[0]["run"], models[0]["status"]) == (FORMAT_1_RUNS["audit"][0], "red")
    with duckdb.connect(format_1_workspace / "workspace.duckdb") as connection:
        connection.execute("DELETE FROM results")
    assert list_model_statuses(workspace=format_1_workspace) == models
