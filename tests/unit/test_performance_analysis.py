"""Vintage curves, roll rates and grade migration, against pandas and hand calculations."""

import numpy as np
import pandas as pd
import pytest

from audit_core.datasets.synthetic_history import generate_history
from audit_core.loans.history import PerformanceHistory, StateCode
from audit_core.monitoring.performance.curves import compute_curve_sets
from audit_core.monitoring.performance.transitions import (
    compute_bandwidths,
    compute_grade_migration,
    compute_roll_rates,
)

UNOBSERVED, UNKNOWN, REPAID, CHARGED_OFF = StateCode


def compute_first_curve_set(states, issued, *, first_period=0, as_of=3):
    history = PerformanceHistory(np.array(states, dtype=np.int16), first_period, as_of)
    is_reference = np.ones(len(states), dtype=bool)
    weights = {"count": np.ones(len(states))}
    return compute_curve_sets(history, np.array(issued), (is_reference, ~is_reference), weights)[0]


def test_curves_and_bands_equal_a_pandas_calculation():
    generated = generate_history("2022-01", "2023-02", loans_per_month=80, seed=3)
    loans = generated.loans.set_index("loan_id")
    loans["issued"] = pd.PeriodIndex(loans["origination_month"], freq="M")
    records = generated.performance.join(loans["issued"], on="loan_id")
    records["age"] = pd.PeriodIndex(records["period"], freq="M").asi8 - records["issued"].astype("int64")
    is_reference = (loans["issued"] <= "2022-06").to_numpy()
    weights = {"count": np.ones(len(loans)), "balance": loans["loan_amount"].to_numpy(float)}
    curve_sets = compute_curve_sets(
        generated.history, generated.origination_months, (is_reference, ~is_reference), weights
    )
    assert len(curve_sets) == 12
    for curve_set in curve_sets:
        loans["first_age"] = (
            records[records["days_past_due"] >= curve_set.dpd].groupby("loan_id")["age"].min()
        )
        loans["weight"] = weights[curve_set.basis]
        expected = {}
        for vintage, cohort in loans.groupby(loans["issued"].dt.asfreq(curve_set.period[0].upper())):
            ages = range((pd.Period("2023-02") - cohort["issued"].max()).n + 1)
            expected[str(vintage)] = [
                np.average(cohort["first_age"] <= age, weights=cohort["weight"]) for age in ages
            ]
        assert [curve.vintage for curve in curve_set.curves] == list(expected)
        for curve in curve_set.curves:
            assert curve.rates == pytest.approx(expected[curve.vintage])
        rates = [expected[curve.vintage][6] for curve in curve_set.curves if curve.role == "reference"]
        assert (curve_set.band_low[6], curve_set.band_high[6]) == pytest.approx((min(rates), max(rates)))


def test_a_censored_loan_leaves_the_risk_set_and_a_repaid_loan_stays_in_the_denominator():
    states = [
        [0, 30, 0, 0],
        [0, REPAID, UNOBSERVED, UNOBSERVED],
        [0, 0, UNOBSERVED, UNOBSERVED],
        [0, 0, 30, 60],
        [0, UNOBSERVED, 0, 0],
    ]
    expected = [0, 1 / 5, 1 / 5 + 3 / 5 * 1 / 2, 1 / 2]
    assert compute_first_curve_set(states, [0] * 5).reference == pytest.approx(expected)


def test_a_curve_ends_when_every_open_loan_is_censored():
    assert compute_first_curve_set([[0, 0, UNOBSERVED, UNOBSERVED]], [0]).reference == [0, 0]


def test_loans_whose_first_ages_precede_the_history_are_excluded():
    states = [[UNOBSERVED, UNOBSERVED, 30, 30], [UNOBSERVED, 0, 0, UNOBSERVED]]
    (curve,) = compute_first_curve_set(states, [0, 1], first_period=2).curves
    assert curve.rates == [0, 0, 0]


def test_the_reference_roll_rates_are_reweighted_to_the_review_ages():
    reference = [[0, 30, 0, 90], [0, 0, 0, 90]]
    review = [[0, 0, 0, UNOBSERVED], [0, 30, UNKNOWN, UNOBSERVED], [0, REPAID, UNOBSERVED, UNOBSERVED]]
    is_reference = np.arange(5) < 2
    roll_rates = compute_roll_rates(
        np.array(reference + review, dtype=np.int16),
        (is_reference, ~is_reference),
        np.array([1, 1, 1, 2, 1.0]),
    )
    assert roll_rates.max_age == 2
    assert roll_rates.review.rates[0] == pytest.approx([2 / 5, 2 / 5, 0, 0, 0, 1 / 5])
    # The reference's loan-months have the weights 4/2 at age 1, and 1/2 at age 2.
    assert roll_rates.reference.rates[0] == pytest.approx([2.5 / 4.5, 2 / 4.5, 0, 0, 0, 0])
    assert roll_rates.reference.rates[1] == [1, 0, 0, 0, 0, 0]
    assert roll_rates.review.row_counts == [4, 0, 0, 0]


def test_bandwidths_equal_a_hand_calculation():
    counts = np.array([[80, 15, 5], [10, 70, 20], [2, 8, 90]])
    expected = ((15 + 2 * 5 + 20) / (2 * 20 + 1 * 20), (10 + 2 * 2 + 8) / (1 * 10 + 2 * 10))
    assert compute_bandwidths(counts) == pytest.approx(expected)


def test_defaults_and_repayments_have_their_own_migration_columns():
    states = np.zeros((5, 13), dtype=np.int16)
    states[2, 5], states[3, 12] = 90, REPAID
    grades = np.array([[0, 0], [0, 1], [0, 1], [0, 0], [-1, 1]], dtype=np.int16)
    history = PerformanceHistory(states, 0, 12, grades, ("A", "B"))
    migration = compute_grade_migration(history, np.array([4, 3, 2, 1, 9.0]), "reference", 90)
    assert migration.matrix.rates[0] == pytest.approx([0.4, 0.3, 0.2, 0.1])
    assert migration.matrix.row_counts == [4, 0]
