"""Project a young vintage's default rate from its observed ÷ expected events."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from audit_core.base import Z95, Estimate
from audit_core.monitoring.early_warning.alternatives import (
    AlternativeExplanations,
    RollSteps,
    compute_roll_variance,
    find_alternatives,
)
from audit_core.monitoring.early_warning.cohort_ratios import estimate_cohort_ratios
from audit_core.monitoring.early_warning.counts import TransitionCounts
from audit_core.monitoring.early_warning.hazards import HazardModel, build_entry_design
from audit_core.monitoring.early_warning.markov_chain import RATIO_STEP, HazardFit
from audit_core.monitoring.early_warning.paths import CURRENT, FIRST_LATE, LoanPaths
from audit_core.monitoring.early_warning.result import BoundBasis, EventRatio, NotAssessableReason

ALPHA = 0.05
MIN_REFERENCE_DEFAULT_COUNT = 20
MIN_EVENT_COUNT = 10


@dataclass(frozen=True)
class Projection:
    """The projected default `rate` of the review's loans from the origination month `first_month` on.

    Attributes
    ----------
    low_basis : BoundBasis
        What sets the lower bound of `rate`.
    observed_rate : float
        The defaults so far, as a share of these loans.
    pooled_rate : float
        The projection with one entry ratio for all these loans. The test uses it, because it has no prior.
    test_variance, count_variance : float
        The variance of the log of `pooled_rate` as an estimate of the lender's long-run rate, and the part
        of it that is Poisson noise in the first delinquencies.
    """

    first_month: int
    rate: Estimate
    low_basis: BoundBasis
    observed_rate: float
    pooled_rate: float
    test_variance: float
    count_variance: float
    entry: EventRatio
    roll: EventRatio | None
    fit: HazardFit
    alternatives: AlternativeExplanations


def compute_critical_value(look_count: int, alpha: float = ALPHA) -> float:
    """Return the one-sided normal critical value at which `look_count` looks spend `alpha` in equal parts.

    By the union bound, this holds however the looks are correlated.
    """
    return -NormalDist().inv_cdf(alpha / look_count)


def build_log_interval(value: float, log_variance: float) -> Estimate:
    """Return `value` with a log-normal 95% interval of variance `log_variance`."""
    factor = math.exp(min(Z95 * math.sqrt(log_variance), 100))
    return Estimate(value=value, low=value / factor, high=value * factor)


def project_default_rate(
    reference: LoanPaths, review: LoanPaths, *, is_pd_fitted: bool = False
) -> Projection | NotAssessableReason:
    """Project the share of `review` that defaults by the horizon, from the hazards of `reference`.

    Parameters
    ----------
    reference, review : LoanPaths
        The two vintages.
    is_pd_fitted : bool
        Whether the PDs were calibrated on `reference`, which adds its noise to the test against them.

    Returns
    -------
    Projection or NotAssessableReason
        The reason if either vintage has too few events.
    """
    if np.nansum(reference.labels) < MIN_REFERENCE_DEFAULT_COUNT:
        return "small_reference"
    if not len(review.issued):
        return "too_few_events"
    reference_counts, counts = TransitionCounts.from_paths(reference), TransitionCounts.from_paths(review)
    model = HazardModel.from_counts(reference_counts)
    design = build_entry_design(counts, model.mean_risk)
    fit = HazardFit(reference_counts, counts, model, model.predict_hazards(counts), design, is_pd_fitted)
    if not counts.exposure.any():
        return "too_few_events"
    return project_window(fit, find_alternatives(fit), int(counts.cohorts[0])) or "too_few_events"


def project_window(
    fit: HazardFit, alternatives: AlternativeExplanations, first_month: int
) -> Projection | None:
    """Project the review's loans of `fit` that were originated in or after `first_month`.

    In the whole review vintage each cohort has its own entry ratio; a shorter window has one pooled ratio.
    The interval spans the `alternatives`.
    Returns None if fewer than `MIN_EVENT_COUNT` first delinquencies are observed and expected.
    """
    counts, model = fit.counts, fit.model
    is_included = counts.cohorts >= first_month
    expected = counts.exposure[CURRENT] * fit.hazards[CURRENT] * is_included[:, None]
    entry_count = counts.events[CURRENT][:, is_included].sum()
    if max(entry_count, expected.sum()) < MIN_EVENT_COUNT:
        return None

    count_variance = 1 / max(entry_count, 1)
    # The months under test do not count as the variation that they are tested against.
    variation = model.estimate_variation(first_month - 1)
    sampling_variance = model.compute_sampling_variance(fit.entry_design, expected)
    expected = expected.sum(axis=2)
    entry_variance = count_variance + sampling_variance + variation.compute_variance(counts.periods, expected)
    entry = _build_ratio(entry_count, expected.sum(), entry_variance, fit)
    roll = _compare_rolls(fit, is_included)
    applied_roll = roll.ratio if roll and roll.is_significant else Estimate(value=1, low=1, high=1)
    ratios = pooled_ratios = np.full(len(is_included), entry.ratio.value)
    covariance = np.full((len(ratios), len(ratios)), count_variance)
    if is_included.all():
        ratios, covariance = estimate_cohort_ratios(
            counts.events[CURRENT].sum(axis=2), expected, counts.periods, variation.cohort.variance
        )

    future, entry_shifted, roll_shifted, pooled_future = is_included * fit.project_defaults(
        np.array([ratios, ratios * (1 - RATIO_STEP), ratios, pooled_ratios])[:, None],
        applied_roll.value * np.array([1, 1, 1 - RATIO_STEP, 1]),
    )
    default_count, loan_count = counts.default_counts @ is_included, counts.loan_counts @ is_included
    total = max(default_count + future.sum(), 0.5)
    # The elasticities of the projection with respect to each ratio.
    entry_shares = (future - entry_shifted) / RATIO_STEP / total
    cohort_shares, entry_share = entry_shares.sum(axis=0), entry_shares.sum()
    roll_shares, future_share = (future - roll_shifted).sum(axis=0) / RATIO_STEP / total, future.sum() / total
    reference_variance = 1 / fit.reference_counts.default_counts.sum()
    roll_variance = (roll_shares.sum() * math.log(applied_roll.high / applied_roll.value) / Z95) ** 2
    # Noise in the reference's entries raises its default rate and lowers the entry ratio, so it cancels.
    reference_covariance = min(entry_share, future_share) / model.observed.sum()
    prediction_variance = (
        future_share * reference_variance
        + cohort_shares @ covariance @ cohort_shares
        + entry_share**2 * sampling_variance
        - 2 * entry_share * reference_covariance
        + variation.compute_forecast_variance(
            counts.periods, entry_share * expected / max(expected.sum(), 1e-300), entry_shares
        )
        + future_share / total
    )
    # The default rate rises less than in proportion to the entry hazard, and so does its noise.
    elasticity = min(fit.age_elasticities.sum(), 1)
    # Unlike the prediction, the test also treats the events so far as random.
    test_variance = (
        (1 if fit.is_pd_fitted else future_share) * reference_variance
        + roll_variance
        + elasticity**2 * entry_variance
        - 2 * elasticity * reference_covariance
        + max(elasticity - entry_share, 0) / total
    )

    timing_ratios = alternatives.timing_ratios
    timing_future = fit.project_defaults(timing_ratios, np.full(len(timing_ratios), applied_roll.value))
    roll_changes, step_variances = _compute_roll_changes(
        alternatives.roll_steps, future.sum(axis=0), roll_shares * total, applied_roll.value
    )
    rate, low_basis = _span_scenarios(
        {
            "sampling": (np.array([total]), prediction_variance + roll_variance),
            "timing": (default_count + timing_future.sum(axis=1) @ is_included, prediction_variance),
            "roll_rates": (total + roll_changes, prediction_variance + step_variances / total**2),
        },
        default_count,
        loan_count,
    )
    return Projection(
        first_month=int(counts.cohorts[is_included][0]),
        rate=rate,
        low_basis=low_basis,
        observed_rate=default_count / loan_count,
        pooled_rate=max(default_count + pooled_future.sum(), 0.5) / loan_count,
        test_variance=test_variance,
        count_variance=elasticity**2 * count_variance,
        entry=entry,
        roll=roll,
        fit=fit,
        alternatives=alternatives,
    )


def _compute_roll_changes(
    steps: RollSteps, future: np.ndarray, slopes: np.ndarray, applied_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of the change in defaults under each of `steps`.

    Each cohort has `future` defaults at the `applied_ratio`, with `slopes` in the log of the roll ratio.
    """
    log_changes = steps.is_affected * steps.log_ratios[:, None] - math.log(applied_ratio)
    changes = np.expm1(log_changes * slopes / np.maximum(future, 1e-300)) @ future
    return changes, (steps.is_affected @ slopes) ** 2 * steps.variances


def _span_scenarios(
    scenarios: dict[BoundBasis, tuple[np.ndarray, np.ndarray | float]],
    default_count: float,
    loan_count: float,
) -> tuple[Estimate, BoundBasis]:
    """Return the rate of the "sampling" scenario, within the 95% intervals of all, and its lowest scenario.

    Each scenario has final default counts and their log variances. No bound is below `default_count`.
    """
    lows: dict[BoundBasis, float] = {}
    high = 0.0
    for basis, (totals, variances) in scenarios.items():
        factors = np.exp(Z95 * np.sqrt(np.clip(variances, 0, 100)))
        lows[basis] = (totals / factors).min(initial=math.inf)
        high = (totals * factors).max(initial=high)
    low_basis = min(lows, key=lows.__getitem__)
    rate = Estimate(
        value=scenarios["sampling"][0][0] / loan_count,
        low=max(lows[low_basis], default_count) / loan_count,
        high=min(high / loan_count, 1),
    )
    return rate, low_basis


def _build_ratio(observed: float, expected: float, log_variance: float, fit: HazardFit) -> EventRatio:
    # Half an event keeps the logarithm finite.
    ratio = max(observed, 0.5) / expected
    critical_value = compute_critical_value(fit.look_count, ALPHA / 2)
    return EventRatio(
        observed=observed * fit.counts.weight_unit,
        expected=expected * fit.counts.weight_unit,
        ratio=build_log_interval(ratio, log_variance),
        is_significant=bool(abs(math.log(ratio)) > critical_value * math.sqrt(log_variance)),
    )


def _compare_rolls(fit: HazardFit, is_included: np.ndarray) -> EventRatio | None:
    """Return observed ÷ expected rolls in the cohorts `is_included`, or None if too few are expected."""
    reference, review = fit.reference_counts, fit.counts
    exposure, events = (
        cells[FIRST_LATE:] * is_included[:, None] for cells in (review.exposure, review.events)
    )
    expected = (exposure * fit.hazards[FIRST_LATE:]).sum(axis=(0, 3))
    if expected.sum() < MIN_EVENT_COUNT:
        return None
    # Rolls are too few to estimate their own volatility, so they take that of entries.
    variance = fit.model.variation.compute_variance(review.periods, expected)
    for rolls, loan_months in (
        (reference.events[FIRST_LATE:], reference.exposure[FIRST_LATE:]),
        (events, exposure),
    ):
        variance += float(compute_roll_variance(rolls.sum(), loan_months.sum()))
    return _build_ratio(events.sum(), expected.sum(), variance, fit)
