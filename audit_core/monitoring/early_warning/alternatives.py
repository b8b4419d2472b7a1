"""Changes in timing and in roll rates that the review's data do not reject. The interval spans them."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import xlogy

from audit_core.base import Z95
from audit_core.monitoring.early_warning.cohort_ratios import build_step_masks
from audit_core.monitoring.early_warning.markov_chain import HazardFit
from audit_core.monitoring.early_warning.paths import CURRENT, FIRST_LATE
from audit_core.monitoring.early_warning.variation import MIN_VOLATILITY

# The log of the entry ratio at age 0, relative to that at the horizon.
TIMING_SHIFTS = np.linspace(-3, 3, 61)
# The events with which the earlier cohorts' entry ratio is shrunk to 1: a prior standard deviation of 20%.
EARLIER_PRIOR_EVENT_COUNT = 25
# The standard deviation of the normal prior on a step in the log of the roll ratio. A roll rate is a
# probability near 0.6, so a step of more than a third is rare.
ROLL_CHANGE_PRIOR = 0.15
# A hypothesis is rejected if its log-likelihood is this far below the best: the 95% likelihood-ratio test.
MAX_LOG_LIKELIHOOD_GAP = Z95**2 / 2


@dataclass(frozen=True)
class RollSteps:
    """Plausible steps in the roll ratio.

    Attributes
    ----------
    is_affected : ndarray of bool, shape (n_steps, n_cohorts)
        The cohorts whose future follows each step.
    log_ratios, variances : ndarray of shape (n_steps,)
        The posterior mean and variance of the log of the roll ratio after each step.
    """

    is_affected: np.ndarray
    log_ratios: np.ndarray
    variances: np.ndarray


@dataclass(frozen=True)
class AlternativeExplanations:
    """The entry ratios of each plausible change in timing, as (change, step, cohort), and the roll steps."""

    timing_ratios: np.ndarray
    roll_steps: RollSteps


def find_alternatives(fit: HazardFit) -> AlternativeExplanations:
    """Return the changes in timing and in roll rates that explain the review vintage of `fit`."""
    counts = fit.counts
    expected = counts.exposure * fit.hazards
    observed_entries, expected_entries = (cells[CURRENT].sum(axis=2) for cells in (counts.events, expected))
    # The reference's noise and the variation between cohorts add to the review's Poisson noise.
    dispersion = 1 + expected_entries.sum() * (
        1 / fit.model.observed.sum() + fit.model.variation.cohort.variance / len(counts.cohorts)
    )
    rolls, expected_rolls, late_months = (
        cells[FIRST_LATE:].sum(axis=(0, 3)) for cells in (counts.events, expected, counts.exposure)
    )
    reference = fit.reference_counts
    reference_variance = compute_roll_variance(
        reference.events[FIRST_LATE:].sum(), reference.exposure[FIRST_LATE:].sum()
    )
    return AlternativeExplanations(
        fit_timing_changes(
            observed_entries, expected_entries, counts.periods, fit.age_elasticities, dispersion
        ),
        fit_roll_steps(rolls, expected_rolls, late_months, counts.periods, float(reference_variance)),
    )


def compute_roll_variance(roll_count: np.ndarray, late_month_count: np.ndarray) -> np.ndarray:
    """Return the binomial variance of the log of `roll_count` ÷ `late_month_count`."""
    return 1 / np.maximum(roll_count, 0.5) - 1 / (late_month_count + 1)


def fit_timing_changes(
    observed: np.ndarray,
    expected: np.ndarray,
    periods: np.ndarray,
    age_weights: np.ndarray,
    dispersion: float,
) -> np.ndarray:
    """Fit a change in timing alone from each cohort on, and keep those that fit as well as a change in level.

    A change in timing tilts the earlier cohorts' entry ratio by age, at the same default rate.

    Parameters
    ----------
    observed, expected, periods : ndarray of shape (step, cohort)
        The first delinquencies, and their calendar months.
    age_weights : ndarray of shape (step,)
        The effect of each step's entry hazard on the default rate.
    dispersion : float
        The variance of the counts, relative to Poisson noise.

    Returns
    -------
    ndarray of shape (change, step, cohort)
        The entry ratios, past and future, of each change that is not rejected.
    """

    def fit_ratios(masks: np.ndarray, prior_count: float) -> tuple[np.ndarray, np.ndarray]:
        events, offsets = ((cells * masks).sum(axis=(1, 2)) for cells in (observed, expected))
        ratios = (events + prior_count) / (offsets + prior_count)
        return ratios, xlogy(events, ratios) - offsets * ratios

    step_count, cohort_count = observed.shape
    is_after, _ = build_step_masks(periods, expected > 0)
    earlier_ratios, earlier_fit = fit_ratios(~is_after, EARLIER_PRIOR_EVENT_COUNT)
    _, later_fit = fit_ratios(is_after, 0.5)
    level_fit = (earlier_fit + later_fit).max()

    tilts = np.exp(-TIMING_SHIFTS[:, None] * np.arange(step_count) / step_count)
    tilts /= np.average(tilts, axis=1, weights=age_weights)[:, None]
    is_after, earlier_ratios = is_after[:cohort_count], earlier_ratios[:cohort_count, None, None]
    # The axes are first cohort, shift and step.
    ratios = earlier_ratios * tilts
    events, offsets = ((cells * is_after).sum(axis=2)[:, None] for cells in (observed, expected))
    timing_fit = earlier_fit[:cohort_count, None] + (xlogy(events, ratios) - offsets * ratios).sum(axis=2)
    best_tilts, timing_fit = tilts[timing_fit.argmax(axis=1), :, None], timing_fit.max(axis=1)
    is_plausible = max(level_fit, timing_fit.max()) - timing_fit <= dispersion * MAX_LOG_LIKELIHOOD_GAP
    # A cohort without exposure has no fitted shift.
    return (earlier_ratios * np.where(is_after, best_tilts, 1))[is_plausible & offsets.any(axis=(1, 2))]


def fit_roll_steps(
    observed: np.ndarray,
    expected: np.ndarray,
    late_months: np.ndarray,
    periods: np.ndarray,
    reference_variance: float,
) -> RollSteps:
    """Fit a step in the roll ratio at each cohort and calendar month, and keep those that are not rejected.

    Parameters
    ----------
    observed, expected, late_months, periods : ndarray of shape (step, cohort)
        The rolls, the delinquent loan-months, and their calendar months.
    reference_variance : float
        The sampling variance of the log of the reference's roll rate.

    Returns
    -------
    RollSteps
        A step at a cohort that has had no rolls keeps its prior. A step at a calendar month, like a future
        shock, is included only if the data reject that nothing changed.
    """
    is_after, is_affected = build_step_masks(periods, expected > 0)
    events, offsets, exposure = (
        (cells * is_after).sum(axis=(1, 2)) for cells in (observed, expected, late_months)
    )
    log_ratios = np.log((events + 0.5) / (offsets + 0.5))
    noise = compute_roll_variance((events + offsets) / 2, exposure)
    noise += reference_variance + MIN_VOLATILITY**2
    shrinkage = np.where(offsets > 0, ROLL_CHANGE_PRIOR**2 / (ROLL_CHANGE_PRIOR**2 + noise), 0)
    # The log Bayes factor of each step against no change.
    evidence = (shrinkage * log_ratios**2 / noise + np.log1p(-shrinkage)) / 2
    is_cohort_step = np.arange(len(evidence)) < observed.shape[1]
    is_plausible = (evidence >= evidence.max(initial=0) - MAX_LOG_LIKELIHOOD_GAP) & (
        is_cohort_step | (evidence > MAX_LOG_LIKELIHOOD_GAP)
    )
    return RollSteps(
        is_affected[is_plausible],
        (shrinkage * log_ratios)[is_plausible],
        (ROLL_CHANGE_PRIOR**2 * (1 - shrinkage))[is_plausible],
    )
