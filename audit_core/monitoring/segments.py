"""Discriminatory power and calibration in each group of loans."""

import numpy as np
import pandas as pd
lazy from scipy.special import ndtr

from audit_core.audit.rating import LEVEL, ThresholdEvaluator
from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.metrics.binning import Bins, is_category
from audit_core.metrics.calibration import (
    compute_jeffreys_p_value,
    count_calibration_outcomes,
    count_expected_defaults,
    estimate_actual_over_expected,
)
from audit_core.metrics.ranking import compute_expected_auroc, estimate_auroc
from audit_core.metrics.weighting import select_weights
from audit_core.monitoring.result import SegmentMetrics
from audit_core.protocol import Protocol

MAX_GROUP_COUNT, NUMERIC_BIN_COUNT = 60, 5
MIN_SEGMENT_DEFAULT_COUNT = 20
# Smaller groups are merged, so that no row of a table describes a single borrower.
MIN_SEGMENT_LOAN_COUNT = 10
# The chance that any group of a column is named when none differs from the portfolio.
FAMILY_SIGNIFICANCE = 0.05


def compute_segment_metrics(
    column: pd.Series,
    label: np.ndarray,
    probability: np.ndarray,
    protocol: Protocol,
    *,
    overall_auroc: float,
    level_assessable: bool,
    weights: np.ndarray | None = None,
) -> list[SegmentMetrics]:
    """Evaluate a model in each level or bin of one column.

    Parameters
    ----------
    column : Series of shape (n_loans,)
        The values to group by.
    label, probability : ndarray of shape (n_loans,)
        The 0/1 outcomes and the PDs.
    protocol : Protocol
        The locked protocol.
    overall_auroc : float
        The AUROC on all the loans.
    level_assessable : bool
        Whether the actual-over-expected ratio is rated.
    weights : ndarray of shape (n_loans,), optional
        Sampling weights.

    Returns
    -------
    list[SegmentMetrics]
        The assessable groups by descending severity, then the others.
    """
    bins = Bins.from_column(
        column,
        MAX_GROUP_COUNT if is_category(column) else NUMERIC_BIN_COUNT,
        min_loan_count=MIN_SEGMENT_LOAN_COUNT,
    )
    evaluator, thresholds, groups = (
        ThresholdEvaluator(protocol.copy_with(preset="standard")),
        protocol.thresholds,
        [],
    )
    overall_level = estimate_actual_over_expected(label, probability, weights=weights).value
    overall_expected_auroc, p_values = compute_expected_auroc(probability, weights=weights), []
    for code, rows in pd.Series(label).groupby(bins.transform(column)).indices.items():
        outcome, predicted = label[rows], probability[rows]
        group_weights = select_weights(weights, rows)
        expected = count_expected_defaults(outcome, predicted, group_weights)
        is_assessable = (
            min(max(outcome.sum(), expected), len(rows) - outcome.sum()) >= MIN_SEGMENT_DEFAULT_COUNT
        )
        level = evaluator.rate_check(
            LEVEL, estimate_actual_over_expected(outcome, predicted, weights=group_weights)
        )
        auroc = estimate_auroc(outcome, predicted, weights=group_weights) if is_assessable else Estimate()
        level_p_value = ranking_p_value = 1.0
        if is_assessable and level_assessable:
            level_p_value = _test_level(outcome, predicted, group_weights, overall_level)
        if auroc.is_known and overall_expected_auroc > 0.5:
            # A group with a narrow range of PDs has a lower AUROC even under a perfect model.
            spread = (compute_expected_auroc(predicted, weights=group_weights) - 0.5) / (
                overall_expected_auroc - 0.5
            )
            ranking_p_value = _test_ranking(outcome, auroc, 0.5 + (overall_auroc - 0.5) * min(spread, 1.0))
        p_values.append((level_p_value, ranking_p_value))
        severity = [(overall_auroc - auroc.high) / thresholds.auroc_degraded]
        if level_assessable:
            severity += [
                np.log(max(level.estimate.low, 1e-9)) / np.log(thresholds.level_high),
                np.log(level.estimate.high) / np.log(thresholds.level_low),
            ]
        groups.append(
            SegmentMetrics(
                name=bins.names[code],
                loans=len(rows),
                defaults=outcome.sum(),
                expected=expected,
                level=level
                if is_assessable and level_assessable
                else level.copy_with(band=Band.NOT_ASSESSABLE),
                auroc=auroc,
                judged=is_assessable,
                severity=max((value for value in severity if not np.isnan(value)), default=0.0)
                if is_assessable
                else 0.0,
            )
        )
    # Bonferroni's correction over the two tests of each judged group.
    significance = FAMILY_SIGNIFICANCE / max(2 * sum(group.judged for group in groups), 1)
    groups = [
        group.copy_with(
            level_differs=level_p_value < significance,
            is_worse=ranking_p_value < significance
            or (
                level_p_value < significance
                and _is_further_from_one(group.level.estimate.value, overall_level)
            ),
        )
        for group, (level_p_value, ranking_p_value) in zip(groups, p_values, strict=True)
    ]
    return sorted(groups, key=lambda group: (not group.judged, -group.severity, -group.loans))


def _test_level(
    label: np.ndarray, probability: np.ndarray, weights: np.ndarray | None, overall_level: float
) -> float:
    """Return the two-sided p-value of the hypothesis that actual ÷ expected equals `overall_level`."""
    null_rate = min(overall_level * float(np.average(probability, weights=weights)), 1.0)
    p_value = compute_jeffreys_p_value(null_rate, *count_calibration_outcomes(label, probability, weights))
    return 2 * min(p_value, 1 - p_value)


def _test_ranking(label: np.ndarray, auroc: Estimate, null_auroc: float) -> float:
    """Return the one-sided p-value of the hypothesis that `auroc` is at least `null_auroc`."""
    # DeLong's error is unreliable in the far tail with few defaults, so Mann-Whitney's is its floor.
    min_error = np.sqrt((1 / label.sum() + 1 / (len(label) - label.sum())) / 12)
    return float(ndtr((auroc.value - null_auroc) / max(auroc.standard_error, min_error)))


def _is_further_from_one(level: float, overall_level: float) -> bool:
    return bool(abs(np.log(max(level, 1e-9))) > abs(np.log(max(overall_level, 1e-9))))
