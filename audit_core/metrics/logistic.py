"""Logistic regression by Newton's method, with the covariance that Wald intervals need."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import expit

from audit_core.base import Estimate
from audit_core.metrics.weighting import normalize_weights, select_weights

PROBABILITY_EPSILON = 1e-6
MAX_ITERATION_COUNT = 50
CHUNK_SIZE = 16_384
MIN_WARM_START_ROW_COUNT, WARM_START_STRIDE = 30_000, 11


def to_log_odds(probability: np.ndarray) -> np.ndarray:
    """Return the logit of `probability`, clipped to `PROBABILITY_EPSILON` from 0 and 1."""
    clipped = np.clip(np.asarray(probability, dtype=float), PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
    return np.log(clipped / (1 - clipped))


@dataclass(frozen=True)
class LogisticFit:
    """A fitted logistic regression. Coefficient 0 is the intercept."""

    coefficients: np.ndarray
    covariance: np.ndarray
    converged: bool

    def get_estimate(self, index: int) -> Estimate:
        """Return coefficient `index` with its Wald interval; NaN if the fit did not converge."""
        if not self.converged:
            return Estimate()
        return Estimate.from_standard_error(self.coefficients[index], np.sqrt(self.covariance[index, index]))

    def predict_probability(self, x: np.ndarray) -> np.ndarray:
        """Return the probability of default for each row of `x`."""
        return expit(self.coefficients[0] + x @ self.coefficients[1:])


def fit_logistic(
    x: np.ndarray,
    label: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    offset: np.ndarray | None = None,
    penalty: float = 0.0,
    start: np.ndarray | None = None,
    tolerance: float | np.ndarray = 1e-4,
) -> LogisticFit:
    """Fit a logistic regression by maximum likelihood.

    Parameters
    ----------
    x : ndarray of shape (row, column)
        Regressors, without an intercept column.
    label : ndarray of shape (row,)
        Binary labels.
    weights : ndarray of shape (row,), optional
        Sampling weights, in any unit. With them, the covariance is the sandwich estimate.
    offset : ndarray of shape (row,), optional
        A fixed term of the log-odds.
    penalty : float
        The ridge penalty on all coefficients but the intercept.
    start : ndarray of shape (column + 1,), optional
        Initial coefficients.
    tolerance : float or ndarray of shape (column + 1,)
        The largest Newton step that counts as convergence. The error after it is about its square.

    Returns
    -------
    LogisticFit
        `converged` is false after a singular Hessian or `MAX_ITERATION_COUNT` steps.
    """
    weights = normalize_weights(label, weights)
    fit = _maximize_likelihood(x, label, weights, offset, penalty, start, tolerance)
    if weights is None or not fit.converged:
        return fit
    log_odds = fit.coefficients[0] + x @ fit.coefficients[1:] + (0.0 if offset is None else offset)
    gradients = np.column_stack([np.ones(len(label)), x]) * (weights * (label - expit(log_odds)))[:, None]
    return LogisticFit(
        fit.coefficients, fit.covariance @ (gradients.T @ gradients) @ fit.covariance, converged=True
    )


def _maximize_likelihood(
    x: np.ndarray,
    label: np.ndarray,
    weights: np.ndarray | None,
    offset: np.ndarray | None,
    penalty: float,
    start: np.ndarray | None,
    tolerance: float | np.ndarray,
) -> LogisticFit:
    """Run Newton's method. The covariance of the result is the inverse of the penalised Hessian."""
    ridge = np.r_[0.0, np.full(x.shape[1], penalty)]
    if start is None and len(label) >= MIN_WARM_START_ROW_COUNT:
        # Newton's first steps are as good on a sample. Two steps on all rows then usually converge.
        rows = np.s_[::WARM_START_STRIDE]
        sample = x[rows], label[rows], select_weights(weights, rows), select_weights(offset, rows)
        fit = _maximize_likelihood(*sample, penalty / WARM_START_STRIDE, None, tolerance=1e-2)
        start = fit.coefficients if fit.converged else None
    if start is None:
        intercept = to_log_odds(np.average(label, weights=weights)) - (
            0.0 if offset is None else offset.mean()
        )
        start = np.r_[intercept, np.zeros(x.shape[1])]
    beta, step, best_loss = start, np.zeros(len(ridge)), np.inf
    covariance = np.full((len(ridge), len(ridge)), np.nan)
    for _ in range(MAX_ITERATION_COUNT):
        loss, gradient, hessian = _compute_derivatives(x, label, weights, offset, beta + step)
        loss += ridge @ (beta + step) ** 2 / 2
        if loss > best_loss + 1e-9 * abs(best_loss):
            step = step / 2
            continue
        beta, best_loss = beta + step, loss
        try:
            covariance = np.linalg.inv(hessian + np.diag(ridge))
        except np.linalg.LinAlgError:
            break
        step = covariance @ (gradient - ridge * beta)
        if (np.abs(step) < tolerance).all():
            return LogisticFit(beta + step, covariance, converged=bool(np.all(np.diag(covariance) > 0)))
    return LogisticFit(beta, covariance, converged=False)


def fit_shrunk_logistic(
    x: np.ndarray, label: np.ndarray, *, weights: np.ndarray | None = None
) -> LogisticFit:
    """Regress `label` on `x` with the ridge penalty that maximises the marginal likelihood.

    That penalty keeps the probabilities calibrated. `weights` are optional sampling weights.
    """
    penalty, start, weights = 25.0, None, normalize_weights(label, weights)
    for _ in range(4):
        fit = _maximize_likelihood(x, label, weights, None, penalty, start, tolerance=1e-3)
        start, slopes = fit.coefficients, fit.coefficients[1:]
        effective_parameter_count = len(slopes) - penalty * np.trace(fit.covariance[1:, 1:])
        penalty = float(np.clip(effective_parameter_count / max(slopes @ slopes, 1e-12), 0.1, 1e5))
    return fit


def estimate_level_shift(
    label: np.ndarray, log_odds: np.ndarray, *, weights: np.ndarray | None = None
) -> Estimate:
    """Return the shift of `log_odds` that equates the mean probability and `label` under `weights`."""
    return fit_logistic(np.empty((len(label), 0)), label, weights=weights, offset=log_odds).get_estimate(0)


def _compute_derivatives(
    x: np.ndarray, label: np.ndarray, weights: np.ndarray | None, offset: np.ndarray | None, beta: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    loss, gradient, hessian = 0.0, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    for start in range(0, len(label), CHUNK_SIZE):
        rows = slice(start, start + CHUNK_SIZE)
        regressors = np.vstack([np.ones(len(label[rows])), x[rows].T])
        log_odds = beta @ regressors
        if offset is not None:
            log_odds += offset[rows]
        denominator = 1 + np.exp(log_odds.clip(-500, 500, out=log_odds))
        complement, outcome = 1 / denominator, label[rows].astype(float)
        row_loss, probability = np.log(denominator) - log_odds * outcome, 1 - complement
        weighted_regressors = regressors if weights is None else regressors * weights[rows]
        loss += row_loss.sum() if weights is None else row_loss @ weights[rows]
        gradient += weighted_regressors @ (outcome - probability)
        hessian += (weighted_regressors * (probability * complement)) @ regressors.T
    return loss, gradient, hessian
