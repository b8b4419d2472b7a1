"""Loan-months and events by origination month, score band, age and state."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from audit_core.metrics.logistic import PROBABILITY_EPSILON
from audit_core.monitoring.early_warning.paths import (
    CURRENT,
    DEFAULT,
    OPEN_STATE_COUNT,
    REPAID,
    STATE_COUNT,
    UNOBSERVED,
    LoanPaths,
)

BAND_COUNT = 20


def assign_bands(probability: np.ndarray, band_count: int) -> np.ndarray:
    """Return each `probability`'s quantile band, from 0 to `band_count` - 1. Ties share a band."""
    return np.searchsorted(np.quantile(probability, np.arange(1, band_count) / band_count), probability)


@dataclass(frozen=True)
class TransitionCounts:
    """A vintage's monthly transitions. Step `t` leads from age `t` to age `t + 1`.

    Counts are weighted and divided by `weight_unit`, which gives first delinquencies a Poisson variance.

    Attributes
    ----------
    cohorts : ndarray of shape (n_cohorts,)
        The origination months.
    band_risks : ndarray of shape (BAND_COUNT,)
        The mean complementary log-log of the PD, on which hazards are proportional.
    exposure, events, censored : ndarray of shape (state, step, cohort, band)
        The loans in an open state whose next state is observed, is worse, or is unobserved.
    transitions : ndarray of shape (state, step, next state)
        The observed transitions.
    cohort_indexes, bands : ndarray of shape (n_loans,)
        Each loan's cell.
    loan_counts, default_counts : ndarray of shape (n_cohorts,)
        The loans, and their defaults so far.
    """

    cohorts: np.ndarray
    band_risks: np.ndarray
    exposure: np.ndarray
    events: np.ndarray
    censored: np.ndarray
    transitions: np.ndarray
    cohort_indexes: np.ndarray
    bands: np.ndarray
    weight_unit: float
    loan_counts: np.ndarray
    default_counts: np.ndarray

    @classmethod
    def from_paths(cls, paths: LoanPaths) -> Self:
        """Count the transitions of `paths`, which has at least one loan."""
        cohorts, cohort_indexes = np.unique(paths.issued, return_inverse=True)
        bands = assign_bands(paths.probability, BAND_COUNT)
        risks = np.log(-np.log1p(-paths.probability.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)))
        band_weights = np.bincount(bands, paths.weights, BAND_COUNT)
        band_risks = np.bincount(bands, paths.weights * risks, BAND_COUNT) / np.maximum(band_weights, 1e-300)

        has_entered = ((paths.states > CURRENT) & (paths.states < REPAID)).any(axis=1)
        unit_weights = paths.weights[has_entered] if has_entered.any() else paths.weights
        weight_unit = float(unit_weights @ unit_weights / unit_weights.sum())
        weights = paths.weights / weight_unit

        # One pass counts every pair of consecutive states. Index 0 of both state axes is UNOBSERVED.
        shape = STATE_COUNT + 1, STATE_COUNT + 1, paths.horizon, len(cohorts), BAND_COUNT
        indexes = paths.states - UNOBSERVED
        cells = (indexes[:, :-1] * shape[1] + indexes[:, 1:]).astype(np.intp)
        cells *= paths.horizon
        cells += np.arange(paths.horizon)
        cells *= len(cohorts) * BAND_COUNT
        cells += (cohort_indexes * BAND_COUNT + bands)[:, None]
        pairs = np.bincount(cells.ravel(), weights.repeat(paths.horizon), np.prod(shape)).reshape(shape)
        censored, observed = pairs[1 : OPEN_STATE_COUNT + 1, 0], pairs[1 : OPEN_STATE_COUNT + 1, 1:]
        return cls(
            cohorts=cohorts,
            band_risks=band_risks,
            exposure=observed.sum(axis=1),
            events=np.array(
                [observed[state, state + 1 : REPAID].sum(axis=0) for state in range(OPEN_STATE_COUNT)]
            ),
            censored=censored.copy(),
            transitions=observed.sum(axis=(3, 4)).swapaxes(1, 2),
            cohort_indexes=cohort_indexes,
            bands=bands,
            weight_unit=weight_unit,
            loan_counts=np.bincount(cohort_indexes, weights),
            default_counts=observed[:, DEFAULT].sum(axis=(0, 1, 3)),
        )

    @property
    def periods(self) -> np.ndarray:
        """The calendar month in which each step of each cohort ends, of shape (step, cohort)."""
        return np.arange(1, self.exposure.shape[1] + 1)[:, None] + self.cohorts
