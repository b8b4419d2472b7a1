"""No two interfaces disagree about the title, status or action of a verdict."""

import io
import json
import re

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markupsafe import escape

from audit_core import Drift, generate_loans, run_audit
from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, Layer, name_baseline_context
from audit_core.audit.result import Band
from audit_core.audit.rules import evaluate_rules
from audit_core.cli.fail_on import match_conditions
from audit_core.monitoring.recommendation import decide_verdicts
from audit_core.monitoring.verdict import Conclusion
from audit_core.reporting import labels, summary_cards
from audit_core.reporting.key_figures import list_key_figures
from audit_core.reporting.renderers import render_report
from audit_core.reporting.renderers.csv import render_csv
from audit_core.reporting.report import build_report
from audit_core.reporting.sections.recalibration import build_recalibration_section
from audit_core.reporting.sections.run_metadata import build_comparison_section, build_runs_table
from audit_core.reporting.sections.timeline import build_timeline_section
from audit_core.reporting.sections.verdict import RULES, build_rule_panels, format_fired_rules
from audit_core.reporting.sections.walkthrough import build_walkthrough
from audit_core.reporting.summary import build_summary
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import RunDetails
from audit_core.storage.workspace import Workspace
from tests.support import FORMAT_1_RUNS, QUICK_PROTOCOL, ROOT

DRIFTS = [
    Drift(),
    Drift(rate_factor=0.6),
    Drift(effect_scale=0.5, rate_factor=1.6),
    Drift(reversed_feature="fico_n"),
    Drift(score_scale=2),
]
# Per metric of the temporal context: a benign value, then adverse ones, and a narrow half-width.
METRIC_VALUES = {
    "auroc": ([0.66, 0.55], 0.005),
    "oracle_gap": ([0.0, 0.1], 0.005),
    "actual_over_expected": ([1.0, 0.6, 1.6], 0.05),
    "slope": ([1.0, 0.4], 0.05),
    "intercept": ([0.0, 0.9], 0.1),
    "ece10": ([0.01, 0.09], 0.005),
    "ece10_recalibrated": ([0.004, 0.08], 0.003),
    "numeric_ratio": ([1.0, 5.0], 0.2),
    "categorical_ratio": ([1.0], 0.2),
}
BASELINE_AND_TARGET = (ContextName.IN_DOMAIN, name_baseline_context("temporal"), ContextName.TEMPORAL)
BENIGN_METRICS = {metric: (values[0], half_width) for metric, (values, half_width) in METRIC_VALUES.items()}
metric_overrides = st.fixed_dictionaries(
    {},
    optional={
        metric: st.tuples(st.sampled_from(values), st.sampled_from([half_width, 8 * half_width]))
        for metric, (values, half_width) in METRIC_VALUES.items()
    },
)


def get_badge(cell):
    return cell.verdict, cell.band


def assert_overview_is_brief(view):
    """Check that each card has one sentence of at most three figures, and each key figure a number."""
    summary = build_summary(view)
    builders = (
        summary_cards.build_cause_card,
        summary_cards.build_action_card,
        summary_cards.build_certainty_card,
    )
    for card in (build(view, summary) for build in builders):
        assert card.sentence.endswith(".")
        assert ". " not in card.sentence
        assert len(re.findall(r"\d[\d.,]*", re.sub(r"\b20\d\d\w*", "", card.sentence))) <= 3
    assert "nan" not in " ".join(figure.value for figure in list_key_figures(view))


def assert_sections_agree(view):
    """Check the rules panel, the layer tiles and the recalibration page against the verdict of `view`."""
    verdict, summary = view.verdict, build_summary(view)
    assert (summary.band, summary.action) == (verdict.status, verdict.action)
    assert_overview_is_brief(view)
    fired_panels = [panel for panel in build_rule_panels(view) if panel.fired]
    for panel in fired_panels:
        rule = RULES[panel.rule]
        if rule.actions and verdict.action not in rule.actions:
            assert rule.guidance not in panel.guidance
            assert labels.format_action(verdict.action) in panel.guidance
        if rule.band == Band.BENIGN and verdict.status != Band.BENIGN:
            assert "no all-clear" in panel.guidance
    if verdict.status == Band.ADVERSE and not any(panel.rule in "BCD" for panel in fired_panels):
        assert summary.title.lower() in format_fired_rules(view)
    if "its calibration and" in summary.headline:
        assert view.get_layer_band(Layer.CALIBRATION) == Band.BENIGN
    if verdict.diagnosis not in ("inconclusive", "no_material_change") or verdict.is_miscalibrated:
        assert view.deciding_metric is not None
        drift_conditions = [
            "B",
            "relationships_changed",
            "ranking_degraded",
            "scale_changed",
            "level_changed",
        ]
        assert match_conditions(drift_conditions, view.review)
    section = build_recalibration_section(view)
    if section.band == Band.BENIGN:
        assert verdict.status == Band.BENIGN
    if "Multiply" in section.finding and verdict.action not in ("recalibrate", "retrain"):
        assert labels.format_action(verdict.action) in section.finding.split("Multiply")[0]
    if "No recalibration method was sufficient" in section.finding:
        mapping_rows = [row for row in section.tables[0].rows[:-1] if not row["Method"].startswith("Retrain")]
        assert {row["Calibration"].band for row in mapping_rows} == {Band.ADVERSE}


def assert_stored_run_agrees(run_details):
    """Check every display of the stored run in `run_details` against its overview."""
    audit_run = run_details.audit_run
    view = AuditViewModel(audit_run.review, audit_run.protocol)
    summary, steps = build_summary(view), build_walkthrough(run_details)
    expected = summary.title, summary.band
    assert_sections_agree(view)
    assert audit_run.run.outcome == view.verdict.conclusion
    assert get_badge(build_runs_table([audit_run.run]).rows[0]["Result"]) == expected
    timeline_rows = zip(view.review.timeline, build_timeline_section(view).tables[0].rows, strict=True)
    assert [get_badge(row["Diagnosis"]) for period, row in timeline_rows if period.role == "target"] == [
        expected
    ]
    compared = {
        row["Figure"]: row["First run"]
        for row in build_comparison_section(audit_run, audit_run).tables[0].rows
    }
    assert get_badge(compared["Diagnosis"]) == expected
    assert compared["Guidance"] == summary.action_label
    assert (steps["verdict"]().status, steps["verdict"]().band) == expected
    if run_details.find_effective_decision() is None:
        assert summary.action_label.lower() in steps["decision"]().finding
    assert build_report(run_details).summary == summary
    return summary


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    drift=st.sampled_from(DRIFTS),
    pd_factor=st.sampled_from([None, 1.0, 0.4]),
    has_outcomes=st.sampled_from([True, True, False]),
    seed=st.integers(0, 99),
)
@example(drift=Drift(), pd_factor=0.4, has_outcomes=True, seed=0)
@example(drift=DRIFTS[2], pd_factor=1.0, has_outcomes=True, seed=0)
@example(drift=Drift(), pd_factor=1.0, has_outcomes=False, seed=0)
def test_interfaces_agree_on_generated_runs(
    cli, quick_protocol_file, tmp_path_factory, drift, pd_factor, has_outcomes, seed
):
    directory = tmp_path_factory.mktemp("run")
    loans = generate_loans({2013: 2000, 2014: 2000}, drift=drift, seed=seed, score=pd_factor is not None)
    if pd_factor:
        loans["pd"] *= pd_factor
    if not has_outcomes:
        loans["Default"] = loans["Default"].where(loans.index < 2000)
    loans.to_csv(directory / "loans.csv", index=False)
    workspace_options = ["--workspace", directory / "workspace"]
    arguments = ["audit", directory / "loans.csv", "--protocol", quick_protocol_file, *workspace_options]
    arguments += ["--target", "2014", *(["--score", "pd"] if pd_factor else [])]

    document = json.loads(cli(*arguments, "--json")[1])
    run_details = RunDetails.from_workspace(Workspace(directory / "workspace"), document["run"])
    summary, verdict = assert_stored_run_agrees(run_details), document["verdict"]
    assert (verdict["status"], verdict["action"]) == (summary.band, summary.action)
    assert (document["action"], document["headline"]) == (summary.action, summary.headline)
    assert json.loads(cli("runs", "--json", *workspace_options)[1])["runs"][0]["verdict"] == verdict
    exit_code, stdout, _ = cli(*arguments, "--fail-on", verdict["conclusion"])
    assert exit_code == 1
    assert f"{summary.title}: " in stdout
    assert f"What to do: {summary.action_label}." in stdout
    assert escape(summary.title) in render_report(build_report(run_details), ".html").decode()


@pytest.mark.parametrize("name", ["audit", "no_outcomes", "deleted"])
def test_interfaces_agree_on_migrated_runs(format_1_workspace, name):
    assert_stored_run_agrees(RunDetails.from_workspace(Workspace(format_1_workspace), FORMAT_1_RUNS[name][0]))


@pytest.fixture(scope="module")
def results():
    """Audits of a fall in the default rate, by whether the lender's score is audited."""
    loans = generate_loans({2013: 3000, 2014: 3000}, drift=Drift(rate_factor=0.6), score=True)
    return {
        True: run_audit(loans, protocol=QUICK_PROTOCOL, score="pd"),
        False: run_audit(loans.drop(columns="pd"), protocol=QUICK_PROTOCOL),
    }


def build_variation(result, overrides, boosting_overrides=None):
    """Return a view of `result` with benign metrics, except for the `overrides` in the temporal context.

    With `boosting_overrides`, a second benchmark is added, whose temporal metrics are those instead.
    """
    audit = result.review.audit
    measures = list(audit.measures)
    if boosting_overrides is not None:
        measures += [measure.copy_with(model="hgb") for measure in measures if measure.model == "logreg"]
    for index, measure in enumerate(measures):
        if measure.metric in BENIGN_METRICS and measure.context in BASELINE_AND_TARGET:
            changes = boosting_overrides if measure.model == "hgb" else overrides
            value, half_width = (BENIGN_METRICS | (changes if measure.context == "temporal" else {}))[
                measure.metric
            ]
            measures[index] = measure.copy_with(value=value, low=value - half_width, high=value + half_width)
    evaluation = evaluate_rules(MetricIndex(measures), audit.contexts, result.protocol, audit.control_context)
    review = result.review.copy_with(audit=audit.copy_with(measures=measures, evaluation=evaluation))
    verdicts = decide_verdicts(review, result.protocol.thresholds)
    return AuditViewModel(review.copy_with(verdicts=verdicts), result.protocol)


@settings(max_examples=80)
@given(has_score=st.booleans(), overrides=metric_overrides)
@example(has_score=True, overrides={"intercept": (0.0, 0.8)})
@example(has_score=True, overrides={"auroc": (0.55, 0.005)})
def test_sections_agree_on_generated_metrics(results, has_score, overrides):
    assert_sections_agree(build_variation(results[has_score], overrides))


@pytest.mark.parametrize(
    ("metric", "estimate", "expected_text"),
    [
        ("actual_over_expected", (1.6, 0.05), "60% more defaults for gradient boosting"),
        ("ece10", (0.09, 0.005), "(ECE 0.090) for gradient boosting"),
        ("slope", (0.4, 0.05), "slope 0.40 for gradient boosting"),
        ("auroc", (0.55, 0.005), "Gini fell from 0.320 to 0.100 for gradient boosting"),
        ("oracle_gap", (0.1, 0.005), "0.200 in Gini for gradient boosting"),
    ],
)
def test_headline_quotes_the_deciding_model_and_metric(results, metric, estimate, expected_text):
    view = build_variation(results[False], {}, {metric: estimate})
    assert view.verdict.deciding_metric.model == "hgb"
    assert expected_text in build_summary(view).headline
    assert "for logistic regression" in build_recalibration_section(view).finding


def test_rule_conditions_show_the_interval_of_the_control(results):
    view = AuditViewModel(results[True].review, results[True].protocol)
    row = next(panel for panel in build_rule_panels(view) if panel.rule == "E").clauses.rows[1]
    assert "with a 95% interval above 0" in row["Condition"]
    assert f"{2 * abs(view.control.curves['score'].margins[2].low):.3f} to" in row["Figures"]


def test_warning_precedes_a_pd_cut_and_is_in_its_download(results):
    section = build_recalibration_section(AuditViewModel(results[True].review, results[True].protocol))
    assert section.finding.startswith("Before lowering any PD")
    _, *lines = io.BytesIO(render_csv(section.tables[1]))
    assert {b"Before lowering any PD" in line for line in lines} == {True}


def test_recommendation_to_retrain_acknowledges_acceptable_recalibrations(results):
    view = build_variation(results[True], {"auroc": (0.55, 0.005)})
    review = view.review.copy_with(recalibration=view.review.recalibration.copy_with(recommended="retrain"))
    finding = build_recalibration_section(AuditViewModel(review, view.protocol)).finding
    assert "The PDs can be kept calibrated, but no recalibration restores discriminatory power." in finding


def test_fail_on_reports_an_alarm_that_it_does_not_name(cli, loan_file, quick_protocol_file):
    exit_code, _, stderr = cli(
        "audit", loan_file, "--score", "pd", "--protocol", quick_protocol_file, "--fail-on", "data_fault"
    )
    assert exit_code == 0
    assert "an alarm that --fail-on does not name: level_changed" in stderr


def test_every_conclusion_has_a_title_and_is_documented():
    manual = (ROOT / "docs/manager.md").read_text()
    for conclusion in Conclusion:
        assert f"| {labels.format_conclusion(conclusion)} | `{conclusion}` |" in manual


def test_timeline_gives_another_vintage_the_conclusion_of_its_own_audit():
    loans = generate_loans({2012: 2000, 2013: 2000, 2014: 2000}, score=True)
    loans["pd"] *= 0.4
    later, earlier = (
        run_audit(loans, protocol=QUICK_PROTOCOL, score="pd", source=2012, target=target).review
        for target in (2014, 2013)
    )
    assert earlier.verdict.is_miscalibrated
    assert later.timeline[1].conclusion == earlier.verdict.conclusion
    assert later.timeline[1].status == earlier.verdict.status
