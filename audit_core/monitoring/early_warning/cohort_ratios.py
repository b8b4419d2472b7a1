"""Each origination month's future entry ratio, averaged over the change points that could explain it."""

import numpy as np
lazy from scipy.special import softmax

from audit_core.monitoring.early_warning.hazards import LEVEL_PRIOR, MAX_ITERATION_COUNT

# The standard deviation of the normal prior on a change of the log ratio.
CHANGE_PRIOR = 0.4
# The prior probabilities of: no change, unrelated cohorts, a step by cohort, and a step by calendar month.
HYPOTHESIS_PRIORS = 0.45, 0.05, 0.25, 0.25


def estimate_cohort_ratios(
    observed: np.ndarray, expected: np.ndarray, periods: np.ndarray, cohort_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the observed ÷ expected ratio that each cohort has after its last observed month.

    A young cohort's own ratio is too noisy, so each hypothesis is a Poisson model with a common level, a
    random effect per cohort and at most one step. The models are averaged by their posterior probability.

    Parameters
    ----------
    observed, expected, periods : ndarray of shape (step, cohort)
        The first delinquencies, and their calendar months. `expected` has a positive sum.
    cohort_variance : float
        The variance of the log ratio between cohorts without a change.

    Returns
    -------
    ratios : ndarray of shape (n_cohorts,)
        The posterior means.
    covariance : ndarray of shape (n_cohorts, n_cohorts)
        The posterior covariance of their logarithms.
    """
    cohort_count = observed.shape[1]
    is_after, is_future_after, priors = _build_hypotheses(periods, expected > 0)
    # The rows are each cohort before the step, then after it. The columns are level, step and cohorts.
    design = np.column_stack(
        [np.ones(2 * cohort_count), np.repeat([0, 1], cohort_count), np.tile(np.eye(cohort_count), (2, 1))]
    )
    precision = np.tile(
        np.r_[LEVEL_PRIOR**-2, CHANGE_PRIOR**-2, np.full(cohort_count, 1 / cohort_variance)], (len(priors), 1)
    )
    precision[1, 2:] = 1 / (cohort_variance + CHANGE_PRIOR**2)
    pooled_ratio = max(observed.sum(), 0.5) / expected.sum()
    events, offsets = (
        np.hstack([(counts * ~is_after).sum(axis=1), (counts * is_after).sum(axis=1)])
        for counts in (observed, expected * pooled_ratio)
    )
    coefficients, covariances, log_evidence = _fit_poisson(design, events, offsets, precision)

    weights = softmax(np.log(priors) + log_evidence)
    future_design = design[np.arange(cohort_count) + cohort_count * is_future_after]
    log_ratios = np.matvec(future_design, coefficients)
    deviations = log_ratios - weights @ log_ratios
    within = np.tensordot(weights, future_design @ covariances @ future_design.mT, 1)
    return pooled_ratio * weights @ np.exp(log_ratios), within + (deviations.T * weights) @ deviations


def build_step_masks(periods: np.ndarray, has_exposure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which cells and which cohorts' futures follow a step at each cohort, then at each period.

    `periods` and `has_exposure` have the shape (step, cohort). The first step precedes every cell. The
    results have the shapes (hypothesis, step, cohort) and (hypothesis, cohort).
    """
    cohort_steps = periods[0] >= periods[0, :, None]
    period_steps = periods >= np.unique(periods[has_exposure])[1:, None, None]
    return (
        np.concatenate([cohort_steps[:, None].repeat(len(periods), axis=1), period_steps]),
        np.vstack([cohort_steps, np.ones_like(period_steps[:, 0])]),
    )


def _build_hypotheses(periods: np.ndarray, has_exposure: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the masks of `build_step_masks` for each hypothesis of `HYPOTHESIS_PRIORS`, and its prior."""
    is_after, is_future_after = (
        np.concatenate([np.zeros((2, *mask.shape[1:]), dtype=bool), mask[1:]])
        for mask in build_step_masks(periods, has_exposure)
    )
    cohort_count = periods.shape[1]
    counts = np.array([1, 1, cohort_count - 1, len(is_after) - cohort_count - 1])
    return is_after, is_future_after, np.repeat(np.array(HYPOTHESIS_PRIORS) / np.maximum(counts, 1), counts)


def _fit_poisson(
    design: np.ndarray, events: np.ndarray, offsets: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the posterior mode, covariance and Laplace log evidence of each row of `events`."""
    coefficients = np.zeros_like(precision)
    for _ in range(MAX_ITERATION_COUNT):
        means = offsets * np.exp(coefficients @ design.T)
        covariances = np.linalg.inv(
            (design.T * means[:, None]) @ design + precision[:, None] * np.eye(design.shape[1])
        )
        step = np.matvec(covariances, (events - means) @ design - precision * coefficients)
        # A step of at most 1 in the log ratio keeps Newton's method from diverging.
        coefficients = coefficients + step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True))
        if np.abs(step).max() < 1e-4:
            break
    log_ratios = coefficients @ design.T
    log_likelihood = (events * log_ratios - offsets * np.exp(log_ratios)).sum(axis=1)
    log_prior = (np.log(precision) - precision * coefficients**2).sum(axis=1) / 2
    return coefficients, covariances, log_likelihood + log_prior + np.linalg.slogdet(covariances)[1] / 2
