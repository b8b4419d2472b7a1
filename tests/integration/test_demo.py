"""When the demo portfolios are planned, and the early warning of the sample files."""

import json

from audit_core import list_model_statuses
from audit_core.ingestion.readers import serialize_frame
from audit_core.runs.demo import (
    DEMO_PORTFOLIO_NAME,
    build_challenger_request,
    plan_demo,
    plan_other_demo_portfolios,
)
from audit_core.runs.jobs import finish_run
from audit_core.runs.planning import plan_run
from audit_core.runs.preparation import RunRequest
from audit_core.storage.workspace import Workspace
from tests.support import ROOT


def test_no_demo_is_added_to_a_workspace_with_another_portfolio(workspace_directory, loan_frame):
    workspace = Workspace(workspace_directory)
    run, _ = plan_run(workspace, RunRequest("audit", [serialize_frame(loan_frame)], portfolio="Retail"))
    assert plan_demo(workspace) == []
    assert list(workspace.load_snapshot().runs) == [run.id]


def test_the_second_demo_is_not_planned_before_the_first_has_finished(workspace_directory, loan_frame):
    workspace = Workspace(workspace_directory)
    assert plan_other_demo_portfolios(workspace) == []
    request = RunRequest(
        "audit", [serialize_frame(loan_frame)], portfolio=DEMO_PORTFOLIO_NAME, synthetic=True
    )
    plan_run(workspace, request)
    assert plan_other_demo_portfolios(workspace) == []


def test_the_sample_files_give_a_red_early_warning(cli, quick_protocol_file):
    def audit_samples(*arguments):
        exit_code, stdout, stderr = cli("audit", *arguments, "--portfolio", "Sample", "--json")
        assert exit_code == 0, stderr
        return json.loads(stdout)["early_warning"]

    data_directory = ROOT / "data"
    june = audit_samples(
        data_directory / "loans_2022_2024.csv",
        *("--performance", data_directory / "performance_to_2024_06.parquet"),
        *("--score", "pd", "--protocol", quick_protocol_file),
    )
    july = audit_samples("--performance", data_directory / "performance_2024_07.csv")
    assert june["status"] == "red"
    assert july["status"] == "red"
    assert july["projected_default_rate"] != june["projected_default_rate"]


def test_the_demo_champion_is_amber_and_its_challenger_green(workspace_directory):
    workspace = Workspace(workspace_directory)
    finish_run(workspace, *plan_run(workspace, build_challenger_request()))
    models = list_model_statuses(workspace=workspace_directory)
    assert [(model["role"], model["status"]) for model in models] == [
        ("champion", "amber"),
        ("challenger", "green"),
    ]
