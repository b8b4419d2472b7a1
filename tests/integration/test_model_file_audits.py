"""Audits from model files: replication, attribution and storage."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from audit_core import InputError, Protocol, run_audit, withdraw_file
from audit_core.loans.findings import QualityCheck
from audit_core.reporting.report import build_report
from audit_core.runs.jobs import load_loans
from audit_core.runs.mismatches import list_mismatches
from audit_core.runs.planning import lock_run
from audit_core.runs.preparation import RunRequest, prepare_run
from audit_core.runs.run_details import RunDetails
from audit_core.storage.workspace import Workspace
from tests.report_support import assert_charts_translate, assert_first_page_fits
from tests.support import QUICK_PROTOCOL, require_shared_file

BIN_EDGES = {"fico_n": [680, 700, 740], "dti_n": [8, 16], "revenue": [40_000, 70_000]}
TREE_INPUTS = [*BIN_EDGES, "purpose"]


def build_woe_scorecard(loans, is_development):
    """Return the scorecard table, and each loan's points by characteristic."""
    bins = pd.DataFrame(
        {
            name: pd.cut(loans[name], [-np.inf, *edges, np.inf], right=False)
            for name, edges in BIN_EDGES.items()
        }
    ).astype("str")
    label = loans.Default[is_development]
    rates = {name: label.groupby(bins[name]).mean() for name in bins}
    woe = {name: logit(label.mean()) - logit(rate) for name, rate in rates.items()}
    encoded = bins.apply(lambda column: column.map(woe[column.name]))
    coefficients = LogisticRegression().fit(encoded[is_development], label).coef_[0]
    factors = pd.Series(-20 / np.log(2) * coefficients, bins.columns)
    rows = [(name, *item) for name in bins for item in (factors[name] * woe[name]).items()]
    table = pd.DataFrame([("basepoints", None, 600), *rows], columns=["variable", "bin", "points"])
    return table, encoded * factors


def test_scorecard_and_lightgbm_on_lendingclub(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    loans = pd.read_csv(require_shared_file("data/granting_2007_2011.csv"))
    loans = loans[["id", "issue_d", *TREE_INPUTS, "Default"]].astype({"purpose": "category"})
    years = loans.issue_d.str[-4:].astype(int)
    is_development = years.between(2008, 2009)
    table, points = build_woe_scorecard(loans, is_development)
    table.to_csv(tmp_path / "scorecard.csv", index=False)
    estimator = lightgbm.LGBMClassifier(n_estimators=30, num_leaves=6, n_jobs=1, verbose=-1)
    estimator.fit(loans[TREE_INPUTS][is_development], loans.Default[is_development])
    estimator.booster_.save_model(tmp_path / "trees.txt")
    is_planted = (years == 2011) & (loans.dti_n >= 16)
    wrong_points = points.assign(dti_n=points.dti_n.mask(is_planted, points.dti_n[loans.dti_n < 8].iloc[0]))
    loans["points"] = 600 + wrong_points.sum(axis=1)
    loans["pd"] = estimator.predict_proba(loans[TREE_INPUTS])[:, 1]
    result = run_audit(
        loans[is_development | (years == 2011)],
        score=["points", "pd"],
        model_file=[tmp_path / "scorecard.csv", tmp_path / "trees.txt"],
        protocol=QUICK_PROTOCOL,
        source="2008..2009",
        target=2011,
        segment="none",
        workspace=tmp_path / "workspace",
    )
    champion, challenger = result.review, result.review.challengers["pd"]
    assert challenger.model_file.replication.max_difference < 1e-6
    assert challenger.fault is None
    replication = champion.model_file.replication
    assert [vintage.mismatch_count for vintage in replication.vintages] == [0, 0, is_planted.sum()]
    assert max(vintage.max_difference for vintage in replication.vintages[:2]) < 1e-6
    assert [(source.characteristic, source.bin) for source in replication.sources] == [
        ("dti_n", "[16.0, inf)")
    ]
    warnings = [finding for finding in champion.data_quality if finding.severity == "warning"]
    assert [(finding.check, finding.vintage) for finding in warnings] == [
        (QualityCheck.SCORE_MISMATCH, "2011")
    ]

    def compute_change(values):
        return values[years == 2011].mean() - values[is_development].mean()

    changes = {part.characteristic: part.change for part in champion.model_file.attribution.parts}
    assert changes == pytest.approx(compute_change(points).to_dict())
    for review, scores in ((champion, points.sum(axis=1)), (challenger, logit(loans.pd))):
        attribution = review.model_file.attribution
        assert sum(part.change for part in attribution.parts) == pytest.approx(compute_change(scores))
        assert attribution.review_mean - attribution.reference_mean == pytest.approx(compute_change(scores))
    run_details = RunDetails.from_workspace(Workspace(str(tmp_path / "workspace")), result.run)
    mismatches = list_mismatches(run_details.workspace, run_details.run.manifest)
    assert mismatches["Loan id"].astype(int).tolist() == loans.id[is_planted].tolist()
    report = build_report(run_details)
    assert_first_page_fits(report)
    assert_charts_translate(section for section in report.sections if "points" in section.title)
    severities = [row["Severity"].verdict for row in report.severity_table.rows]
    assert severities == sorted(severities, key=["Red", "Amber", "Not assessable"].index)
    assert {row["Model"] for row in report.severity_table.rows} == {
        name for name, review in result.review.list_models().items() if review.status != "green"
    }
    titles = {section.title for section in report.sections}
    assert {"Replication of points", "Score shift of points", "Score shift of pd"} <= titles


@pytest.fixture
def scorecard_path(tmp_path):
    path = tmp_path / "card.csv"
    path.write_text(
        "variable,bin,points\nbasepoints,,500\n"
        "fico_n,< 700,-20\nfico_n,>= 700,25\ndti_n,< 15,7\ndti_n,else,-9\n"
    )
    return path


def test_portfolio_keeps_its_model_file_until_it_is_withdrawn(loan_frame, scorecard_path, tmp_path):
    options = {"workspace": tmp_path / "workspace", "portfolio": "book"}
    protocol = QUICK_PROTOCOL.apply_settings(models=[{"name": "retail", "model_file": str(scorecard_path)}])
    result = run_audit(loan_frame, protocol=protocol, segment="none", **options)
    assert result.review.model_name == "retail"
    assert result.review.model_file.replication is None
    assert Protocol.from_toml(result.protocol.to_toml().encode()).models[0].score is None
    scorecard_path.unlink()
    workspace = Workspace(str(options["workspace"]))
    manifest = RunDetails.from_workspace(workspace, result.run).run.manifest
    expected = 500 + np.where(loan_frame.fico_n < 700, -20, 25) + np.where(loan_frame.dti_n < 15, 7, -9)
    np.testing.assert_array_equal(load_loans(workspace, manifest).score, expected)
    request = RunRequest("audit", [], portfolio="book")
    prepared_run = prepare_run(workspace, request)
    np.testing.assert_array_equal(prepared_run.ingestion.loans.score, expected)
    assert lock_run(workspace, request, prepared_run).id == result.run
    withdraw_file("card.csv", **options)
    prepared_run = prepare_run(workspace, request)
    assert lock_run(workspace, request, prepared_run).manifest.protocol.models == ()


def test_misspelt_production_score_is_an_error(loan_frame, scorecard_path):
    with pytest.raises(InputError, match="no column named 'pionts'"):
        run_audit(loan_frame, score="pionts", model_file=scorecard_path)


def test_fitted_estimator_is_a_score_column(loan_frame):
    loans = loan_frame.dropna(subset=["fico_n", "Default"])
    selector = make_column_transformer(("passthrough", ["fico_n"]))
    estimator = make_pipeline(selector, LogisticRegression()).fit(loans[["fico_n"]], loans.Default)
    options = {"protocol": QUICK_PROTOCOL, "segment": "none"}
    review = run_audit(loans, estimator={"logit": estimator}, **options).review
    assert (review.score.column, review.score.kind, review.score.rises_with_risk) == ("logit", "pd", True)
    with pytest.raises(InputError, match=r"cannot score the loans.*fico_n"):
        run_audit(loans.drop(columns="fico_n"), estimator=estimator, **options)
