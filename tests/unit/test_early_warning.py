"""The early warning, against hand calculations and generated loans with a known drift."""

import math
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.datasets.synthetic_history import HISTORY_DRIFT_SCENARIOS, HistoryDrift, generate_history
from audit_core.execution import TaskExecutor
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table, serialize_frame
from audit_core.loans.history import PerformanceHistory, StateCode
from audit_core.loans.schema import SchemaOverrides
from audit_core.loans.vintages import suggest_target
from audit_core.monitoring.early_warning.alarm import (
    accumulate_events,
    compute_event_boundary,
    compute_scan_critical_value,
    decide_status,
)
from audit_core.monitoring.early_warning.alternatives import fit_roll_steps, fit_timing_changes
from audit_core.monitoring.early_warning.backtest import backtest_projection
from audit_core.monitoring.early_warning.cohort_ratios import estimate_cohort_ratios
from audit_core.monitoring.early_warning.paths import (
    CURED,
    CURRENT,
    DEFAULT,
    FIRST_LATE,
    REPAID,
    UNOBSERVED,
    LoanPaths,
    encode_history,
    encode_last_payments,
)
from audit_core.monitoring.early_warning.pipeline import apply_early_warning, assess_early_warning
from audit_core.monitoring.early_warning.projection import compute_critical_value, project_default_rate
from audit_core.monitoring.early_warning.result import EarlyWarning
from audit_core.monitoring.early_warning.variation import MIN_VOLATILITY, MonthlyVariation
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.verdict import Cause, Conclusion, Verdict
from audit_core.protocol import Protocol
from audit_core.reporting.sections.early_warning import (
    build_early_warning_section,
    format_warning_finding,
    serialize_early_warning,
)

LATE = FIRST_LATE
GENERATOR_OPTIONS = {"as_of": "2024-08", "loans_per_month": 800, "seed": 1}


def build_paths(counts_by_path, issued, as_of):
    states = np.repeat(np.array(list(counts_by_path), dtype=np.int8), list(counts_by_path.values()), axis=0)
    size = len(states)
    return LoanPaths(states, np.full(size, issued), np.full(size, 0.05), np.ones(size), as_of)


def build_reference():
    """Return loans with an entry hazard of 10% at each age, of which half default in the next month."""
    counts_by_path = {
        (CURRENT, LATE, DEFAULT, DEFAULT): 500,
        (CURRENT, LATE, REPAID, REPAID): 500,
        (CURRENT, CURRENT, LATE, DEFAULT): 450,
        (CURRENT, CURRENT, LATE, REPAID): 450,
        (CURRENT, CURRENT, CURRENT, LATE): 810,
        (CURRENT, CURRENT, CURRENT, CURRENT): 7290,
    }
    return build_paths(counts_by_path, issued=0, as_of=13)


def build_review(late_count=200):
    counts_by_path = {
        (CURRENT, LATE, UNOBSERVED, UNOBSERVED): late_count,
        (CURRENT, CURRENT, UNOBSERVED, UNOBSERVED): 1000 - late_count,
    }
    return build_paths(counts_by_path, issued=12, as_of=13)


def ingest_frame(frame, **overrides):
    table = read_table(serialize_frame(frame, "loans.parquet"))
    return ingest_tables([table], SchemaOverrides(**overrides)).loans


@cache
def ingest_generated_loans(score, fico_shift):
    """Return the loans that all scenarios with `fico_shift` share."""
    generated = generate_history(**GENERATOR_OPTIONS, drift=HistoryDrift("2024-01", fico_shift=fico_shift))
    frame = generated.loans.assign(default=compute_labels(generated))
    return ingest_frame(
        frame if score else frame.drop(columns=["pd", "grade"]), score=score, segment="channel"
    )


def compute_labels(generated):
    return np.where(generated.origination_months + 12 <= generated.as_of, generated.eventual_defaults, np.nan)


def generate_dataset(scenario, score="pd", drift=None):
    drift = drift or HISTORY_DRIFT_SCENARIOS[scenario]
    generated = generate_history(**GENERATOR_OPTIONS, drift=drift)
    loans = ingest_generated_loans(score, drift.fico_shift)
    return replace(loans, label=compute_labels(generated), history=generated.history), generated


@pytest.fixture(autouse=True)
def skip_pipeline_backtest(monkeypatch):
    """The backtest takes most of an assessment's time, and has its own test."""
    monkeypatch.setattr("audit_core.monitoring.early_warning.pipeline.backtest_projection", lambda _: [])


def assess_loans(loans, **settings):
    protocol = Protocol(**{"source": "2022..2023", "target": "2024", **settings})
    return assess_early_warning(loans, MonitoringInputs.from_loans(loans, protocol), TaskExecutor())


def test_history_is_encoded_with_cures_gaps_and_censoring():
    records = [
        [-1, 30, 0, 60, 90],
        [0, 90, 0, 0, 0],
        [0, 30, -1, 10, -1],
        [0, StateCode.REPAID, -1, -1, -1],
        [0, StateCode.UNKNOWN, StateCode.CHARGED_OFF, -1, -1],
        [-1, -1, -1, -1, -1],
        [-1, -1, 0, 0, 0],
    ]
    history = PerformanceHistory(np.array(records, dtype=np.int16), first_period=11, as_of=20)
    states, is_usable = encode_history(history, np.array([10] * 6 + [9]), default_dpd=90, horizon=4)
    assert states[:5].tolist() == [
        [CURRENT, LATE, CURED, LATE + 1, DEFAULT],
        [CURRENT] + [DEFAULT] * 4,
        [CURRENT, LATE, LATE, CURED, UNOBSERVED],
        [CURRENT] + [REPAID] * 4,
        [CURRENT, CURRENT] + [DEFAULT] * 3,
    ]
    assert is_usable.tolist() == [True] * 5 + [False] * 2


def test_last_payments_are_encoded_as_absorbing_events():
    states = encode_last_payments(np.array([1, 0, np.nan, 1]), np.array([0, 2, 1, 3]), horizon=2)
    assert states[:, 1:].tolist() == [[DEFAULT, DEFAULT], [CURRENT, REPAID], [CURRENT] * 2, [CURRENT] * 2]


@pytest.mark.parametrize(("late_count", "expected"), [(100, 0.05 + 0.9 * 0.05), (200, 0.1 + 0.8 * 0.1)])
def test_projection_carries_the_entry_ratio_to_the_horizon(late_count, expected):
    projection = project_default_rate(build_reference(), build_review(late_count))
    assert projection.entry.expected == pytest.approx(100, rel=0.002)
    assert projection.rate.value == pytest.approx(expected, rel=0.002)


def test_entry_interval_covers_both_samples_and_systematic_variation():
    projection = project_default_rate(build_reference(), build_review())
    ratio, variation = projection.entry.ratio, projection.fit.model.variation
    # The reference contributes the variance of its log-odds.
    variance = 1 / 200 + 1 / 1000 + 1 / 9000 + variation.cohort.variance + variation.period.variance
    assert math.log(ratio.high / ratio.value) == pytest.approx(1.96 * math.sqrt(variance), rel=0.002)


def test_weights_change_the_rate_and_their_unit_does_not_narrow_the_interval():
    review = build_review(100)
    weights = np.where(review.states[:, 1] == LATE, 2.25, 1)
    first, second = (
        project_default_rate(build_reference(), replace(review, weights=unit * weights)) for unit in (1, 50)
    )
    assert first.rate.value == pytest.approx(0.18, rel=0.002)
    assert second.rate.high == pytest.approx(first.rate.high)


def test_a_pd_fitted_on_the_reference_adds_its_noise_to_a_mature_vintage():
    stated, fitted = (
        project_default_rate(build_reference(), build_reference(), is_pd_fitted=flag)
        for flag in (False, True)
    )
    assert fitted.test_variance - stated.test_variance == pytest.approx(1 / 950)


def test_too_few_events_give_a_reason():
    reference, review = build_reference(), build_review()
    assert project_default_rate(reference.select_rows(slice(481, 1000)), review) == "small_reference"
    assert project_default_rate(reference, review.select_rows(slice(195, 250))) == "too_few_events"


def test_looks_spend_alpha():
    assert 24 * norm.sf(compute_critical_value(24)) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("standard_errors", "window_count"), [([0.2], 1), ([0.01], 1), ([0.2] * 4, 4), ([0.2, 0.2, 0.01], 2)]
)
def test_scan_is_corrected_for_the_windows_that_can_raise_a_false_alarm(standard_errors, window_count):
    critical_value = compute_scan_critical_value(np.array(standard_errors), 1.25, 24)
    assert critical_value == pytest.approx(norm.isf(0.05 / 24 / window_count))


@pytest.mark.parametrize(
    ("change", "expected_ratios"), [("none", [1] * 6), ("cohort", [1, 1, 1, 2, 2, 2]), ("period", [2] * 6)]
)
def test_cohort_ratios_carry_a_step_forward(change, expected_ratios):
    periods = np.arange(1, 7)[:, None] + np.arange(6)
    # The last cohort has no exposure.
    expected = 2000.0 * (periods <= 5)
    is_doubled = {"none": False, "cohort": np.arange(6) >= 3, "period": periods >= 4}[change]
    ratios, _ = estimate_cohort_ratios(expected * (1 + is_doubled), expected, periods, 0.03**2)
    assert ratios == pytest.approx(expected_ratios, rel=0.02)


def test_single_cohort_has_its_own_ratio_and_poisson_variance():
    ratios, covariance = estimate_cohort_ratios(np.array([[200]]), np.array([[80]]), np.array([[1]]), 0.001)
    assert ratios == pytest.approx([2.5])
    assert covariance.item() == pytest.approx(1 / 200, rel=0.001)


def test_drift_in_the_latest_months_is_red_for_those_months():
    drift = HistoryDrift("2024-03", entry_factor=1.8)
    loans, generated = generate_dataset("level", drift=drift)
    warning = assess_loans(loans, source="2022", target="2023..2024")
    window, is_drifted = warning.window, loans.issued >= 2024 * 12 + 2
    assert warning.status == "red"
    assert (window.first_month, window.last_month) == ("2024-03", "2024-08")
    assert warning.loan_count == 6 * 800
    assert warning.expected_default_rate == pytest.approx(generated.loans["pd"][is_drifted].mean())
    assert not warning.projected.excludes_value(generated.eventual_defaults[is_drifted].mean())
    actual = generated.eventual_defaults[loans.issued >= 2023 * 12].mean()
    assert not window.vintage_projected.excludes_value(actual)
    assert warning.monthly[-1].observed == pytest.approx(warning.entry.observed)
    assert "loans originated from 2024-03 to 2024-08" in format_warning_finding(warning)
    serialized = serialize_early_warning(warning)
    assert serialized["origination_months"] == "2024-03..2024-08"
    assert serialized["projected_default_rate"] > 1.25 * serialized["expected_default_rate"]


def test_shock_to_live_loans_is_projected_for_older_cohorts():
    drift = HistoryDrift("2024-05", entry_factor=2, affects_live_loans=True)
    loans, generated = generate_dataset("level", drift=drift)
    warning = assess_loans(loans, source="2022", target="2023-10..2024-03")
    rows = (loans.issued >= 2023 * 12 + 9) & (loans.issued < 2024 * 12 + 3)
    assert warning.status == "red"
    assert warning.window is None
    assert not warning.projected.excludes_value(generated.eventual_defaults[rows].mean())


def test_boundary_is_the_count_at_the_critical_value():
    critical_value = math.log(2) / math.sqrt(1 / 100 + 0.02)
    assert compute_event_boundary(50, 0.02, critical_value) == pytest.approx(100)
    projection = project_default_rate(build_reference(), build_review())
    (point,), variation = accumulate_events(projection), projection.fit.model.variation
    variance = 1 / point.boundary + 1 / 900 + variation.cohort.variance + variation.period.variance
    assert point.observed == 200
    assert math.log(point.boundary / 100) / math.sqrt(variance) == pytest.approx(
        norm.isf(0.025 / 24), rel=0.002
    )


@pytest.mark.parametrize(("volatility", "correlation"), [(0, 0), (0.1, 0), (0.1, 0.7)])
def test_variation_recovers_the_variance_of_a_six_month_mean(volatility, correlation):
    rng, months = np.random.default_rng(0), np.arange(200)
    covariance = volatility**2 * correlation ** np.abs(months[:, None] - months)
    expected = np.full(len(months), 400.0)
    observed = rng.poisson(expected * (1 + rng.multivariate_normal(0 * months, covariance)))
    variation = MonthlyVariation.from_counts(months, observed, expected)
    minimum = (MIN_VOLATILITY**2 * 0.7 ** np.abs(months[:6, None] - months[:6])).mean()
    assert variation.compute_sum_variance(months[:6], np.full(6, 1 / 6)) == pytest.approx(
        max(covariance[:6, :6].mean(), minimum), rel=0.35
    )


@pytest.mark.parametrize(
    ("ratios_by_age", "is_plausible"),
    [([1.5], True), ([1.5] * 5, False), ([1.9, 1.7, 1.5, 1.32, 1.17], True)],
)
def test_timing_is_plausible_until_the_ages_show_a_constant_ratio(ratios_by_age, is_plausible):
    steps = np.arange(12)[:, None]
    expected = 300.0 * (steps < len(ratios_by_age))
    observed = expected * np.resize(ratios_by_age, 12)[:, None]
    ratios = fit_timing_changes(observed, expected, steps + 1, np.ones(12), dispersion=1)
    assert ratios.mean(axis=(1, 2)).tolist() == pytest.approx([1] * is_plausible)


def test_roll_step_is_located_and_a_cohort_without_rolls_keeps_its_prior():
    periods = np.arange(1, 4)[:, None] + np.arange(4)
    expected = np.tile([500.0, 500, 500, 0], (3, 1))
    changed = fit_roll_steps(expected * [1, 1, 1.3, 1], expected, 2 * expected, periods, 0)
    assert changed.is_affected.tolist() == [[False, False, True, True]]
    assert np.exp(changed.log_ratios) == pytest.approx([1.3], rel=0.02)
    unchanged = fit_roll_steps(expected, expected, 2 * expected, periods, 0)
    assert unchanged.variances[-1] == pytest.approx(0.15**2)


@pytest.mark.parametrize(
    ("interval", "is_significant", "is_elevated", "expected"),
    [
        ((1.2, 1.4, 1.6), True, True, "red"),
        ((0.9, 1.4, 1.6), True, True, "red"),
        ((1.05, 1.4, 1.9), False, False, "amber"),
        ((0.9, 1.4, 1.9), False, True, "amber"),
        ((1.1, 1.2, 1.3), True, True, "amber"),
        ((1.05, 1.1, 1.2), True, True, "green"),
        ((0.8, 1.3, 2.0), False, False, "not_assessable"),
    ],
)
def test_status(interval, is_significant, is_elevated, expected):
    low, value, high = (0.1 * ratio for ratio in interval)
    estimate = Estimate(value=value, low=low, high=high)
    status = decide_status(estimate, 0.1, 1.25, is_significant=is_significant, is_elevated=is_elevated)
    assert status == expected


def test_backtest_ignores_later_records():
    generated = generate_history(as_of="2024-03", loans_per_month=500, seed=2)
    issued = generated.origination_months
    states, _ = encode_history(generated.history, issued, 90, 12)
    paths = LoanPaths(states, issued, generated.loans["pd"].to_numpy(), np.ones(len(issued)), generated.as_of)
    is_later = issued[:, None] + np.arange(13) > 2023 * 12 + 5
    original, altered = (
        next(point for point in backtest_projection(item) if (point.vintage, point.age) == ("2023Q1", 3))
        for item in (paths, replace(paths, states=np.where(is_later, np.int8(DEFAULT), states)))
    )
    assert altered.projected == original.projected
    assert altered.actual == 1
    assert original.actual == pytest.approx(generated.eventual_defaults[issued // 3 == 2023 * 4].mean())


@pytest.mark.parametrize(("score", "expected_from"), [("pd", "pd"), (None, "benchmark")])
def test_higher_entry_hazard_is_red(score, expected_from):
    loans, generated = generate_dataset("level", score)
    warning = assess_loans(loans)
    assert suggest_target(loans, None) == "2024"
    assert warning.status == "red"
    assert warning.expected_from == expected_from
    assert not warning.projected.excludes_value(generated.eventual_defaults[loans.issued >= 2024 * 12].mean())
    assert warning.significant_groups == []


def test_borrower_mix_alone_is_not_raised():
    loans, _ = generate_dataset("mix")
    assert not assess_loans(loans).is_raised
    assert assess_loans(loans, source="2022Q1", target="2022Q2") is None


def test_pd_of_another_horizon_is_rescaled():
    loans, _ = generate_dataset("nothing")
    warning = assess_loans(replace(loans, score=loans.score / 2), score_horizon=6)
    assert warning.expected_from == "rescaled_score"
    assert warning.expected_default_rate == pytest.approx(0.06, rel=0.1)


def test_drifted_segment_is_named():
    groups = assess_loans(generate_dataset("segment")[0]).significant_groups
    assert [group.name for group in groups if group.dimension == "segment"] == ["broker"]


def test_timing_alone_is_covered_and_the_section_explains_the_status():
    loans, generated = generate_dataset("timing")
    warning = assess_loans(loans)
    assert warning.status == "red"
    assert not warning.projected.excludes_value(generated.eventual_defaults[loans.issued >= 2024 * 12].mean())
    section = build_early_warning_section(SimpleNamespace(early_warning=warning, fault=None))
    assert "includes the expected rate, because the data cannot yet tell more" in repr(section)


def test_interval_allows_for_roll_rates_that_are_not_yet_observed():
    rate = project_default_rate(build_reference(), build_review(100)).rate
    # Every default takes one roll, so the rate is proportional to the roll ratio.
    assert rate.high > rate.value * math.exp(1.96 * math.sqrt(0.15**2 + 1 / 100))


def test_changed_roll_rates_are_applied():
    warning = assess_loans(generate_dataset("roll")[0])
    assert warning.roll.is_significant
    assert not warning.entry.is_significant
    assert warning.is_raised


@pytest.mark.parametrize(("factor", "expected"), [(1, False), (2, True)])
def test_last_payments_allow_for_the_charge_off_lag(factor, expected):
    frame = generate_history(as_of="2024-12", loans_per_month=600).loans[["origination_month", "fico"]]
    issued = frame["origination_month"].to_numpy(dtype="datetime64[M]")
    as_of, rng = issued.max(), np.random.default_rng(3)
    hazards = np.where(issued >= np.datetime64("2024-01"), 0.008 * factor, 0.008)
    ended = issued + rng.geometric(hazards).astype("timedelta64[M]")
    repaid = issued + np.timedelta64(14, "M")
    is_charged_off = (ended < repaid) & (ended + np.timedelta64(4, "M") <= as_of)
    frame = frame.assign(
        loan_status=np.select(
            [is_charged_off, (repaid <= ended) & (repaid <= as_of)], ["Charged Off", "Fully Paid"], "Current"
        ),
        last_pymnt_d=np.minimum(np.minimum(ended, repaid), as_of).astype(str),
    )
    warning = assess_loans(ingest_frame(frame), source="2022", charge_off_lag=4)
    assert warning.basis == "last_payment"
    assert warning.as_of == "2024-08"
    assert not warning.projected.excludes_value(1 - (1 - 0.008 * factor) ** 12)
    assert warning.is_raised == expected


def test_raised_warning_changes_status_and_action_only():
    verdict = Verdict(
        context="temporal",
        diagnosis="no_material_change",
        conclusion=Conclusion.NO_MATERIAL_CHANGE,
        status=Band.BENIGN,
        is_miscalibrated=False,
        cause=Cause.UNKNOWN,
        action="monitor",
        may_have_unreported_defaults=False,
    )
    warning = EarlyWarning(status="amber", horizon=12, as_of="2024-06", red_limit=1.25)
    assert apply_early_warning(verdict, warning) == verdict.copy_with(
        status=Band.MIDDLE, action="investigate"
    )
    assert apply_early_warning(verdict.copy_with(action="retrain"), warning).action == "retrain"
    assert apply_early_warning(verdict, warning.copy_with(status="green")) == verdict
