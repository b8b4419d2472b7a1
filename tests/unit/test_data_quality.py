"""Special values, the share checks, new support and the bins of the stability index."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from audit_core.ingestion.quality.checks import (
    Share,
    check_constant_column,
    check_empty_column,
    check_share_change,
)
from audit_core.ingestion.quality.special_values import detect_special_values, find_special_values
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.metrics.unseen_groups import find_new_groups
from audit_core.monitoring.population import compute_distribution_shift
from audit_core.reporting.sections.data_quality import format_finding
from audit_core.stability.binned_feature import BinnedFeature

RNG = np.random.default_rng(0)
BUREAU_SCORES = RNG.normal(690, 55, 3000).clip(300, 850).round()
AGES = RNG.integers(18, 80, 3000).astype(float)
MONTHS = RNG.integers(0, 120, 3000).astype(float)
AMOUNTS = RNG.lognormal(9, 0.8, 3000).round()


def append_codes(values, *codes):
    return np.r_[values, np.repeat(codes, 60)]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (BUREAU_SCORES, [999]),
        (BUREAU_SCORES, [9997, 9998, 9999]),
        (BUREAU_SCORES, [-1, 9999]),
        (BUREAU_SCORES, [0]),
        (BUREAU_SCORES, [0, 9999]),
        (AGES, [99]),
        (MONTHS, [-1]),
        (MONTHS, [-9, -8, -7]),
        (AMOUNTS, [9999999]),
        (RNG.normal(0, 3, 3000), [-999]),
        (RNG.random(3000), [555]),
    ],
)
def test_detached_point_masses_are_special(values, codes):
    assert detect_special_values(append_codes(values, *codes)) == codes


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(append_codes(AMOUNTS, 0), id="zero balance"),
        pytest.param(append_codes(np.linspace(5, 25, 3000), 0), id="zero interest rate"),
        pytest.param(append_codes(np.tile(np.arange(40.0, 91), 60), 99), id="LTV of 99"),
        pytest.param(AMOUNTS.clip(max=9999), id="cap"),
        pytest.param(MONTHS.clip(max=99), id="cap at 99"),
        pytest.param(append_codes(AMOUNTS, 9999), id="price point"),
        pytest.param(append_codes(RNG.integers(0, 5, 3000), 99, -1).astype(float), id="discrete"),
        pytest.param(RNG.poisson(9, 3000) - 5.0, id="signed count"),
        pytest.param(np.full(5, np.nan), id="empty"),
    ],
)
def test_regular_values_are_not_special(values):
    assert detect_special_values(values) == []


def test_declared_value_is_special_in_a_discrete_column():
    assert find_special_values(np.array([0.0, 1, 2, 99]), [99, -1]) == [99]


@pytest.mark.parametrize(
    ("reference_count", "review_count", "row_count"),
    [(20, 150, 1000), (150, 20, 1000), (200, 600, 10_000), (1, 5, 50), (100, 110, 1000)],
)
def test_share_check_agrees_with_fishers_test(reference_count, review_count, row_count):
    counts = reference_count, review_count
    p_value = fisher_exact([[count, row_count - count] for count in counts]).pvalue
    expected = p_value < 0.001 and abs(review_count - reference_count) / row_count >= 0.05
    shares = (Share(count / row_count, row_count) for count in counts)
    assert (check_share_change(QualityCheck.MISSING_SHARE, *shares) is not None) == expected


def test_empty_check_needs_a_filled_reference():
    assert check_empty_column(Share(0.1, 500), Share(1.0, 500)).check == QualityCheck.EMPTY_COLUMN
    assert check_empty_column(Share(1.0, 500), Share(1.0, 500)) is None


def test_constant_check_needs_a_varied_reference():
    constant = pd.Series(np.zeros(500))
    assert check_constant_column(pd.Series(AGES), constant).values["value"] == 0
    assert check_constant_column(pd.Series(np.arange(500) < 5, dtype=float), constant) is None
    assert check_constant_column(pd.Series(AGES), constant[:5]) is None


def test_new_groups_are_material_values_outside_the_support():
    terms = pd.Series([36.0, 60.0] * 200)
    assert list(find_new_groups(terms, pd.Series([36.0, 48.0] * 200))) == ["48"]
    assert list(find_new_groups(pd.Series(AGES), pd.Series(AGES + 10))) == ["over 79"]
    assert find_new_groups(pd.Series(AMOUNTS[:40]), pd.Series(AMOUNTS[40:])) == {}


def test_new_value_has_its_own_bin_where_the_reference_is_constant():
    shift = compute_distribution_shift(
        "term", pd.Series([36.0] * 1000), pd.Series([36.0] * 700 + [60.0] * 300)
    )
    assert shift.index == pytest.approx(-0.3 * np.log(0.7) + (0.3 - 0.0005) * np.log(0.3 / 0.0005))


def test_each_special_value_has_its_own_psi_bin():
    source = pd.Series([1.0] * 80 + [-1.0] * 15 + [9999.0] * 5)
    target = pd.Series([1.0] * 80 + [-1.0] * 5 + [9999.0] * 15)
    shift = compute_distribution_shift("x", source, target, special_values=(-1, 9999))
    assert shift.index == pytest.approx(0.2 * np.log(3))


def test_weighted_psi_equals_the_psi_of_repeated_rows():
    samples, weights = (AMOUNTS[:1000], AMOUNTS[1000:2000] * 0.9), RNG.integers(1, 4, 1000)
    weighted = compute_distribution_shift(
        "x", *map(pd.Series, samples), weights=(weights * 1.0, weights * 1.0)
    )
    repeated = compute_distribution_shift("x", *(pd.Series(np.repeat(sample, weights)) for sample in samples))
    assert weighted.index == pytest.approx(repeated.index, rel=0.05)


def test_each_special_value_has_its_own_woe_bin():
    column = pd.Series(append_codes(AGES, -1, 999))
    label = np.r_[AGES < 30, np.ones(60), np.zeros(60)].astype(np.int8)
    binned = BinnedFeature.from_column(column, label, special_values=(-1, 999))
    assert binned.table[binned.codes[3000]].tolist() == [0, 60]
    assert binned.table[binned.codes[-1]].tolist() == [60, 0]
    assert "(special value 999)" in binned.coarse_names


@pytest.mark.parametrize("check", QualityCheck)
def test_every_check_has_a_sentence(check):
    finding = DataQualityFinding(check=check, column="{x}", vintage="2022", values={"row_count": 1200})
    assert any(text in format_finding(finding) for text in ("'{x}'", "1,200"))
