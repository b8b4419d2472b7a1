"""Monthly roll rates, and 12-month grade migration."""

import math

import numpy as np

from audit_core.loans.history import PerformanceHistory, StateCode
from audit_core.monitoring.performance.result import CohortRole, GradeMigration, RollRates, TransitionMatrix

DAYS_PER_BUCKET = 30
OPEN_STATE_COUNT, STATE_COUNT = 4, 6
CHARGED_OFF_INDEX, REPAID_INDEX = 4, 5
MIGRATION_AGE = 12


def compute_roll_rates(
    states: np.ndarray, roles: tuple[np.ndarray, np.ndarray], weights: np.ndarray
) -> RollRates | None:
    """Return the roll rates at the ages that both vintages have, or None if there is no transition.

    Parameters
    ----------
    states : ndarray
        `PerformanceHistory.states`. A transition needs known states in two consecutive months.
    roles : tuple of ndarray of bool
        The masks of the reference and of the review vintage.
    weights : ndarray
        Each loan's sampling weight.
    """
    (reference, reference_counts), (review, review_counts) = (
        _count_transitions(states[mask], weights[mask]) for mask in roles
    )
    reference_totals, review_totals = reference.sum(axis=(1, 2)), review.sum(axis=(1, 2))
    ages = np.flatnonzero((reference_totals > 0) & (review_totals > 0))
    if not len(ages):
        if not reference_totals.any():
            return None
        return RollRates(
            reference=_normalize_rows(reference.sum(axis=0), reference_counts.sum(axis=0)),
            max_age=int(np.flatnonzero(reference_totals)[-1]),
        )
    reweighted = np.tensordot(review_totals[ages] / reference_totals[ages], reference[ages], axes=1)
    return RollRates(
        reference=_normalize_rows(reweighted, reference_counts[ages].sum(axis=0)),
        review=_normalize_rows(review[ages].sum(axis=0), review_counts[ages].sum(axis=0)),
        max_age=int(ages[-1]),
    )


def compute_grade_migration(
    history: PerformanceHistory, weights: np.ndarray, role: CohortRole, default_dpd: int
) -> GradeMigration | None:
    """Return the migration from origination to age 12, or None if no loan has a grade at origination.

    Parameters
    ----------
    history : PerformanceHistory
        The history of loans that have all reached age 12.
    weights : ndarray
        Each loan's sampling weight.
    role : CohortRole
        The vintage that the loans belong to.
    default_dpd : int
        A loan that reaches it by age 12 is in the default column, whatever its grade.
    """
    if history.grades is None or not (is_graded := history.grades[:, 0] >= 0).any():
        return None
    grade_count = len(history.grade_names)
    start, end = history.grades.astype(int).T
    has_left = (end < 0) | (history.states[:, : MIGRATION_AGE + 1] == StateCode.REPAID).any(axis=1)
    is_default = history.find_first_ages(default_dpd) <= MIGRATION_AGE
    end = np.select([is_default, has_left], [grade_count, grade_count + 1], end)
    totals = np.zeros((grade_count, grade_count + 2))
    np.add.at(totals, (start[is_graded], end[is_graded]), weights[is_graded])
    upper, lower = compute_bandwidths(totals[:, :grade_count])
    return GradeMigration(
        role=role,
        grade_names=list(history.grade_names),
        matrix=_normalize_rows(totals, np.bincount(start[is_graded], minlength=grade_count)),
        upper_bandwidth=upper,
        lower_bandwidth=lower,
    )


def compute_bandwidths(counts: np.ndarray) -> tuple[float, float]:
    """Return the ECB's upper and lower matrix-weighted bandwidths of the square matrix `counts`.

    Each is NaN if no loan migrates in its direction.
    """
    start, end = np.meshgrid(*map(np.arange, counts.shape), indexing="ij")
    distances, max_distances = abs(end - start), np.maximum(start, len(counts) - 1 - start)

    def compute_bandwidth(mask: np.ndarray) -> float:
        norm = (max_distances * counts)[mask].sum()
        return float((distances * counts)[mask].sum() / norm) if norm else math.nan

    return compute_bandwidth(end > start), compute_bandwidth(end < start)


def _count_transitions(states: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted totals by (end age, start state, end state), and the counts by the first two."""
    buckets = np.where(states >= 0, np.minimum(states // DAYS_PER_BUCKET, OPEN_STATE_COUNT - 1), -1)
    buckets[states == StateCode.CHARGED_OFF] = CHARGED_OFF_INDEX
    buckets[states == StateCode.REPAID] = REPAID_INDEX
    totals = np.zeros((states.shape[1], OPEN_STATE_COUNT * STATE_COUNT))
    counts = np.zeros((states.shape[1], OPEN_STATE_COUNT), dtype=int)
    for age in range(1, states.shape[1]):
        start, end = buckets[:, age - 1], buckets[:, age]
        is_known = (start >= 0) & (start < OPEN_STATE_COUNT) & (end >= 0)
        totals[age] = np.bincount((start * STATE_COUNT + end)[is_known], weights[is_known], totals.shape[1])
        counts[age] = np.bincount(start[is_known], minlength=OPEN_STATE_COUNT)
    return totals.reshape(-1, OPEN_STATE_COUNT, STATE_COUNT), counts


def _normalize_rows(totals: np.ndarray, row_counts: np.ndarray) -> TransitionMatrix:
    with np.errstate(invalid="ignore"):
        rates = totals / totals.sum(axis=1, keepdims=True)
    return TransitionMatrix(rates=rates.tolist(), row_counts=row_counts.tolist())
