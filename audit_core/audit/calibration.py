"""Layer 3: measure calibration, before and after an intercept recalibration."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import expit

from audit_core.audit.metric_index import Metrics
from audit_core.audit.names import MetricName
from audit_core.audit.result import ReliabilityCurve
from audit_core.base import Estimate
from audit_core.metrics.calibration import (
    Reliability,
    compute_relative_rate_error,
    estimate_actual_over_expected,
    estimate_intercept_and_slope,
)
from audit_core.metrics.logistic import estimate_level_shift, to_log_odds
from audit_core.metrics.ranking import Ranking


def compute_calibration_metrics(
    ranking: Ranking, probability: np.ndarray, *, level_error: float = 0.0, is_slope_fitted: bool = True
) -> dict[str, Estimate]:
    """Estimate the ECE, intercept, slope and actual-over-expected ratio.

    Parameters
    ----------
    ranking : Ranking
        The labels, sorted by `probability`.
    probability : ndarray of shape (n_loans,)
        The predicted PDs.
    level_error : float
        The relative standard error of the training default rate; 0 if the level was not fitted.
    is_slope_fitted : bool
        Whether `level_error` also widens the intervals of the intercept and slope.

    Returns
    -------
    dict[str, Estimate]
        The estimates, by metric name.
    """
    # A slope fitted on few defaults has its own estimation error, which is not drift.
    error_inflation = (
        np.hypot(1, level_error / compute_relative_rate_error(ranking.label, weights=ranking.weights))
        if is_slope_fitted
        else 1.0
    )
    intercept, slope = (
        Estimate.from_standard_error(estimate.value, estimate.standard_error * error_inflation)
        for estimate in estimate_intercept_and_slope(ranking.label, probability, weights=ranking.weights)
    )
    return {
        MetricName.ECE10: Reliability.from_ranking(ranking, 10).estimate_ece(),
        MetricName.INTERCEPT: intercept,
        MetricName.SLOPE: slope,
        MetricName.ACTUAL_OVER_EXPECTED: estimate_actual_over_expected(
            ranking.label, probability, weights=ranking.weights, level_error=level_error
        ),
    }


def compute_calibration_layer(
    ranking: Ranking, probability: np.ndarray, *, level_error: float
) -> tuple[Metrics, ReliabilityCurve]:
    """Measure calibration before and after the diagnostic shift, which is fitted on the same labels.

    Parameters
    ----------
    ranking : Ranking
        The labels, sorted by `probability`.
    probability : ndarray of shape (n_loans,)
        The predicted PDs.
    level_error : float
        The relative standard error of the training default rate; 0 if the level was not fitted.

    Returns
    -------
    metrics
        Metrics: The estimates, by metric name.
    curve
        ReliabilityCurve: The reliability curve over 10 bins.
    """
    metrics = compute_calibration_metrics(ranking, probability, level_error=level_error)
    shift = estimate_level_shift(ranking.label, to_log_odds(probability), weights=ranking.weights)
    shifted = replace(ranking, scores=expit(to_log_odds(ranking.scores) + shift.value))
    original, recalibrated = Reliability.from_ranking(ranking, 10), Reliability.from_ranking(shifted, 10)
    intercept = metrics[MetricName.INTERCEPT]
    metrics |= {
        MetricName.ECE5: Reliability.from_ranking(ranking, 5).estimate_ece(),
        MetricName.ECE20: Reliability.from_ranking(ranking, 20).estimate_ece(),
        MetricName.RECALIBRATION_SHIFT: shift,
        MetricName.ECE5_RECALIBRATED: Reliability.from_ranking(shifted, 5).estimate_ece(),
        MetricName.ECE10_RECALIBRATED: recalibrated.estimate_ece(),
        MetricName.ECE20_RECALIBRATED: Reliability.from_ranking(shifted, 20).estimate_ece(),
        # A shift of the logit leaves the slope alone and moves the intercept by slope × shift.
        MetricName.INTERCEPT_RECALIBRATED: Estimate.from_standard_error(
            intercept.value - metrics[MetricName.SLOPE].value * shift.value, intercept.standard_error
        ),
        MetricName.MEAN_PROBABILITY: Estimate(value=np.average(probability, weights=ranking.weights)),
    }
    curve = ReliabilityCurve(
        predicted=list(original.predicted),
        recalibrated=list(recalibrated.predicted),
        observed=list(original.observed),
    )
    return metrics, curve
