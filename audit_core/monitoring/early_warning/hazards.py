"""The reference's monthly hazards of delinquency, and their variation between cohorts and calendar months."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import expit

from audit_core.metrics.logistic import to_log_odds
from audit_core.monitoring.early_warning.counts import TransitionCounts
from audit_core.monitoring.early_warning.paths import (
    CURED,
    CURRENT,
    DEFAULT,
    OPEN_STATE_COUNT,
    REPAID,
    STATE_COUNT,
)
from audit_core.monitoring.early_warning.variation import SystematicVariation

# Standard deviations of normal priors on the log-odds. They matter only where the reference has few events.
LEVEL_PRIOR, SLOPE_PRIOR, CURVATURE_PRIOR, SEASON_PRIOR, ROLL_AGE_PRIOR = 3.0, 1.0, 0.1, 0.1, 0.2
# The loan-months for which the destinations pooled over ages count in those of one age.
POOLED_DESTINATION_WEIGHT = 20
MIN_BASELINE_SHARE = 0.25
MAX_ITERATION_COUNT = 50


@dataclass(frozen=True)
class HazardModel:
    """Discrete-time hazards of moving to a worse state, fitted on the reference.

    Attributes
    ----------
    entry_coefficients, entry_covariance : ndarray
        The logistic model of a first delinquency by age, score and season.
    roll_coefficients : ndarray
        The logistic model of the other open states by state, age and score.
    worse_destinations, other_destinations : ndarray of shape (state, step, next state)
        The distribution of the next state, given that it is worse or that it is not.
    variation : SystematicVariation
        The variation of the relative entry hazard between origination months and between calendar months.
    observed, expected, periods : ndarray of shape (step, cohort)
        The reference's first delinquencies, their fitted values, and their calendar months.
    """

    mean_risk: float
    entry_coefficients: np.ndarray
    entry_covariance: np.ndarray
    roll_coefficients: np.ndarray
    worse_destinations: np.ndarray
    other_destinations: np.ndarray
    variation: SystematicVariation
    observed: np.ndarray
    expected: np.ndarray
    periods: np.ndarray

    @classmethod
    def from_counts(cls, counts: TransitionCounts) -> Self:
        """Fit the model on the reference's `counts`, which hold at least one first delinquency."""
        horizon = counts.exposure.shape[1]
        mean_risk = float(np.average(counts.band_risks, weights=counts.events[CURRENT].sum(axis=(0, 1))))
        design = build_entry_design(counts, mean_risk)
        exposure, events = counts.exposure[CURRENT], counts.events[CURRENT]
        priors = [LEVEL_PRIOR] * horizon + [SLOPE_PRIOR, CURVATURE_PRIOR, SEASON_PRIOR, SEASON_PRIOR]
        coefficients, covariance = _fit_binomial(design, exposure, events, np.array(priors))
        roll_coefficients, _ = _fit_binomial(
            _build_roll_design(counts, mean_risk),
            counts.exposure[CURED:].sum(axis=2),
            counts.events[CURED:].sum(axis=2),
            np.array([LEVEL_PRIOR] * (OPEN_STATE_COUNT - 1) + [ROLL_AGE_PRIOR] * horizon + [SLOPE_PRIOR] * 2),
        )
        observed = events.sum(axis=2)
        expected = (exposure * expit(coefficients[0] + design @ coefficients[1:])).sum(axis=2)
        worse_destinations, other_destinations = _estimate_destinations(counts.transitions)
        return cls(
            mean_risk,
            coefficients,
            covariance,
            roll_coefficients,
            worse_destinations,
            other_destinations,
            SystematicVariation.from_cells(counts.periods, observed, expected),
            observed,
            expected,
            counts.periods,
        )

    def estimate_variation(self, last_period: int) -> SystematicVariation:
        """Return the variation in the calendar months up to `last_period`.

        A shock to all live loans also reaches the reference's last ages, where it would count as noise.
        All months are used if those hold less than a quarter of the reference's events.
        """
        observed, expected = (
            cells * (self.periods <= last_period) for cells in (self.observed, self.expected)
        )
        if not MIN_BASELINE_SHARE * self.expected.sum() <= expected.sum() < self.expected.sum():
            return self.variation
        # The fitted age effects include the later months, so they are refitted.
        expected *= ((observed.sum(axis=1) + 0.5) / (expected.sum(axis=1) + 0.5))[:, None]
        return SystematicVariation.from_cells(self.periods, observed, expected)

    def predict_hazards(self, counts: TransitionCounts) -> np.ndarray:
        """Return the probability of a worse state in each cell of `counts.exposure`."""
        entry, roll = self.entry_coefficients, self.roll_coefficients
        hazards = np.empty_like(counts.exposure)
        hazards[CURRENT] = expit(entry[0] + build_entry_design(counts, self.mean_risk) @ entry[1:])
        hazards[CURED:] = expit(roll[0] + _build_roll_design(counts, self.mean_risk) @ roll[1:])[:, :, None]
        return hazards

    def compute_sampling_variance(self, design: np.ndarray, expected: np.ndarray) -> float:
        """Return the variance of the log of the sum of `expected` entries, whose regressors are `design`."""
        gradient = np.r_[1, np.tensordot(expected, design, expected.ndim) / expected.sum()]
        return float(gradient @ self.entry_covariance @ gradient)


def build_entry_design(counts: TransitionCounts, mean_risk: float) -> np.ndarray:
    """Return the entry regressors of `counts`, centred on `mean_risk`, as (step, cohort, band, column)."""
    horizon = counts.exposure.shape[1]
    risks, angles = counts.band_risks - mean_risk, 2 * np.pi * counts.periods[..., None] / 12
    design = np.empty((*counts.exposure.shape[1:], horizon + 4))
    design[..., :horizon] = np.eye(horizon)[:, None, None]
    for index, column in enumerate((risks, risks**2, np.cos(angles), np.sin(angles)), horizon):
        design[..., index] = column
    return design


def _build_roll_design(counts: TransitionCounts, mean_risk: float) -> np.ndarray:
    """Return the regressors of the states from CURED on, as (state, step, band, column)."""
    state_count, horizon = OPEN_STATE_COUNT - 1, counts.exposure.shape[1]
    design = np.zeros((state_count, horizon, len(counts.band_risks), state_count + horizon + 2))
    design[..., :state_count] = np.eye(state_count)[:, None, None]
    design[..., state_count:-2] = np.eye(horizon)[:, None]
    # A cured loan's next delinquency depends on the score more than a late loan's roll does.
    design[0, ..., -2] = design[1:, ..., -1] = counts.band_risks - mean_risk
    return design


def _fit_binomial(
    design: np.ndarray, exposure: np.ndarray, events: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mode and covariance of a grouped logistic regression, the intercept first."""
    has_exposure = exposure > 0
    exposure, events = exposure[has_exposure], events[has_exposure]
    x = np.column_stack([np.ones(len(exposure)), design[has_exposure]])
    precision = np.r_[10.0, priors] ** -2
    coefficients = np.r_[to_log_odds((events.sum() + 0.5) / (exposure.sum() + 1)), np.zeros(len(priors))]
    for _ in range(MAX_ITERATION_COUNT):
        hazards = expit(x @ coefficients)
        covariance = np.linalg.inv((x.T * (exposure * hazards * (1 - hazards))) @ x + np.diag(precision))
        step = covariance @ (x.T @ (events - exposure * hazards) - precision * coefficients)
        # A step of at most 1 in the log-odds keeps Newton's method from diverging.
        coefficients = coefficients + step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-4:
            break
    return coefficients, covariance


def _estimate_destinations(transitions: np.ndarray) -> list[np.ndarray]:
    origins, destinations = np.arange(OPEN_STATE_COUNT)[:, None, None], np.arange(STATE_COUNT)
    is_worse = (destinations > origins) & (destinations != REPAID)
    distributions = []
    # A state that the reference never left defaults if it worsens, and otherwise persists.
    for mask, fallback in ((is_worse, destinations == DEFAULT), (~is_worse, destinations == origins)):
        pooled = (transitions * mask).sum(axis=1, keepdims=True) + 1e-9 * fallback
        counts = transitions * mask + POOLED_DESTINATION_WEIGHT * pooled / pooled.sum(axis=2, keepdims=True)
        distributions.append(counts / counts.sum(axis=2, keepdims=True))
    return distributions
