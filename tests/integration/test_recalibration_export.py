"""Recalibration exports: the SQL in two databases, the command, the decision and migrated runs."""

import io
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from audit_core import InputError, load_recalibration, run_audit
from audit_core.reporting.renderers import render_report
from audit_core.reporting.report import build_report
from audit_core.runs.decisions import record_decision
from audit_core.runs.run_details import RunDetails
from audit_core.storage.decision_schemas import RecalibrationPlan
from audit_core.storage.workspace import Workspace
from tests.support import QUICK_PROTOCOL

METHODS = ("intercept", "slope", "isotonic")
COLUMN = 'lender\'s "score"'
GRADES = ["A", "B'; --", 'C"', "D"]
SCORE_CASES = {
    "fraction": (lambda p: p, {"score_kind": "pd"}),
    "percent": (lambda p: 100 * p, {"score_kind": "percent"}),
    "other_horizon": (lambda p: p / 3, {"score_kind": "pd", "score_horizon": 12, "outcome_horizon": 36}),
    "points": (lambda p: (600 - 40 * logit(p)).round().astype(int), {"score_kind": "points"}),
    "grade": (lambda p: pd.qcut(p, 4, labels=GRADES).astype(str), {}),
}


def evaluate_sql(engine, expression, column, scores):
    column_type = {str: "VARCHAR", int: "INTEGER", float: "DOUBLE"}[type(scores[0])]
    identifier = column.replace('"', '""')
    with closing(engine.connect(":memory:")) as connection:
        connection.execute(f'CREATE TABLE loans (row_index INTEGER, "{identifier}" {column_type})')
        placeholders = ", ".join(f"({index}, ?)" for index in range(len(scores)))
        connection.execute(f"INSERT INTO loans VALUES {placeholders}", scores)
        rows = connection.execute(f"SELECT {expression} FROM loans ORDER BY row_index").fetchall()
    return [value for (value,) in rows]


@pytest.fixture(scope="module", params=SCORE_CASES)
def result(request, loan_frame):
    convert, options = SCORE_CASES[request.param]
    loans = loan_frame[["issue_d", "Default", "loan_amnt"]].assign(**{COLUMN: convert(loan_frame["pd"])})
    return run_audit(loans, protocol=QUICK_PROTOCOL, score=COLUMN, **options)


@pytest.fixture(scope="module")
def stored_run(loan_frame, tmp_path_factory):
    directory = tmp_path_factory.mktemp("recalibration")
    loans = loan_frame[["issue_d", "Default", "loan_amnt", "pd"]]
    result = run_audit(loans, protocol=QUICK_PROTOCOL, score="pd", workspace=directory, portfolio="Retail")
    return directory, result


@pytest.mark.parametrize("engine", [sqlite3, duckdb])
@pytest.mark.parametrize("method", METHODS)
def test_sql_matches_the_score_table(result, method, engine):
    export = result.get_recalibration(method=method)
    table = export.to_frame()
    scores = table["Score"].tolist()
    if result.review.score.kind == "points":
        scores = [int(score) for score in scores]
    *actual, missing = evaluate_sql(engine, export.to_sql(), COLUMN, [*scores, None])
    np.testing.assert_allclose(actual, table["Recalibrated PD"], rtol=1e-9)
    assert missing is None


@pytest.mark.parametrize("engine", [sqlite3, duckdb])
def test_sql_handles_the_bounds_of_a_pd(stored_run, engine):
    sql = stored_run[1].get_recalibration(method="slope").to_sql()
    actual = evaluate_sql(engine, sql, "pd", [0.0, 1.0, -999.0, 12.5])
    assert actual[:2] == pytest.approx([0, 1], abs=1e-3)
    assert actual[2:] == [None, None]


@pytest.mark.parametrize("result", ["grade"], indirect=True)
def test_sql_merges_grade_spellings_and_gives_null_for_an_unknown_grade(result):
    export = result.get_recalibration(method="intercept")
    expected = export.to_frame("grades").set_index("Grade").loc["A", "Recalibrated PD"]
    assert evaluate_sql(duckdb, export.to_sql(), COLUMN, [" a ", "Z"]) == [pytest.approx(expected), None]


def test_challenger_exports_the_mean_pd_of_each_grade(loan_frame):
    loans = loan_frame[["issue_d", "Default", "loan_amnt", "pd"]].assign(
        new_pd=expit(logit(loan_frame["pd"]) - 0.3),
        rating=pd.qcut(loan_frame["pd"], 4, labels=GRADES).astype(str),
    )
    models = [{"name": "Old", "score": "pd"}, {"name": "New\nmodel", "score": "new_pd", "grade": "rating"}]
    result = run_audit(loans, protocol=QUICK_PROTOCOL, models=models)
    export = result.get_recalibration(model="New\nmodel", method="intercept")
    shift, target = export.recalibration.get_candidate("intercept").parameters["shift"].value, loans[5000:]
    expected = expit(logit(target["new_pd"]) + shift).groupby(target["rating"]).mean()
    actual = export.to_frame("grades").set_index("Grade")["Recalibrated PD"]
    assert actual.to_dict() == pytest.approx(expected.to_dict())
    assert evaluate_sql(sqlite3, export.to_sql(), "new_pd", [0.5]) == pytest.approx([expit(shift)])


def test_command_writes_self_describing_files(stored_run, cli, tmp_path):
    directory, result = stored_run
    for name in ("pd.csv", "pd.sql"):
        arguments = "--method", "isotonic", "-o", tmp_path / name, "--workspace", directory
        assert cli("recalibration", result.run, *arguments)[0] == 0
    row = pd.read_csv(tmp_path / "pd.csv", dtype=str).iloc[-1]
    assert list(row[["Run", "Portfolio", "Model", "Recommended"]]) == [result.run, "Retail", "pd", "no"]
    assert (tmp_path / "pd.sql").read_text() == result.get_recalibration(method="isotonic").to_sql()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--method", "retrain"), "stores no method 'retrain'"),
        (("--model", "other"), "no model 'other'"),
        (("--table", "grades"), "'grades' is not stored"),
        (("-o", "pd.txt"), "must end in .csv or .sql"),
    ],
)
def test_command_rejects_invalid_options(stored_run, cli, arguments, message):
    directory, result = stored_run
    exit_code, _, error = cli("recalibration", result.run, *arguments, "--workspace", directory)
    assert exit_code == 2
    assert message in error


def test_decided_inputs_reach_the_pack_and_the_workbook(stored_run, loan_frame):
    directory, result = stored_run
    workspace = Workspace(directory)
    run = workspace.load_snapshot().runs[result.run]
    plan = RecalibrationPlan(model="pd", method="slope", lgd=0.456, cutoff=0.2)
    fields = {"action": "recalibrate", "reason": "Level", "decided_by": "Committee", "next_review": date.max}
    with pytest.raises(InputError, match="no approval counts"):
        record_decision(workspace, run, **fields, recalibration=plan.copy_with(cutoff=0.2001))
    record_decision(workspace, run, **fields, recalibration=plan)

    report = build_report(RunDetails.from_workspace(workspace, run.id))
    sheets = pd.read_excel(io.BytesIO(render_report(report, ".xlsx")), sheet_name=None, engine="calamine")
    row = next(sheet for name, sheet in sheets.items() if name.endswith("Decided recalibration")).iloc[0]
    parameters, target = result.review.recalibration.get_candidate("slope").parameters, loan_frame[5000:]
    expected_pd = expit(parameters["intercept"].value + parameters["slope"].value * logit(target["pd"]))
    assert row["Expected loss after"] == pytest.approx(0.456 * expected_pd @ target["loan_amnt"])
    assert row["Approved after"] == (expected_pd <= 0.2).sum()
    assert "LGD 45.6%, cut-off 20%" in render_report(report, ".html").decode()
    assert load_recalibration(run.id, workspace=directory).method == "slope"


def test_migrated_run_exports_its_recommended_method(format_1_workspace, workspace_directory):
    workspace = Workspace(workspace_directory)
    reviews = {
        run.id: workspace.load_review(run)
        for run in workspace.load_snapshot().runs.values()
        if (run.manifest.kind, run.status) == ("audit", "finished")
    }
    run_id, review = next(
        (run_id, review)
        for run_id, review in reviews.items()
        if review.score and review.recalibration and review.recalibration.deployments
    )
    export = load_recalibration(run_id, workspace=workspace_directory)
    table = export.to_frame()
    assert list(review.recalibration.deployments) == [review.recalibration.recommended]
    actual = evaluate_sql(sqlite3, export.to_sql(), review.score.column, table["Score"].tolist())
    np.testing.assert_allclose(actual, table["Recalibrated PD"])


def test_the_workbook_has_expected_loss_and_approvals_without_a_decision(loan_frame, workspace_directory):
    protocol = QUICK_PROTOCOL.copy_with(lgd=0.5)
    result = run_audit(loan_frame, protocol=protocol, score="pd", workspace=workspace_directory)
    report = build_report(RunDetails.from_workspace(Workspace(workspace_directory), result.run))
    workbook = pd.read_excel(io.BytesIO(render_report(report, ".xlsx")), sheet_name=None, engine="calamine")
    sheets, target = {name.partition(" ")[2]: sheet for name, sheet in workbook.items()}, loan_frame[5000:]
    expected_loss = 0.5 * target["pd"] @ target["loan_amnt"]
    assert sheets["Recommended recalibration"]["Expected loss now"][0] == pytest.approx(expected_loss)
    approvals = sheets["Approvals by cut-off"].set_index("PD cut-off")["Approved now"]
    assert approvals[0.2] == (target["pd"] <= 0.2).sum()
