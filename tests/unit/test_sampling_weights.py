"""Weighted metrics and fits against scikit-learn, and interval coverage on down-sampled non-defaults."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score, roc_curve

from audit_core.audit.association import BinnedFeaturePair, compute_association_layer
from audit_core.loans.counts import count_outcomes
from audit_core.metrics.calibration import (
    Reliability,
    compute_brier_score,
    estimate_actual_over_expected,
    estimate_intercept_and_slope,
    estimate_label_rate,
)
from audit_core.metrics.logistic import estimate_level_shift, fit_logistic, to_log_odds
from audit_core.metrics.ranking import Ranking, estimate_auroc
from audit_core.modeling.estimators import EstimatorSpec, fit_and_predict
from audit_core.modeling.training import TrainingSpec
from audit_core.protocol import PRESET_CONFIGS, Protocol


def draw_sample(seed, size=6_000, non_default_weight=10):
    """Return the label, true PD and weight of every default and of a sample of the non-defaults."""
    rng = np.random.default_rng(seed)
    probability = expit(rng.normal(-3, 0.9, size))
    label = (rng.random(size) < probability).astype(np.int8)
    is_kept = (label == 1) | (rng.random(size) < 1 / non_default_weight)
    return label[is_kept], probability[is_kept], np.where(label[is_kept] == 1, 1.0, non_default_weight)


@pytest.fixture(scope="module")
def sample():
    """A sample with tied scores and unequal weights within each class."""
    label, probability, weights = draw_sample(0)
    return (
        label,
        probability.round(2).clip(0.01),
        weights * np.random.default_rng(1).uniform(0.5, 2, len(label)),
    )


def test_weighted_metrics_match_scikit_learn(sample):
    label, probability, weights = sample
    ranking = Ranking.from_scores(label, probability, weights=weights)
    auroc = roc_auc_score(label, probability, sample_weight=weights)
    false_positive_rate, true_positive_rate, _ = roc_curve(label, probability, sample_weight=weights)
    assert ranking.estimate_auroc().value == pytest.approx(auroc)
    assert ranking.bootstrap_auroc(draw_count=20).value == pytest.approx(auroc)
    assert ranking.compute_ks() == pytest.approx(np.abs(true_positive_rate - false_positive_rate).max())
    assert ranking.compute_average_precision() == pytest.approx(
        average_precision_score(label, probability, sample_weight=weights)
    )
    assert compute_brier_score(label, probability, weights=weights) == pytest.approx(
        brier_score_loss(label, probability, sample_weight=weights)
    )


def test_weighted_logistic_fit_matches_scikit_learn(sample):
    label, probability, weights = sample
    x = to_log_odds(probability)[:, None]
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(x, label, sample_weight=weights)
    assert fit_logistic(x, label, weights=weights).coefficients == pytest.approx(
        np.r_[expected.intercept_, expected.coef_[0]], abs=1e-4
    )


def test_integer_weights_equal_repeated_rows():
    label, probability, weights = draw_sample(2)
    repeated = np.repeat(label, weights.astype(int)), np.repeat(probability, weights.astype(int))
    actual = Reliability.from_ranking(Ranking.from_scores(label, probability, weights=weights), 5)
    expected = Reliability.from_ranking(Ranking.from_scores(*repeated), 5)
    assert actual.observed == pytest.approx(expected.observed, abs=0.002)
    assert actual.predicted == pytest.approx(expected.predicted, abs=0.002)
    assert actual.loans.sum() == len(label)


def test_counts_are_rows_and_rates_are_weighted():
    counts = count_outcomes(np.array([1, 0, np.nan]), weights=np.array([1.0, 4.0, 5.0]))
    assert (counts.loans, counts.labelled, counts.defaults) == (3, 2, 1)
    assert counts.rate == pytest.approx(0.2)
    assert counts.open_share == pytest.approx(0.5)


def estimate_figures(label, probability, weights):
    return {
        "rate": estimate_label_rate(label, weights=weights),
        "auroc": estimate_auroc(label, probability, weights=weights),
        "level": estimate_actual_over_expected(label, probability, weights=weights),
        "slope": estimate_intercept_and_slope(label, probability, weights=weights)[1],
        "shift": estimate_level_shift(label, to_log_odds(probability), weights=weights),
    }


def test_estimates_do_not_depend_on_the_unit_of_weights(sample):
    label, probability, weights = sample
    scaled = estimate_figures(label, probability, weights / 1_000)
    for name, expected in estimate_figures(label, probability, weights).items():
        assert dict(scaled[name]) == pytest.approx(dict(expected)), name


def test_intervals_have_nominal_coverage_on_downsampled_non_defaults():
    label, probability, _ = draw_sample(999, size=400_000, non_default_weight=1)
    truths = {
        "rate": probability.mean(),
        "auroc": roc_auc_score(label, probability),
        "level": 1,
        "slope": 1,
        "shift": 0,
    }
    runs = [estimate_figures(*draw_sample(seed)) for seed in range(300)]
    for name, truth in truths.items():
        coverage = np.mean([run[name].low <= truth <= run[name].high for run in runs])
        assert 0.91 <= coverage <= 0.985, name


@pytest.mark.parametrize("preset", ["standard", "paper"])
@pytest.mark.parametrize("family", ["logreg", "hgb", "rf"])
def test_weighted_fits_predict_the_population_default_rate(preset, family):
    label, probability, weights = draw_sample(3, size=12_000)
    population = draw_sample(4, size=2_000, non_default_weight=1)[1]
    features = pd.DataFrame({"risk": to_log_odds(np.r_[probability, population]).round(1)})
    config, rows = PRESET_CONFIGS[preset].copy_with(forest_trees=10), np.arange(len(features))
    spec = TrainingSpec(features, rows[: len(label)], label, rows[len(label) :], [], config, weights)
    train, test = spec.encode_features()
    predicted = fit_and_predict(EstimatorSpec(family=family), config, train, label, test, weights)
    assert predicted.mean() == pytest.approx(population.mean(), rel=0.2)
    assert spec.cache_key != replace(spec, weights=None).cache_key


def test_association_noise_baseline_holds_on_downsampled_non_defaults():
    ratios = []
    for seed in range(40):
        source, target = draw_sample(seed), draw_sample(100 + seed, non_default_weight=3)
        column, rows = (
            pd.Series(np.r_[source[1], target[1]], name="risk"),
            np.arange(len(source[0]) + len(target[0])),
        )
        feature = BinnedFeaturePair.from_column(column, *np.split(rows, [len(source[0])]), bin_count=10)
        _, (change,) = compute_association_layer(
            [feature], source[0], target[0], None, Protocol(), sampling_weights=(source[2], target[2])
        )
        ratios.append(change.ratio)
    assert np.mean(ratios) == pytest.approx(1, abs=0.3)
