"""The status of a projection, and the path of first delinquencies against their boundary."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtr

from audit_core.base import Z95, Estimate
from audit_core.loans.months import format_month
from audit_core.metrics.logistic import PROBABILITY_EPSILON
from audit_core.monitoring.early_warning.paths import CURRENT, LoanPaths
from audit_core.monitoring.early_warning.projection import (
    ALPHA,
    Projection,
    compute_critical_value,
    project_window,
)
from audit_core.monitoring.early_warning.result import CumulativeEvents, WarningStatus

# The lengths of the trailing windows of origination months that are tested beside the whole review vintage.
# The latest month has no exposure yet, so a shorter window spends error on very few events.
WINDOW_MONTHS = (4, 6, 9, 12)


@dataclass(frozen=True)
class ProjectionAssessment:
    """The `status` of `projection` against `expected_rate`, with the test's `z_score`."""

    projection: Projection
    expected_rate: float
    z_score: float
    is_significant: bool
    status: WarningStatus


def scan_windows(projection: Projection, review: LoanPaths, red_limit: float) -> list[ProjectionAssessment]:
    """Assess the review vintage and its trailing windows, corrected for the windows and the monthly looks.

    Parameters
    ----------
    projection : Projection
        The projection of the whole of `review`.
    review : LoanPaths
        The review vintage, whose PDs give the expected rates.
    red_limit : float
        The red limit for actual ÷ expected.

    Returns
    -------
    list of ProjectionAssessment
        The whole review vintage, followed by each window that has enough events.
    """
    fit, assessments = projection.fit, []
    cohorts = fit.counts.cohorts
    first_months = sorted({int(cohorts[cohorts > cohorts[-1] - length][0]) for length in WINDOW_MONTHS})
    windows = [
        project_window(fit, projection.alternatives, month)
        for month in first_months
        if month > projection.first_month
    ]
    candidates = [projection, *filter(None, windows)]
    critical_value = compute_scan_critical_value(
        np.sqrt([candidate.test_variance for candidate in candidates]), red_limit, fit.look_count
    )
    for candidate in candidates:
        rows = review.issued >= candidate.first_month
        expected_rate = float(np.average(review.probability[rows], weights=review.weights[rows]))
        z_score = compute_z_score(candidate, expected_rate)
        is_elevated = bool(
            candidate.rate.value > expected_rate * math.exp(Z95 * math.sqrt(candidate.test_variance))
        )
        is_significant = bool(z_score > critical_value and is_elevated)
        status = decide_status(
            candidate.rate, expected_rate, red_limit, is_significant=is_significant, is_elevated=is_elevated
        )
        assessments.append(ProjectionAssessment(candidate, expected_rate, z_score, is_significant, status))
    return assessments


def compute_scan_critical_value(standard_errors: np.ndarray, red_limit: float, look_count: int) -> float:
    """Return the critical value at which the windows' false alarms sum to `ALPHA` over `look_count` looks.

    This is a Bonferroni correction, except that a window spends less where its log `standard_errors` put
    `red_limit` beyond the critical value. The result is at least the critical value of a single window.
    """
    limit_scores, minimum = math.log(red_limit) / standard_errors, compute_critical_value(look_count)

    def compute_excess_error(critical_value: float) -> float:
        return float(ndtr(-np.maximum(critical_value, limit_scores)).sum() - ALPHA / look_count)

    return minimum if compute_excess_error(minimum) <= 0 else float(brentq(compute_excess_error, minimum, 10))


def select_reported_assessment(assessments: list[ProjectionAssessment]) -> ProjectionAssessment:
    """Return the whole vintage of `assessments`, unless only windows are red: then the most significant."""
    vintage, *windows = assessments
    if vintage.status == "red":
        return vintage
    red_windows = (window for window in windows if window.status == "red")
    return max(red_windows, key=lambda window: window.z_score, default=vintage)


def compute_z_score(projection: Projection, expected_rate: float) -> float:
    """Return the standardized log excess of the pooled `projection` over `expected_rate`."""
    ratio = projection.pooled_rate / max(expected_rate, PROBABILITY_EPSILON)
    # The Wald variance 1 / count overstates an excess. The cube root approximates the likelihood-ratio test.
    variance = projection.test_variance + projection.count_variance * (math.cbrt(max(ratio, 1)) - 1)
    return math.log(ratio) / math.sqrt(variance)


def decide_status(
    projected: Estimate, expected_rate: float, red_limit: float, *, is_significant: bool, is_elevated: bool
) -> WarningStatus:
    """Rate a projection.

    Parameters
    ----------
    projected : Estimate
        The projected default rate.
    expected_rate, red_limit : float
        The mean PD, and the red limit for actual ÷ expected.
    is_significant, is_elevated : bool
        Whether the excess over `expected_rate` is significant over all looks and windows, and at one look.

    Returns
    -------
    WarningStatus
        Red for a significant excess above the limit, else green if the interval is below the limit, else
        amber if the projection is elevated or the interval is above `expected_rate`, else not assessable.
    """
    if is_significant and projected.value > red_limit * expected_rate:
        return "red"
    if projected.high < red_limit * expected_rate:
        return "green"
    return "amber" if is_elevated or projected.low > expected_rate else "not_assessable"


def accumulate_events(projection: Projection) -> list[CumulativeEvents]:
    """Return the cumulative first delinquencies of `projection` for each calendar month with exposure."""
    fit, points = projection.fit, []
    counts, variation = fit.counts, fit.model.estimate_variation(projection.first_month - 1)
    is_in_window = counts.cohorts >= projection.first_month
    expected = counts.exposure[CURRENT] * fit.hazards[CURRENT] * is_in_window[:, None]
    for month in np.unique(counts.periods[expected.sum(axis=2) > 0]).tolist():
        is_included = (counts.periods <= month) & is_in_window
        included = expected * is_included[..., None]
        boundary = compute_event_boundary(
            included.sum(),
            fit.model.compute_sampling_variance(fit.entry_design, included)
            + variation.compute_variance(counts.periods, included.sum(axis=2)),
            compute_critical_value(fit.look_count, ALPHA / 2),
        )
        points.append(
            CumulativeEvents(
                month=format_month(month),
                observed=counts.events[CURRENT][is_included].sum() * counts.weight_unit,
                expected=included.sum() * counts.weight_unit,
                boundary=boundary * counts.weight_unit,
            )
        )
    return points


def compute_event_boundary(expected: float, log_variance: float, critical_value: float) -> float:
    """Return the count n at which log(n / `expected`) = `critical_value` * sqrt(1 / n + `log_variance`)."""
    return float(
        brentq(
            lambda count: math.log(count / expected) - critical_value * math.sqrt(1 / count + log_variance),
            expected,
            max(expected, 1) * math.exp(critical_value * math.sqrt(1 + log_variance) + 1),
        )
    )
