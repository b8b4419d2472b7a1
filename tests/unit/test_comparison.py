"""The paired DeLong test, gains curves and swap sets."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from audit_core.metrics.ranking import Ranking
from audit_core.metrics.swap_sets import compute_gains_curve, compute_swap_set
from audit_core.monitoring.comparison.pipeline import compare_scores

NAMES = "champion", "challenger"


def draw_scores(rng, row_count):
    """Return labels and two correlated scores with the same true Gini."""
    risk = rng.normal(size=row_count)
    label = (rng.random(row_count) < expit(risk - 1.8)).astype(np.int8)
    return label, risk + 0.7 * rng.normal(size=(2, row_count))


def build_swap_set(label, champion, challenger, approval_rate):
    rankings = (Ranking.from_scores(np.array(label), np.array(score)) for score in (champion, challenger))
    return compute_swap_set(*rankings, approval_rate)


def test_paired_test_matches_structural_components_by_brute_force():
    label, scores = draw_scores(np.random.default_rng(0), 400)
    scores = scores.round(1)
    kernels = [(np.sign(score[label == 1, None] - score[label == 0]) + 1) / 2 for score in scores]
    covariance = sum(
        np.cov([kernel.mean(axis=axis) for kernel in kernels]) / kernels[0].shape[1 - axis] for axis in (0, 1)
    )
    difference, error = kernels[1].mean() - kernels[0].mean(), np.sqrt([-1, 1] @ covariance @ [-1, 1])
    comparison = compare_scores(NAMES, label, tuple(scores))
    estimate = comparison.gini_difference
    assert estimate.value == pytest.approx(2 * difference)
    assert (estimate.low, estimate.high) == pytest.approx(
        stats.norm.interval(0.95, 2 * difference, 2 * error)
    )
    assert comparison.p_value == pytest.approx(2 * stats.norm.sf(abs(difference) / error))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_true_null_is_rejected_at_the_nominal_rate(is_weighted):
    rng, p_values = np.random.default_rng(1), []
    for _ in range(600):
        label, scores = draw_scores(rng, 1500)
        # The sampling depends on the champion's score, so a test without the weights is biased.
        weights = np.where(is_weighted & (label == 0) & (scores[0] < 0), 4.0, 1.0)
        rows = rng.random(len(label)) < 1 / weights
        sample = label[rows], tuple(scores[:, rows]), weights[rows] if is_weighted else None
        p_values.append(compare_scores(NAMES, *sample).p_value)
    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.025)


def test_weights_equal_repeated_rows_in_any_order():
    rng = np.random.default_rng(2)
    label, scores = draw_scores(rng, 300)
    scores, weights = scores.round(), rng.integers(1, 4, 300)
    rows = rng.permutation(np.arange(300).repeat(weights))
    weighted = compare_scores(NAMES, label, tuple(scores), weights.astype(float))
    repeated = compare_scores(NAMES, label[rows], tuple(scores[:, rows]))
    assert weighted.challenger_gini.value == pytest.approx(
        2 * roc_auc_score(label, scores[1], sample_weight=weights) - 1
    )
    assert weighted.challenger_gains == pytest.approx(repeated.challenger_gains)
    for actual, expected in zip(weighted.swap_sets, repeated.swap_sets, strict=True):
        assert dict(actual) == pytest.approx(dict(expected), nan_ok=True)


def test_swap_sets_match_a_hand_count():
    # The champion approves rows 0 to 3, and the challenger rows 0, 1, 4 and 5.
    swap_set = build_swap_set([0, 0, 1, 1, 0, 1, 0, 1], range(8), [0, 1, 6, 7, 2, 3, 4, 5], 0.5)
    assert dict(swap_set) == {
        "approval_rate": 0.5,
        "swapped_share": 2 / 8,
        "swap_in_default_rate": 1 / 2,
        "swap_out_default_rate": 1,
        "champion_default_rate": 2 / 4,
        "challenger_default_rate": 1 / 4,
    }


def test_loans_tied_at_the_cutoff_are_approved_in_part():
    # The champion approves row 0 and a third of each other row. The challenger approves rows 0 and 1.
    swap_set = build_swap_set([0, 0, 1, 0], [1, 2, 2, 2], [1, 2, 3, 4], 0.5)
    assert swap_set.swapped_share == pytest.approx(2 / 3 / 4)
    assert swap_set.swap_in_default_rate == 0
    assert swap_set.swap_out_default_rate == pytest.approx(1 / 2)
    assert swap_set.champion_default_rate == pytest.approx(1 / 3 / 2)


def test_gains_curve_is_linear_within_a_tie():
    gains = compute_gains_curve(Ranking.from_scores(np.array([1, 1, 0, 0]), np.array([3, 2, 2, 1])))
    assert gains[::25] == pytest.approx([0, 0.5, 0.75, 1, 1])


def test_equal_rankings_have_no_difference_and_no_swap():
    label, scores = draw_scores(np.random.default_rng(3), 300)
    grades = scores[0].round()
    comparison = compare_scores(NAMES, label, (grades, expit(grades)))
    assert comparison.p_value == 1
    assert {swap_set.swapped_share for swap_set in comparison.swap_sets} == {0}


def test_too_few_defaults_give_no_statistic():
    score = np.arange(100.0)
    comparison = compare_scores(NAMES, (score > 90).astype(np.int8), (score, -score))
    assert comparison.default_count == 9
    assert not comparison.gini_difference.is_known
