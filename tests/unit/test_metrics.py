"""Each metric against scipy, scikit-learn or a hand calculation, and the invariances that all share."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from audit_core.base import Estimate
from audit_core.metrics.binning import Bins
from audit_core.metrics.calibration import (
    Reliability,
    compute_brier_score,
    compute_jeffreys_p_value,
    estimate_actual_over_expected,
    estimate_intercept_and_slope,
)
from audit_core.metrics.contingency import compute_table_spearman, permute_table
from audit_core.metrics.logistic import estimate_level_shift, to_log_odds
from audit_core.metrics.psi import compute_psi_critical_value, compute_psi_terms
from audit_core.metrics.ranking import (
    Ranking,
    compute_expected_auroc,
    estimate_auroc,
    estimate_auroc_difference,
)
from audit_core.monitoring.backtests import compute_auc_p_value


def generate_scores(seed, loan_count=400, distinct_count=1000):
    rng = np.random.default_rng(seed)
    probability = (np.floor(rng.beta(2, 6, loan_count) * distinct_count) + 0.5) / distinct_count
    return (rng.random(loan_count) < probability).astype(np.int8), probability


samples = st.builds(
    generate_scores, st.integers(0, 10**6), st.integers(150, 600), st.sampled_from([7, 30, 10**6])
)
RANKING_METRICS = {
    "auroc": (lambda y, p: estimate_auroc(y, p).value, metrics.roc_auc_score),
    "average precision": (
        lambda y, p: Ranking.from_scores(y, p).compute_average_precision(),
        metrics.average_precision_score,
    ),
    "ks": (
        lambda y, p: Ranking.from_scores(y, p).compute_ks(),
        lambda y, p: stats.ks_2samp(p[y == 1], p[y == 0]).statistic,
    ),
    "spearman": (
        lambda y, p: compute_table_spearman(Ranking.from_scores(y, p).table),
        lambda y, p: stats.spearmanr(y, p).statistic,
    ),
}
ALL_METRICS = {name: compute_metric for name, (compute_metric, _) in RANKING_METRICS.items()} | {
    "brier": compute_brier_score,
    "ece": lambda y, p: Reliability.from_ranking(Ranking.from_scores(y, p), 10).estimate_ece().value,
    "slope": lambda y, p: estimate_intercept_and_slope(y, p)[1].value,
    "level": lambda y, p: estimate_actual_over_expected(y, p).value,
}


@pytest.mark.parametrize("name", RANKING_METRICS)
@given(samples)
def test_ranking_metrics_match_libraries_and_are_rank_invariant(name, sample):
    compute_actual, compute_expected = RANKING_METRICS[name]
    label, probability = sample
    assert compute_actual(label, probability) == pytest.approx(compute_expected(label, probability))
    assert compute_actual(label, 3 * to_log_odds(probability)) == pytest.approx(
        compute_expected(label, probability)
    )


@pytest.mark.parametrize("name", ALL_METRICS)
@given(samples)
def test_metrics_are_invariant_to_row_order(name, sample):
    label, probability = sample
    order = np.argsort(label)
    assert ALL_METRICS[name](label[order], probability[order]) == pytest.approx(
        ALL_METRICS[name](label, probability), abs=1e-7
    )


@given(samples)
def test_slope_and_intercept_match_an_unpenalised_fit(sample):
    label, probability = sample
    expected = LogisticRegression(alpha=0, tol=1e-10, solver="newton-cholesky").fit(
        to_log_odds(probability)[:, None], label
    )
    intercept, slope = estimate_intercept_and_slope(label, probability)
    assert (intercept.value, slope.value) == pytest.approx(
        (expected.intercept_[0], expected.coef_[0, 0]), abs=1e-5
    )


@given(samples)
def test_the_shift_makes_the_mean_probability_the_default_rate(sample):
    label, probability = sample
    assert expit(
        to_log_odds(probability) + estimate_level_shift(label, to_log_odds(probability)).value
    ).mean() == pytest.approx(label.mean())


def compare_pairs(label, score):
    return (np.sign(score[label == 1][:, None] - score[label == 0]) + 1) / 2


def compute_delong_error(comparisons):
    return math.sqrt(
        comparisons.mean(axis=1).var(ddof=1) / comparisons.shape[0]
        + comparisons.mean(axis=0).var(ddof=1) / comparisons.shape[1]
    )


@given(samples)
def test_delong_errors_match_the_pairwise_definition(sample):
    label, score = sample
    other = score + np.random.default_rng(0).normal(0, 0.1, len(score))
    assert estimate_auroc(label, score).standard_error == pytest.approx(
        compute_delong_error(compare_pairs(label, score))
    )
    difference = estimate_auroc_difference(
        [Ranking.from_scores(label, score)], Ranking.from_scores(label, other)
    )
    assert difference.standard_error == pytest.approx(
        compute_delong_error(compare_pairs(label, score) - compare_pairs(label, other))
    )


def test_bootstrap_interval_matches_row_resampling():
    label, score = generate_scores(1, 1000)
    rng = np.random.default_rng(5)
    draws = [rng.integers(1000, size=1000) for _ in range(1000)]
    expected = np.quantile([compare_pairs(label[rows], score[rows]).mean() for rows in draws], [0.025, 0.975])
    actual = Ranking.from_scores(label, score).bootstrap_auroc()
    assert (actual.low, actual.high) == pytest.approx(expected, abs=0.006)


def test_ece_matches_hand_calculation():
    # Bins of two: predicted 0.15, 0.35 and 0.85 against observed 0, 0.5 and 1.
    ranking = Ranking.from_scores(np.array([0, 0, 0, 1, 1, 1]), np.array([0.1, 0.2, 0.3, 0.4, 0.8, 0.9]))
    assert Reliability.from_ranking(ranking, 3).estimate_ece().value == pytest.approx(0.15)


@given(st.integers(0, 10**6))
def test_tied_scores_share_their_mean_label(seed):
    order = np.random.default_rng(seed).permutation(700)
    constant = Ranking.from_scores((np.arange(700) < 140).astype(int)[order], np.full(700, 0.1))
    assert Reliability.from_ranking(constant, 10).estimate_ece().value == pytest.approx(0.1)
    # Seven grades of 100 loans, each of which defaults three points more than predicted.
    grade = np.repeat(np.arange(1, 8), 100)
    label = (np.tile(np.arange(100), 7) < 5 * grade + 3).astype(int)
    assert Reliability.from_ranking(
        Ranking.from_scores(label[order], grade[order] * 0.05), 10
    ).estimate_ece().value == pytest.approx(0.03)


def test_jeffreys_matches_hand_calculation():
    # With no default in one loan the posterior is Beta(½, 1½), whose CDF is (2/π)(asin √p + √(p(1 − p))).
    assert compute_jeffreys_p_value(0.25, 0, 1) == pytest.approx(
        2 / math.pi * (math.pi / 6 + math.sqrt(3) / 4)
    )
    assert compute_jeffreys_p_value(0.02, 30, 1000) == pytest.approx(stats.beta.cdf(0.02, 30.5, 970.5))


def test_the_auc_test_matches_hand_calculation():
    # A decrease of two standard errors leaves 1 − Φ(2).
    assert compute_auc_p_value(
        Estimate.from_standard_error(0.70, 0.0), Estimate.from_standard_error(0.66, 0.02)
    ) == pytest.approx(0.02275, abs=1e-5)


def test_psi_matches_hand_calculation():
    terms = compute_psi_terms(np.array([50, 50]), np.array([80, 20]))
    assert terms == pytest.approx([0.3 * math.log(1.6), -0.3 * math.log(0.4)])
    critical = compute_psi_critical_value(np.full(10, 100), np.full(10, 20))
    assert critical == pytest.approx(stats.chi2.ppf(0.95, 9) * (1 / 1000 + 1 / 200))


def test_an_empty_psi_bin_counts_half_a_loan():
    terms = compute_psi_terms(np.array([50, 50, 0]), np.array([100, 0, 0]))
    assert terms == pytest.approx([0.5 * math.log(2), (0.005 - 0.5) * math.log(0.005 / 0.5), 0])


def test_expected_auroc_matches_observed_auroc_of_calibrated_scores():
    label, probability = generate_scores(0, 300_000)
    assert compute_expected_auroc(probability) == pytest.approx(
        metrics.roc_auc_score(label, probability), abs=0.003
    )


@given(st.lists(st.one_of(st.just(math.nan), st.integers(0, 3).map(float), st.floats(-1e9, 1e9)), min_size=1))
def test_bins_are_monotonic_with_a_separate_missing_bin(values):
    column = pd.Series(values, dtype=float).sort_values(na_position="first")
    bins = Bins.from_column(column, 10)
    codes = bins.transform(column)
    assert (np.diff(codes) >= 0).all()
    assert codes.max() < len(bins)
    assert ((codes == 0) == column.isna()).all()


def test_permuted_tables_follow_the_hypergeometric_distribution():
    table = np.array([[5, 0, 2, 9, 1], [3, 0, 7, 1, 4], [0, 0, 1, 2, 6]])
    tables = permute_table(table, 20_000, np.random.default_rng(0))
    assert (tables.sum(axis=1) == table.sum(axis=0)).all()
    assert (tables.sum(axis=2) == table.sum(axis=1)).all()
    cell = stats.hypergeom(table.sum(), table.sum(axis=0)[3], table.sum(axis=1)[1])
    frequencies = np.bincount(tables[:, 1, 3].astype(int), minlength=13) / len(tables)
    np.testing.assert_allclose(frequencies, cell.pmf(np.arange(13)), atol=0.01)
