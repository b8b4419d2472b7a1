"""Performance files in portfolios and in Python."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from audit_core import InputError, inspect_loans
from audit_core.errors import ErrorCode
from audit_core.ingestion.performance.loan_months import read_loan_table
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import serialize_frame
from audit_core.ingestion.readers.preview import read_preview
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.findings import QualityCheck
from audit_core.loans.schema import SchemaOverrides
from audit_core.runs.file_kinds import detect_file_kinds
from audit_core.runs.jobs import load_loans
from audit_core.runs.planning import plan_run
from audit_core.runs.portfolios import withdraw_named_file
from audit_core.runs.preparation import RunRequest
from audit_core.storage.workspace import Workspace
from tests.support import require_shared_file

DATA_DIRECTORY = Path(__file__).parents[2] / "data"
LOANS = pd.read_csv(DATA_DIRECTORY / "loans_2022_2024.csv")[::3]
HISTORY = pd.read_parquet(DATA_DIRECTORY / "performance_to_2024_06.parquet").query("loan_id % 3 == 1")
SNAPSHOT = pd.read_csv(DATA_DIRECTORY / "performance_2024_07.csv").query("loan_id % 3 == 1")
FIRST_REQUEST = RunRequest(
    "audit",
    [serialize_frame(LOANS, "loans")],
    SchemaOverrides(score="pd"),
    "Cards",
    settings={"default_dpd": 60},
    performance_files=[serialize_frame(HISTORY, "history")],
)


def build_snapshot_request(frame):
    return RunRequest("audit", [], portfolio="Cards", performance_files=[serialize_frame(frame, "snapshot")])


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    plan_run(workspace, FIRST_REQUEST)
    return workspace


def test_inspect_counts_the_defaults_of_the_requested_definition():
    rows = HISTORY.merge(LOANS, on="loan_id").query("origination_month <= '2023-12'")
    period, issued = (
        pd.PeriodIndex(rows[name].astype(str), freq="M") for name in ("period", "origination_month")
    )
    is_default = (rows["days_past_due"] >= 30) & (period.asi8 - issued.asi8 <= 6)
    summary = inspect_loans(LOANS, performance=HISTORY, default_dpd=30, default_horizon=6)
    assert summary.labelled == rows["loan_id"].nunique()
    assert summary.defaults == rows.loc[is_default, "loan_id"].nunique()


def test_a_snapshot_moves_the_review_vintage_and_can_be_withdrawn(workspace):
    (first,) = workspace.load_snapshot().runs.values()
    manifest = plan_run(workspace, build_snapshot_request(SNAPSHOT))[0].manifest
    assert [file.kind for file in manifest.inputs] == ["loans", "performance", "performance"]
    assert (manifest.protocol.default_dpd, manifest.protocol.default_horizon) == (60, 12)
    assert first.manifest.protocol.target == "2023Q3..2024Q2"
    assert manifest.protocol.target == "2023-08..2024-06"
    assert load_loans(workspace, manifest).label.tolist().count(1) == manifest.summary.defaults
    with pytest.raises(InputError, match="only loan file"):
        withdraw_named_file(workspace, "Cards", "loans")
    withdraw_named_file(workspace, "Cards", "snapshot")
    assert plan_run(workspace, RunRequest("audit", [], portfolio="Cards"))[0].id == first.id


def test_a_restatement_that_reverses_the_defaults_requires_consent(workspace):
    restated = HISTORY.query("days_past_due >= 60 and loan_id % 2 == 0").assign(days_past_due=0)
    restated["status"] = HISTORY["status"].iloc[0]
    request, portfolios = build_snapshot_request(restated), workspace.load_snapshot().portfolios
    with pytest.raises(InputError) as error_info:
        plan_run(workspace, request)
    assert error_info.value.code == ErrorCode.DATA_LOSS
    assert workspace.load_snapshot().portfolios == portfolios
    findings = plan_run(workspace, replace(request, accept_data_loss=True))[0].manifest.summary.data_quality
    counts = {finding.check: finding.values.get("row_count") for finding in findings}
    assert counts[QualityCheck.RESTATED_LOAN_MONTH] == len(restated)


def test_a_snapshot_with_no_common_id_stores_nothing(workspace):
    portfolios = workspace.load_snapshot().portfolios
    with pytest.raises(InputError) as error_info:
        plan_run(workspace, build_snapshot_request(SNAPSHOT.assign(loan_id=SNAPSHOT["loan_id"] + 10**6)))
    assert error_info.value.code == ErrorCode.NO_COMMON_ID
    assert workspace.load_snapshot().portfolios == portfolios


def test_a_corrupt_performance_file_is_repaired_by_adding_it_again(workspace):
    (run,) = workspace.load_snapshot().runs.values()
    (file,) = FIRST_REQUEST.performance_files
    path = workspace.get_portfolio_directory(run.manifest.portfolio) / file.sha256
    path.unlink()
    path.write_bytes(b"corrupt")
    plan_run(workspace, FIRST_REQUEST)
    assert path.read_bytes() == file.content


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([HISTORY, LOANS], ["performance", "loans"]),
        ([SNAPSHOT], ["performance"]),
        ([HISTORY.merge(LOANS, on="loan_id")], ["loans"]),
        ([HISTORY.merge(LOANS, on="loan_id"), LOANS], ["performance", "loans"]),
        ([LOANS.rename(columns={"origination_month": "month"}).assign(status="Fully Paid")], ["loans"]),
        ([LOANS.assign(as_of="2024-06", dpd=0)], ["loans"]),
    ],
)
def test_file_kinds_are_detected_from_content(frames, expected):
    files = [LoanFile("file.csv", frame.to_csv(index=False).encode()) for frame in frames]
    assert detect_file_kinds(list(map(read_preview, files)), []) == expected


def test_the_fannie_mae_sample_is_eight_loans():
    table = read_loan_table(LoanFile.from_path(require_shared_file("data/fannie_mae_sample.csv")))
    loans = ingest_tables([table], SchemaOverrides()).loans
    assert len(loans) == 8
    assert loans.schema.performance.dpd_unit == "months"
    assert loans.schema.performance.status == "Zero Balance Code"
    assert "Current Actual UPB" not in loans.schema.features
