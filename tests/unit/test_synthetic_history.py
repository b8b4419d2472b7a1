"""The generated performance history."""

import numpy as np
import pandas as pd
import pytest

from audit_core import HistoryDrift, InputError, generate_history
from audit_core.loans.history import StateCode
from data.generate import write_performance_samples
from tests.support import ROOT


def generate_mature_year(**options):
    """Return 48,000 loans with complete windows. The default rate's standard error is about 0.001."""
    defaults = {"loans_per_month": 4000, "cohort_volatility": 0, "seasonality": 0, "term_months": 13}
    return generate_history("2022-01", "2023-12", last_month="2022-12", **defaults | options)


def compute_early_entry_rate(generated):
    return (generated.history.find_first_ages(30) <= 3).mean()


@pytest.fixture(scope="module")
def baseline():
    return generate_mature_year()


@pytest.mark.parametrize("default_rate", [0.02, 0.06, 0.2])
def test_the_pd_is_calibrated_in_every_grade(default_rate):
    generated = generate_mature_year(default_rate=default_rate)
    assert generated.loans["pd"].mean() == pytest.approx(default_rate, rel=0.02)
    for _, loans in generated.loans.assign(default=generated.eventual_defaults).groupby("grade"):
        standard_deviation = np.sqrt((loans["pd"] * (1 - loans["pd"])).sum())
        assert abs(loans["default"].sum() - loans["pd"].sum()) < 3.5 * standard_deviation


@pytest.mark.parametrize(
    ("drift", "entry_ratio", "default_ratio", "pd_ratio"),
    [
        (HistoryDrift(entry_factor=1.5), 1.47, 1.43, 1),
        (HistoryDrift(roll_factor=1.25), 1, 1.4, 1),
        (HistoryDrift(timing_shift=1.5), 1.45, 1, 1),
        (HistoryDrift(fico_shift=-0.5), 1.33, 1.32, 1.32),
    ],
)
def test_each_drift_changes_only_its_rates(baseline, drift, entry_ratio, default_ratio, pd_ratio):
    drifted = generate_mature_year(drift=drift)
    assert compute_early_entry_rate(drifted) / compute_early_entry_rate(baseline) == pytest.approx(
        entry_ratio, rel=0.05
    )
    assert drifted.eventual_defaults.mean() / baseline.eventual_defaults.mean() == pytest.approx(
        default_ratio, rel=0.05
    )
    assert drifted.loans["pd"].mean() / baseline.loans["pd"].mean() == pytest.approx(pd_ratio, rel=0.01)


def test_drift_applies_only_to_its_months_and_channel(baseline):
    drifted = generate_mature_year(drift=HistoryDrift("2022-07", entry_factor=2, channel="broker"))
    changed_loans = drifted.loans[(drifted.history.states != baseline.history.states).any(axis=1)]
    assert changed_loans["origination_month"].min() == "2022-07"
    assert set(changed_loans["channel"]) == {"broker"}


def test_seasonality_follows_the_calendar_month():
    performance = generate_mature_year(seasonality=0.5).performance
    late_share = performance["days_past_due"].eq(30).groupby(performance["period"]).mean()
    assert late_share["2023-01"] > 2 * max(late_share["2022-07"], late_share["2023-07"])


def test_the_table_the_arrays_and_the_outcomes_agree():
    generated = generate_history(loans_per_month=60)
    records = generated.performance.merge(generated.loans, on="loan_id", suffixes=("", "_at_origination"))
    period, origination = (
        pd.to_datetime(records[name]).dt.to_period("M").astype(int)
        for name in ("period", "origination_month")
    )
    records["age"] = period - origination
    closing_codes = {"Paid Off": StateCode.REPAID, "Charged Off": StateCode.CHARGED_OFF}
    records["state"] = records["status"].map(closing_codes).fillna(records["days_past_due"])
    expected_states = records.pivot(index="loan_id", columns="age", values="state")
    np.testing.assert_array_equal(generated.history.states, expected_states.fillna(StateCode.UNOBSERVED))
    assert set(np.unique(generated.history.states)) == {-4, -3, -1, 0, 30, 60, 90, 120}
    assert ((expected_states.shift(axis=1) > 0) & (expected_states == 0)).any(axis=None)

    expected_grades = records.pivot(index="loan_id", columns="age", values="grade")[[0, 12]].fillna("")
    grade_names = np.array([*generated.history.grade_names, ""])
    np.testing.assert_array_equal(grade_names[generated.history.grades], expected_grades)

    is_mature = generated.loans["origination_month"] <= "2023-06"
    has_defaulted = (expected_states.loc[:, :12] >= 90).any(axis=1).to_numpy()
    np.testing.assert_array_equal(generated.eventual_defaults[is_mature], has_defaulted[is_mature])
    assert generated.eventual_defaults[~is_mature].sum() > has_defaulted[~is_mature].sum()


def test_a_later_as_of_month_only_appends_records():
    earlier, later = (generate_history(as_of=as_of, loans_per_month=20) for as_of in ("2023-05", "2023-08"))
    pd.testing.assert_frame_equal(
        later.performance.query("period <= '2023-05'").reset_index(drop=True), earlier.performance
    )
    pd.testing.assert_frame_equal(later.loans[: len(earlier.loans)], earlier.loans)


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"as_of": "soon"}, "as_of"),
        ({"first_month": "2030-01"}, "first_month"),
        ({"loans_per_month": 0}, "loans_per_month"),
        ({"default_rate": 6}, "default_rate"),
        ({"term_months": 12}, "term_months"),
        ({"drift": HistoryDrift(channel="phone")}, "channel"),
    ],
)
def test_an_invalid_parameter_is_named(options, parameter):
    with pytest.raises(InputError, match=parameter):
        generate_history(**options)


def test_the_sample_files_equal_their_generator_output(tmp_path):
    write_performance_samples(tmp_path)
    paths = list(tmp_path.iterdir())
    assert len(paths) == 3
    for path in paths:
        read_table = pd.read_csv if path.suffix == ".csv" else pd.read_parquet
        pd.testing.assert_frame_equal(read_table(ROOT / "data" / path.name), read_table(path))
