"""A workspace of format 1 opens whole, with its ids and hashes."""

import json

import duckdb
import pytest

from audit_core import run_audit
from audit_core.errors import WorkspaceError
from audit_core.hashing import hash_payload
from audit_core.protocol import METHOD_VERSION
from audit_core.runs import verification
from audit_core.storage import migrations
from audit_core.storage.identity import compute_protocol_hash, compute_run_id
from audit_core.storage.workspace import Workspace
from tests.support import FORMAT_1_RUNS

AUDIT_ID = FORMAT_1_RUNS["audit"][0]


def execute_sql(path, statement, parameters=()):
    with duckdb.connect(path) as connection:
        return connection.execute(statement, parameters).fetchall()


@pytest.fixture
def later_method_version(monkeypatch):
    monkeypatch.setattr(verification, "METHOD_VERSION", METHOD_VERSION + 1)


def test_ids_and_protocol_hashes_are_unchanged(format_1_workspace):
    workspace = Workspace(format_1_workspace)
    runs = workspace.load_snapshot().runs.values()
    assert {(run.id, run.manifest.protocol_hash) for run in runs} == set(FORMAT_1_RUNS.values())
    locked_manifests = [workspace.load_locked_manifest(run) for run in runs]
    recomputed = {
        (compute_run_id(manifest), compute_protocol_hash(manifest)) for manifest in locked_manifests
    }
    assert recomputed == set(FORMAT_1_RUNS.values())


def test_portfolios_and_decisions_are_kept(format_1_workspace):
    snapshot = Workspace(format_1_workspace).load_snapshot()
    assert [(record.name, len(record.files)) for record in snapshot.portfolios.values()] == [("Retail", 2)]
    assert [run.id for run in snapshot.runs.values() if run.portfolio_deleted] == [
        FORMAT_1_RUNS["deleted"][0]
    ]
    assert [record.reason for record in snapshot.decisions] == ["Risk is understatd", "Risk is understated"]


@pytest.mark.parametrize("name", FORMAT_1_RUNS)
def test_each_run_writes_its_report(cli, format_1_workspace, tmp_path, name):
    run_id, protocol_hash = FORMAT_1_RUNS[name]
    assert cli("report", run_id, "-o", tmp_path / "report.html")[0] == 0
    assert cli("report", run_id, "-o", tmp_path / "report.xlsx")[0] == 0
    assert protocol_hash in (tmp_path / "report.html").read_text()


def test_a_migrated_portfolio_can_be_audited_again(format_1_workspace):
    result = run_audit([], workspace=format_1_workspace, portfolio="Retail", target=2014, lgd=0.5)
    assert result.diagnosis["temporal"] == "level_changed"


def test_the_backup_keeps_format_1(format_1_workspace):
    Workspace(format_1_workspace).load_snapshot()
    backup_path = format_1_workspace / "workspace.format-1.duckdb"
    assert execute_sql(backup_path, "SELECT version, (SELECT count(*) FROM results) FROM format") == [(1, 4)]


def test_a_failed_step_is_rolled_back(format_1_workspace, monkeypatch):
    def fail_after_writing(connection, step=migrations.STEPS[2]):
        step(connection)
        raise KeyError("field")

    with monkeypatch.context() as patch:
        patch.setitem(migrations.STEPS, 2, fail_after_writing)
        with pytest.raises(WorkspaceError, match="left at format 1"):
            Workspace(format_1_workspace).load_snapshot()
    assert len(Workspace(format_1_workspace).load_snapshot().runs) == 4


@pytest.mark.parametrize(("version", "expected"), [(99, "newer Vintage Audit"), (0, "Restore it")])
def test_an_unknown_format_is_refused(cli, format_1_workspace, version, expected):
    execute_sql(format_1_workspace / "workspace.duckdb", "UPDATE format SET version = ?", [version])
    exit_code, _, stderr = cli("runs")
    assert exit_code == 3
    assert expected in stderr


@pytest.mark.parametrize("name", ["audit", "stability", "no_outcomes"])
def test_verify_names_the_release_for_an_earlier_method(cli, format_1_workspace, later_method_version, name):
    exit_code, stdout, _ = cli("verify", FORMAT_1_RUNS[name][0])
    assert exit_code == 0
    assert "Vintage Audit 0.1.0 recomputes it" in stdout


@pytest.mark.parametrize(
    ("is_migrated", "expected"), [(True, "checksum"), (False, "outside its own interval")]
)
def test_verify_finds_a_corrupt_metric_of_an_earlier_method(
    cli, format_1_workspace, later_method_version, is_migrated, expected
):
    if is_migrated:
        Workspace(format_1_workspace).load_snapshot()
    path = format_1_workspace / "workspace.duckdb"
    document = json.loads(execute_sql(path, "SELECT document FROM results WHERE run = ?", [AUDIT_ID])[0][0])
    next(measure for measure in document["audit"]["measures"] if measure["metric"] == "auroc")["value"] = 0.99
    execute_sql(path, "UPDATE results SET document = ? WHERE run = ?", [json.dumps(document), AUDIT_ID])
    exit_code, stdout, _ = cli("verify", AUDIT_ID)
    assert exit_code == 1
    assert expected in stdout


@pytest.mark.parametrize("column", ["manifest", "locked_manifest"])
def test_verify_finds_an_altered_threshold(cli, format_1_workspace, later_method_version, column):
    Workspace(format_1_workspace).load_snapshot()
    statement = f"UPDATE runs SET {column} = regexp_replace({column}, '\"ece\": ?0.05', '\"ece\":0.09')"
    execute_sql(format_1_workspace / "workspace.duckdb", statement)
    exit_code, stdout, _ = cli("verify", AUDIT_ID)
    assert exit_code == 1
    assert "was altered" in stdout


def test_a_payload_hash_is_the_sha256_of_sorted_compact_json():
    # printf '{"a":1,"b":[0.5]}' | sha256sum
    assert (
        hash_payload({"b": [0.5], "a": 1})
        == "bdad23344c9c37f976fae01e230f88bd1423b0f633b71770085d452c5c243787"
    )
