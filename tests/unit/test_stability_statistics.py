"""The size and power of the feature tests, with and without sampling weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from audit_core.stability.binned_feature import BinnedFeature
from audit_core.stability.cohorts import CohortAxis
from audit_core.stability.permutation_tests import (
    FamilywiseCorrection,
    compute_curve_limit,
    run_signal_test,
    shuffle_cohorts,
)
from audit_core.stability.shap import measure_shap_stability

ROW_COUNT, TRIAL_COUNT, ALPHA = 3000, 150, 0.1
# The central 99.8% of the rejection count of a test that has its nominal size.
MIN_REJECTION_COUNT, MAX_REJECTION_COUNT = stats.binom.interval(0.998, TRIAL_COUNT, ALPHA)


def draw_feature(rng, slope, is_weighted):
    """Return a feature and four cohorts. Sampling depends on the label, the value and the cohort."""
    row_count = ROW_COUNT * (3 if is_weighted else 1)
    values, cohort = rng.normal(size=row_count), rng.integers(4, size=row_count)
    label = (rng.random(row_count) < expit(slope * values - 1.8)).astype(np.int8)
    weights = np.where(label, 1, 3) * np.where((values > 0) & (cohort < 2), 4, 1) if is_weighted else None
    rows = np.flatnonzero(rng.random(row_count) * weights < 1) if is_weighted else np.arange(row_count)
    feature = BinnedFeature.from_column(
        pd.Series(values[rows]), label[rows], weights[rows] / weights[rows].mean() if is_weighted else None
    )
    return feature, CohortAxis("cohort", range(4), cohort[rows])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_signal_test_has_its_nominal_size(is_weighted):
    rng = np.random.default_rng(0)
    tests = [run_signal_test(draw_feature(rng, 0, is_weighted)[0], 99, rng) for _ in range(TRIAL_COUNT)]
    rejection_count = sum((test.null >= test.observed).mean() < ALPHA for test in tests)
    assert MIN_REJECTION_COUNT <= rejection_count <= MAX_REJECTION_COUNT


@pytest.mark.parametrize("metric", ["ks", "somers"])
def test_the_weighted_cohort_test_has_its_nominal_size(metric):
    rng, rejection_count = np.random.default_rng(0), 0
    for _ in range(TRIAL_COUNT):
        feature, axis = draw_feature(rng, 0.5, is_weighted=True)
        cohorts = feature.count_by_cohort(axis)
        null_tables = shuffle_cohorts(cohorts, 49, rng, cell_weights=feature.compute_cell_weights(axis))
        null, observed = (compute_curve_limit(feature, metric, tables) for tables in (null_tables, cohorts))
        rejection_count += (null >= observed).mean() < ALPHA
    assert MIN_REJECTION_COUNT <= rejection_count <= MAX_REJECTION_COUNT


def test_a_small_rank_test_p_value_is_signal_among_thirty_features():
    rng = np.random.default_rng(0)
    features = [draw_feature(rng, 0.22, is_weighted=False)[0] for _ in range(30)]
    tests = [run_signal_test(feature, 199, rng) for feature in features]
    correction = FamilywiseCorrection(tests, 0.01)
    adjusted_p_values = [
        correction.compute_p_value(test)
        for feature, test in zip(features, tests, strict=True)
        if stats.mannwhitneyu(*(feature.codes[feature.label == outcome] for outcome in (0, 1))).pvalue < 2e-5
    ]
    assert len(adjusted_p_values) >= 5
    assert max(adjusted_p_values) <= 0.01


def test_a_special_value_has_its_own_bin_at_the_end_with_similar_risk():
    column = pd.Series(np.repeat([-999.0, 1.0, 2.0, np.nan], 100))
    label = np.concatenate([np.arange(100) < default_count for default_count in (60, 10, 30, 5)])
    feature = BinnedFeature.from_column(column, label.astype(np.int8), special_values=(-999.0,))
    assert feature.table[:, 1].tolist() == [5, 10, 30, 60, 0]
    assert "(special value -999)" in feature.coarse_names


@pytest.mark.parametrize("feature_count", [10, 60])
def test_rank_swaps_of_near_duplicates_count_alike_among_any_number_of_features(feature_count):
    importance = np.tile(np.arange(1.0, feature_count + 1), (40, 1))
    importance[::2, :2] = [2, 1]
    values = importance[:, None, :] * np.array([-1.0, 1.0])[:, None]
    usage = measure_shap_stability(values, values[0], groups=[[0, 1], [2, 3]])
    assert [feature.rank_stability for feature in usage[:4]] == pytest.approx([0, 0, 1, 1])
