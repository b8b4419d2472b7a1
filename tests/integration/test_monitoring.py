"""The lender's score, maturity, rate decomposition, recalibration and the population check."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from audit_core import Drift, generate_loans, run_audit
from audit_core.audit.result import Band
from audit_core.reporting.renderers.csv import render_csv
from audit_core.reporting.sections.maturity import format_maturity_finding
from audit_core.reporting.sections.population import build_population_section
from audit_core.reporting.view_model import AuditViewModel
from tests.support import QUICK_PROTOCOL, get_measure, require_shared_file

SNAPSHOT_PATH = "data/lendingclub_as_of_2012_12.parquet"


def audit_generated_loans(drift=None, *, sizes=(30_000, 30_000), seed=3, as_of=None, **options):
    loans = generate_loans(
        {2013: sizes[0], 2016: sizes[1]}, drift=drift, seed=seed, score="score" in options, as_of=as_of
    )
    return loans, run_audit(loans, protocol=QUICK_PROTOCOL, **options)


@pytest.fixture(scope="module")
def immature_rate_rise():
    """The audit of a default rate that rises by half, in a target with open loans."""
    _, result = audit_generated_loans(Drift(rate_factor=1.5), as_of="2017-12")
    return result


def get_rule_outcome(result, letter):
    return next(
        rule
        for rule in result.review.audit.evaluation.rules
        if (rule.rule, rule.context) == (letter, "temporal")
    ).fired


def test_open_loans_are_not_reported_as_level_drift():
    result = run_audit(require_shared_file(SNAPSHOT_PATH), source=2009, target=2011, forest_seeds=[0])
    assert result.diagnosis["temporal"] in ("no_material_change", "inconclusive")
    assert not get_rule_outcome(result, "B")
    finding = format_maturity_finding(AuditViewModel(result.review, result.protocol))
    assert "13.9% → 30.3%" in finding
    assert "12 months of origination, the default rate of all loans goes 6.1% → 5.1%" in finding
    assert result.review.waterfall.maturity.value > 0.15
    assert result.summary.cause.startswith(
        "Within 12 months of origination, the default rate of all loans went from 6.1% to 5.1%"
    )


def test_with_open_loans_removed_the_level_is_only_indicative():
    loans = pd.read_parquet(require_shared_file(SNAPSHOT_PATH)).query("loan_status != 'Current'")
    result = run_audit(loans, protocol=QUICK_PROTOCOL, source=2009, target=2011)
    assert "37.0% → 32.6% were defaults; that is only indicative" in format_maturity_finding(
        AuditViewModel(result.review, result.protocol)
    )
    assert get_rule_outcome(result, "B") is None
    assert result.diagnosis["temporal"] == "inconclusive"


def test_rate_rise_fires_rule_b_after_maturity_matching(immature_rate_rise):
    assert immature_rate_rise.review.maturity.state == "matched"
    assert get_rule_outcome(immature_rate_rise, "B")


@pytest.mark.parametrize(("open_count", "assessable"), [(250, True), (251, False)])
def test_open_shares_more_than_five_points_apart_leave_the_level_not_assessable(
    loan_frame, open_count, assessable
):
    loans = loan_frame.assign(
        Default=loan_frame["Default"].where(loan_frame.index < len(loan_frame) - open_count)
    )
    result = run_audit(loans, protocol=QUICK_PROTOCOL)
    assert (get_rule_outcome(result, "B") is not None) == assessable
    assert result.review.maturity.ended[1].labelled == 5000 - open_count


@pytest.mark.parametrize("column", ["grade", "int_rate"])
def test_real_scores_are_audited(column):
    path = require_shared_file("data/lendingclub_2007_2011.parquet")
    loans = pd.read_parquet(path).loc[lambda frame: frame["issue_d"].astype(str).str.contains("2010|2011")]
    result = run_audit(loans, protocol=QUICK_PROTOCOL, score=column, source=2010, target=2011)
    loans = loans[loans["issue_d"].astype(str).str.contains("2011")]
    values = (
        loans[column].map(ord)
        if column == "grade"
        else loans[column].astype(str).str.rstrip("%").astype(float)
    )
    expected = roc_auc_score(loans["loan_status"].str.contains("Charged Off"), values.astype(float))
    assert get_measure(result, "temporal", "score", "auroc") == pytest.approx(expected)
    assert result.review.audit.evaluation.deciding == ["score"]
    assert column not in result.review.features


@pytest.mark.parametrize(
    ("convert_unit", "kind"),
    [
        (lambda period: period, "pd"),
        (lambda period: 100 * period, "percent"),
        (lambda period: 500 - 40 * logit(period), "points"),
    ],
)
def test_a_score_in_any_unit_gives_the_same_auroc(loan_frame, convert_unit, kind):
    result = run_audit(
        loan_frame.assign(custom_score=convert_unit(loan_frame["pd"])),
        protocol=QUICK_PROTOCOL,
        score="custom_score",
        exclude="pd",
    )
    assert get_measure(result, "temporal", "score", "auroc") == pytest.approx(
        roc_auc_score(loan_frame["Default"][5000:], loan_frame["pd"][5000:])
    )
    assert result.review.score.kind == kind
    assert result.diagnosis["temporal"] == "level_changed"


def test_a_weak_but_stable_score_is_not_drift():
    loans = generate_loans({2013: 30_000, 2016: 30_000}, seed=4)
    result = run_audit(loans.assign(points=loans["revenue"] / 100), protocol=QUICK_PROTOCOL, score="points")
    assert get_measure(result, "temporal", "score", "challenger_lead") > 0.05
    assert not {"C", "D"} & {*result.rules["temporal"], *result.rules["cross_segment"]}


def test_ece_of_constant_score_is_independent_of_row_order(loan_frame):
    for loans in (loan_frame, loan_frame.sort_values("Default")):
        result = run_audit(loans.assign(pd=0.1), protocol=QUICK_PROTOCOL, score="pd")
        assert get_measure(result, "temporal", "score", "ece10") == pytest.approx(
            loan_frame["Default"][5000:].mean() - 0.1
        )
        assert result.summary.band != Band.BENIGN


def test_backtests_match_a_direct_calculation(loan_frame):
    backtests, target = (
        run_audit(loan_frame, protocol=QUICK_PROTOCOL, score="pd").review.score.backtests,
        loan_frame[5000:],
    )
    defaults = target["Default"].sum()
    assert backtests.overall.p_value == pytest.approx(
        stats.beta.cdf(target["pd"].mean(), defaults + 0.5, 5000 - defaults + 0.5), rel=1e-6, abs=0
    )
    assert backtests.initial_auc == pytest.approx(
        roc_auc_score(loan_frame["Default"][:5000], loan_frame["pd"][:5000])
    )
    assert backtests.expected_exposure == pytest.approx(target["pd"] @ target["loan_amnt"])
    assert sum(grade.loans for grade in backtests.grades) == 5000


def test_injected_logit_shift_is_recovered_from_earlier_months_and_exported():
    loans, result = audit_generated_loans(Drift(logit_shift=0.5), score="pd", lgd=0.5)
    recalibration = result.review.recalibration
    candidate = recalibration.get_candidate(recalibration.recommended)
    shift = candidate.parameters["shift"]
    assert recalibration.recommended == "intercept"
    assert shift.low < 0.5 < shift.high
    assert candidate.checks["ece10"].estimate.value < 0.02

    target = loans[30_000:]
    early = target[pd.to_datetime(target["issue_d"], format="%b-%Y").dt.month <= 6]
    assert expit(logit(early["pd"]) + shift.value).mean() == pytest.approx(early["Default"].mean())
    exported, recalibrated = (
        pd.read_csv(io.BytesIO(render_csv(result.get_recalibration().get_table("scores")))),
        expit(logit(target["pd"]) + shift.value),
    )
    np.testing.assert_allclose(
        np.interp(target["pd"], exported["Score"], exported["Recalibrated PD"]), recalibrated, atol=1e-5
    )
    assert recalibration.recommended_deployment.exposure_at_risk[1] == pytest.approx(
        recalibrated @ target["loan_amnt"]
    )


@pytest.mark.parametrize("sizes", [(30_000, 30_000), (5_000, 3_000)])
def test_reversed_association_recommends_retraining(sizes):
    _, result = audit_generated_loans(Drift(reversed_feature="dti_n"), sizes=sizes, score="pd")
    assert result.review.recalibration.recommended == "retrain" == result.summary.action


@pytest.mark.parametrize("as_of", [None, "2017-12"])
def test_decomposition_sums_to_target_rate_and_attributes_covariate_shift_to_mix(as_of):
    decomposition = audit_generated_loans(Drift(fico_shift=-0.5), as_of=as_of)[1].review.waterfall
    total = decomposition.source_rate + np.nansum(
        [decomposition.mix.value, decomposition.maturity.value, decomposition.rest.value]
    )
    assert total == pytest.approx(decomposition.target_rate)
    assert decomposition.mix.low > 0.01
    assert not decomposition.rest.excludes_value(0)


def test_decomposition_attributes_rate_rise_to_residual(immature_rate_rise):
    # The same borrowers' lifetime rate rises by half, from 15.6%.
    assert immature_rate_rise.review.waterfall.rest.value == pytest.approx(0.078, abs=0.015)


def test_leak_in_target_only_is_flagged_for_investigation(loan_frame):
    noise = np.random.default_rng(0).normal(size=len(loan_frame))
    loans = loan_frame.assign(
        review=(noise + 2 * loan_frame["Default"] * (loan_frame.index >= 5000)).round(2)
    )
    result = run_audit(loans, protocol=QUICK_PROTOCOL, score="pd")
    assert (result.review.suspects, result.summary.action) == (["review"], "investigate")


def test_lower_default_rate_without_end_dates_recommends_investigation():
    summary = audit_generated_loans(Drift(rate_factor=0.5), sizes=(8000, 8000), score="pd")[1].summary
    assert summary.action == "investigate"
    assert summary.advice.startswith("Before lowering any PD")


def test_pd_is_rescaled_when_source_has_open_loans():
    loans = generate_loans({2016: 20_000}, as_of="2017-12", score=True)
    lifetime = loans.assign(pd=generate_loans({2016: 20_000}, score=True)["pd"])
    result = run_audit(
        lifetime.drop(columns=["issue_d", "last_pymnt_d"]), protocol=QUICK_PROTOCOL, score="pd"
    )
    assert result.review.score.mapped
    assert "B" not in result.rules["cross_segment"]


def test_the_timeline_covers_twelve_years_and_marks_the_small_ones():
    path = require_shared_file("data/lendingclub_2007_2018_10k.csv")
    timeline = run_audit(path, protocol=QUICK_PROTOCOL, source=2014, target=2016).review.timeline
    assert [period.name for period in timeline] == [str(year) for year in range(2007, 2019)]
    small_vintages = [period.name for period in timeline if period.tally.defaults < 50]
    assert small_vintages
    assert [period.name for period in timeline if period.not_judged] == small_vintages


def test_miscalibrated_segment_is_listed_first():
    result = audit_generated_loans(Drift(failing_purpose="small_business"), score="pd")[1]
    groups = result.review.segments["purpose"]
    assert "Look separately at 'small business'" in result.summary.advice
    assert groups[0].name == "small_business"
    assert groups[0].level.band == Band.ADVERSE


def run_population_check(transform, size=5000):
    loans = generate_loans({2013: 20_000, 2014: size}, bureau=True)
    target = transform(loans[20_000:].assign(Default=np.nan))
    result = run_audit([loans[:20_000], target], protocol=QUICK_PROTOCOL, target=2014, accept_changes=True)
    return result, {shift.name: shift for shift in result.review.population.features}


def test_target_without_outcomes_gets_population_check_only():
    result, shifts = run_population_check(lambda target: target.drop(columns="Default"))
    assert result.review.is_population_check
    assert result.summary.band == Band.NOT_ASSESSABLE
    assert result.diagnosis["temporal"] == "inconclusive"
    assert result.rules["temporal"] == result.rules["overall"] == []
    assert result.review.population.expected_rate == pytest.approx(0.156, abs=0.025)
    assert shifts["dti_n"].index < 0.01
    assert shifts["mths_since_recent_inq"].index > 0.1


def test_rising_missingness_shows_in_the_csi():
    result, shifts = run_population_check(
        lambda target: target.assign(dti_n=target["dti_n"].where(target.index % 10 > 2))
    )
    name, source_count, target_count, psi_term = shifts["dti_n"].bins[0]
    assert (name, source_count, target_count) == ("(missing)", 0, 1500)
    assert shifts["dti_n"].triage == "new_shift"
    section = build_population_section(AuditViewModel(result.review, result.protocol))
    origins = {row["Feature"]: row["Mostly from"] for row in section.tables[0].rows if "Mostly from" in row}
    assert origins["Debt-to-income ratio"] == "missing values"
    assert f"({shifts['dti_n'].index:.2f}) comes mostly from missing values" in section.notes[0]
    assert psi_term == pytest.approx((0.3 - 0.5 / 20_000) * math.log(0.3 / (0.5 / 20_000)))


def test_an_unseen_level_has_a_bin_of_its_own():
    _, shifts = run_population_check(
        lambda target: target.assign(
            purpose=target["purpose"].astype("str").where(target.index % 5 > 0, "boat")
        )
    )
    assert shifts["purpose"].bins[-1][:3] == ("(not in the source)", 0, 1000)


def test_empty_target_column_recommends_correcting_the_data():
    result, shifts = run_population_check(lambda target: target.assign(fico_n=np.nan))
    assert shifts["fico_n"].index > 1
    assert result.summary.action == "correct_data"


def test_shift_classification_separates_sampling_noise_from_fragile_feature():
    _, shifts = run_population_check(
        lambda target: target.assign(spend_velocity=3 * target["spend_velocity"]), size=40
    )
    assert shifts["spend_velocity"].triage == "known_fragile"
    stable_classes = [
        shifts[name].triage for name in ("revenue", "dti_n", "fico_n", "loan_amnt", "total_acc")
    ]
    assert "volume" in stable_classes
    assert set(stable_classes) <= {"volume", None}
