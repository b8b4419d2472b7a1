"""The overview's figures and cards, the views behind the selectors, and the comparison of runs."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from sklearn.metrics import roc_auc_score

from audit_core import run_audit
from audit_core.audit.names import Layer
from audit_core.loans.schema import Column
from audit_core.monitoring.verdict import Cause, Conclusion
from audit_core.reporting import summary_cards
from audit_core.reporting.key_figures import list_key_figures
from audit_core.reporting.sections.layers import build_layer_section
from audit_core.reporting.sections.run_metadata import build_comparison_section
from audit_core.reporting.summary import build_summary
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import RunDetails
from audit_core.storage.workspace import Workspace
from pages import resources, sidebar, state
from tests.support import QUICK_PROTOCOL


@pytest.fixture(scope="module")
def run_details(loan_frame, tmp_path_factory):
    directory = tmp_path_factory.mktemp("page_content")
    result = run_audit(
        loan_frame, protocol=QUICK_PROTOCOL, score="pd", workspace=directory, portfolio="Cards"
    )
    return RunDetails.from_workspace(Workspace(directory), result.run)


@pytest.fixture
def view(run_details):
    return AuditViewModel(run_details.audit_run.review, run_details.audit_run.protocol)


def replace_manifest(run, **changes):
    return run.copy_with(manifest=run.manifest.copy_with(**changes))


def test_key_figures_equal_those_of_the_loans(view, loan_frame):
    loans = loan_frame[5000:]
    gini, level, psi, *_ = list_key_figures(view)
    assert (gini.title, gini.value) == ("Gini", f"{2 * roc_auc_score(loans['Default'], loans['pd']) - 1:.3f}")
    assert level.value == f"{loans['Default'].sum() / loans['pd'].sum():.2f}"
    assert level.badge[0] == "Red"
    assert psi.badge[0] == "Green"


def test_cause_card_has_both_default_rates_on_one_basis(view, loan_frame):
    card = summary_cards.build_cause_card(view, build_summary(view))
    expected = [f"{loans['Default'].mean():.1%}" for loans in (loan_frame[:5000], loan_frame[5000:])]
    assert [bar.text for bar in card.bars] == expected
    assert card.bar_title == "Default rate to date"


def test_cards_keep_the_caveat_of_unknown_maturity(view):
    assert view.review.maturity.state == "unknown"
    summary = build_summary(view)
    assert "open loans" in summary_cards.build_action_card(view, summary).sentence
    assert "open loans" in summary_cards.build_certainty_card(view, summary).sentence


def test_policy_breach_without_drift_is_explained_by_its_test(view):
    verdict = view.verdict.copy_with(conclusion=Conclusion.OUTSIDE_POLICY, cause=Cause.NO_CHANGE)
    breach_view = AuditViewModel(
        view.review.copy_with(verdicts=[verdict, *view.review.verdicts[1:]]), view.protocol
    )
    summary = build_summary(view)
    card = summary_cards.build_cause_card(breach_view, summary)
    assert (card.lead, card.bar_title) == ("A policy limit", "Actual ÷ expected")
    assert summary_cards.build_certainty_card(breach_view, summary).lead == "Significant"


def test_a_breach_of_psi_alone_points_to_the_population(view):
    verdict = view.verdict.copy_with(
        conclusion=Conclusion.OUTSIDE_POLICY, cause=Cause.NO_CHANGE, action="investigate"
    )
    tests = [
        result.copy_with(status="amber" if result.test == "psi" else "green") for result in view.review.tests
    ]
    breach_view = AuditViewModel(
        view.review.copy_with(verdicts=[verdict, *view.review.verdicts[1:]], tests=tests), view.protocol
    )
    summary = build_summary(breach_view)
    card = summary_cards.build_cause_card(breach_view, summary)
    assert (card.lead, card.bar_title) == ("The scores have shifted", "Largest CSI")
    assert summary.advice.startswith("Find out why the score distribution has shifted.")


@pytest.mark.parametrize("layer", [Layer.TRANSFER, Layer.ORACLE, Layer.CALIBRATION, Layer.ASSOCIATION])
@pytest.mark.parametrize("context", ["temporal", "cross_segment"])
def test_tables_follow_the_selected_comparison(view, layer, context):
    tables = build_layer_section(view.restrict_to_context(context), layer).tables
    comparisons = {row["Comparison"] for table in tables for row in table.rows if "Comparison" in row}
    assert comparisons == {view.select_context(context).comparison_label}


@pytest.mark.parametrize("layer", [Layer.TRANSFER, Layer.ORACLE])
def test_dot_plot_follows_the_selected_comparison(view, layer):
    all_values = build_layer_section(view, layer).chart["data"][0]["x"]
    selected_values = [
        build_layer_section(view.restrict_to_context(other.context), layer).chart["data"][0]["x"]
        for other in view.contexts
    ]
    assert selected_values == [[value] for value in all_values]
    assert len(all_values) == 2


def test_calibration_follows_the_selected_model(view):
    section = build_layer_section(view.restrict_to_model("logreg"), Layer.CALIBRATION)
    expected_rate = view.get_estimate("logreg", "mean_probability").value
    assert f"expected {expected_rate:.1%}" in section.finding
    assert "for logistic regression" in section.finding
    assert section.chart["data"][1]["name"] == "Logistic regression"
    assert {row["Model"] for table in section.tables for row in table.rows} == {
        "Logistic regression (benchmark)"
    }
    (ece_chart,) = section.more_charts.values()
    assert len(ece_chart["data"][0]["y"]) == 1


def test_comparison_lists_changed_column_roles(run_details):
    first = run_details.audit_run
    schema = first.run.manifest.columns
    changed_columns = {"fico_n": Column(role="excluded"), "term": Column(role="categorical")}
    changed_schema = schema.copy_with(columns=schema.columns | changed_columns, weight="w")
    second = replace(first, run=replace_manifest(first.run, columns=changed_schema))
    assert [list(row.values()) for row in build_comparison_section(first, second).tables[1].rows] == [
        ["weight column", "–", "w"],
        ["Role of 'fico_n'", "Number", "Excluded"],
        ["Role of 'term'", "–", "Category"],
    ]


def test_comparison_lists_each_changed_setting_of_a_model(run_details):
    first = run_details.audit_run
    [champion] = first.protocol.models
    protocol = first.protocol.copy_with(models=[champion.copy_with(owner="Retail risk")])
    second = replace(first, run=replace_manifest(first.run, protocol=protocol))
    assert [list(row.values()) for row in build_comparison_section(first, second).tables[1].rows] == [
        ["owner of 'pd'", "–", "Retail risk"]
    ]


def test_comparison_names_different_portfolios(run_details):
    first = run_details.audit_run
    second = replace(first, run=replace_manifest(first.run, portfolio="other", portfolio_name="Cars"))
    section = build_comparison_section(first, second)
    assert section.finding.startswith("These runs are of different portfolios: Cards has")
    assert list(section.tables[0].rows[0].values()) == ["Portfolio", "Cards", "Cars"]


def test_review_picker_lists_one_portfolio_of_many(run_details, monkeypatch):
    runs = [
        replace_manifest(run_details.run, portfolio=f"p{index % 20}").copy_with(id=str(index))
        for index in range(480)
    ]
    stability_run = replace_manifest(runs[3], kind="stability").copy_with(id="features")
    snapshot = replace(run_details.snapshot, runs={run.id: run for run in (stability_run, *runs)})
    monkeypatch.setattr(resources, "get_workspace", lambda: SimpleNamespace(load_snapshot=lambda: snapshot))
    assert state.list_reviews("p3") == runs[3::20]
    assert state.list_reviews("p3", selected_id="features")[0] == stability_run


@pytest.mark.parametrize(("selected_id", "expected"), [("own", ["Cards"]), ("demo", ["Cards", "Demo"])])
def test_portfolio_picker_lists_the_demo_only_while_it_is_selected(run_details, selected_id, expected):
    demo_run = replace_manifest(run_details.run, portfolio="demo", portfolio_name="Demo", synthetic=True)
    runs = {"own": run_details.run, "demo": demo_run}
    snapshot = replace(run_details.snapshot, runs=runs)
    assert list(sidebar.list_portfolio_labels(snapshot, runs[selected_id]).values()) == expected
