"""The variation of observed ÷ expected events between months, beyond Poisson noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import softmax

# A year of months cannot rule out variation with this standard deviation and lag-1 correlation.
MIN_VOLATILITY, MIN_VOLATILITY_CORRELATION = 0.03, 0.7
# The grid of first-order autoregressive models. The correlations have equal prior probabilities.
CORRELATIONS = np.array([0, 0.4, 0.7])
VOLATILITIES = np.geomspace(0.005, 1.5, 40)
# The volatility has a half-t prior, whose heavy tail lets the data show a large one.
PRIOR_SCALE, PRIOR_DEGREES_OF_FREEDOM = 0.05, 3


@dataclass(frozen=True)
class MonthlyVariation:
    """The `posterior` probability of each autoregressive model, of shape (correlation, volatility)."""

    posterior: np.ndarray

    @classmethod
    def from_counts(cls, months: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> Self:
        """Weigh the models by the restricted likelihood of `observed` and `expected` events in `months`."""
        months, observed, expected = (values[expected > 0] for values in (months, observed, expected))
        scales = np.sqrt(expected)
        # The common level is fitted, so it is projected out of the Pearson residuals.
        projector = np.eye(len(months)) - np.outer(scales, scales) / expected.sum()
        kernels = CORRELATIONS[:, None, None] ** np.abs(months[:, None] - months) * np.outer(scales, scales)
        eigenvalues, eigenvectors = np.linalg.eigh(projector @ kernels @ projector)
        residuals = (projector @ ((observed - expected) / scales) @ eigenvectors)[:, None]
        variances = 1 + VOLATILITIES[:, None] ** 2 * eigenvalues.clip(0)[:, None]
        log_likelihood = -(np.log(variances) + residuals**2 / variances).sum(axis=2) / 2
        # The grid is geometric, so each point's prior mass is its density times its volatility.
        log_prior = np.log(VOLATILITIES) - (PRIOR_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(
            (VOLATILITIES / PRIOR_SCALE) ** 2 / PRIOR_DEGREES_OF_FREEDOM
        )
        return cls(softmax(log_likelihood + log_prior))

    @property
    def variance(self) -> float:
        """The variance of one month's relative effect."""
        return self.compute_sum_variance(np.zeros(1), np.ones(1))

    def compute_sum_variance(self, months: np.ndarray, weights: np.ndarray) -> float:
        """Return the posterior mean variance of the sum of the effects of `months` times `weights`."""
        correlations = np.append(CORRELATIONS, MIN_VOLATILITY_CORRELATION)[:, None, None]
        factors = weights @ correlations ** np.abs(months[:, None] - months) @ weights
        return float(max(factors[:-1] @ self.posterior @ VOLATILITIES**2, factors[-1] * MIN_VOLATILITY**2))


@dataclass(frozen=True)
class SystematicVariation:
    """The variation of the entry hazard between origination months and between calendar months."""

    cohort: MonthlyVariation
    period: MonthlyVariation

    @classmethod
    def from_cells(cls, periods: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> Self:
        """Estimate both from `observed` and `expected` events in `periods`, all of shape (step, cohort)."""
        months, observed_totals = _sum_by_period(periods, observed)
        return cls(
            MonthlyVariation.from_counts(periods[0], observed.sum(axis=0), expected.sum(axis=0)),
            MonthlyVariation.from_counts(months, observed_totals, _sum_by_period(periods, expected)[1]),
        )

    def compute_variance(self, periods: np.ndarray, expected: np.ndarray) -> float:
        """Return the relative variance of the sum of `expected` in `periods`, both as (step, cohort)."""
        shares = expected / max(expected.sum(), 1e-300)
        by_cohort = self.cohort.compute_sum_variance(periods[0], shares.sum(axis=0))
        by_period = self.period.compute_sum_variance(*_sum_by_period(periods, shares))
        return by_cohort + by_period

    def compute_forecast_variance(self, periods: np.ndarray, past: np.ndarray, future: np.ndarray) -> float:
        """Return the variance of the `future` weights' sum of effects, less that of the `past` weights.

        A cohort's effect persists, so it cancels as far as its weights agree. All shapes are (step, cohort).
        """
        return self.cohort.compute_sum_variance(periods[0], (future - past).sum(axis=0)) + sum(
            self.period.compute_sum_variance(*_sum_by_period(periods, weights)) for weights in (past, future)
        )


def _sum_by_period(periods: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    totals = np.bincount((periods - periods.min()).ravel(), values.ravel())
    return np.arange(len(totals)), totals
