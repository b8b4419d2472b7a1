"""Decompose the change in default rate into borrower mix, maturity and a residual."""

import numpy as np

from audit_core.base import Z95, Estimate
from audit_core.monitoring.borrower_mix import MixRatio
from audit_core.monitoring.maturity_result import Maturity, RateDecomposition


def decompose_rate_change(
    original_labels: tuple[np.ndarray, np.ndarray],
    evaluated_labels: tuple[np.ndarray, np.ndarray],
    mix_ratio: MixRatio,
    maturity: Maturity,
    *,
    weights: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
) -> RateDecomposition:
    """Decompose the change in default rate. Each tuple is (source, target).

    Parameters
    ----------
    original_labels : tuple[ndarray, ndarray]
        The labels in the file; NaN for open loans.
    evaluated_labels : tuple[ndarray, ndarray]
        The labels after maturity matching.
    mix_ratio : MixRatio
        The ratio of the mean PDs of the loans that have an evaluated label.
    maturity : Maturity
        Its state decides whether the maturity effect is identifiable.
    weights : tuple[ndarray | None, ndarray | None]
        The sampling weights.

    Returns
    -------
    RateDecomposition
        The two rates and the three effects.
    """
    (source_rate, source_influence), (target_rate, target_influence) = map(
        _estimate_rate, original_labels, weights, strict=True
    )
    (evaluated_source, evaluated_source_influence), (evaluated_target, evaluated_target_influence) = map(
        _estimate_rate, evaluated_labels, weights, strict=True
    )
    # A change at the matched horizon is extrapolated proportionally, and is not attributed to maturity.
    scale, growth = source_rate / evaluated_source, evaluated_target / evaluated_source
    maturity_effect = Estimate.from_standard_error(
        target_rate - growth * source_rate,
        np.hypot(
            growth * np.linalg.norm(source_influence - scale * evaluated_source_influence),
            np.linalg.norm(target_influence - scale * evaluated_target_influence),
        ),
    )
    growth_error = (
        np.hypot(
            np.linalg.norm(evaluated_target_influence), growth * np.linalg.norm(evaluated_source_influence)
        )
        / evaluated_source
    )
    ratio, candidates = _list_plausible_ratios(mix_ratio, growth, growth_error)
    source_error = np.linalg.norm(source_influence)
    return RateDecomposition(
        source_rate=source_rate,
        mix=_compute_interval_hull(
            source_rate * (ratio - 1),
            [
                (source_rate * (value - 1), np.hypot(source_rate * error, (value - 1) * source_error))
                for value, error in candidates
            ],
        ),
        maturity=maturity_effect
        if maturity.state in ("matched", "comparable", "fixed_horizon")
        else Estimate(),
        rest=_compute_interval_hull(
            source_rate * (growth - ratio),
            [
                (source_rate * (growth - value), source_rate * np.hypot(growth_error, error))
                for value, error in candidates
            ],
        ),
        target_rate=target_rate,
        mix_basis=mix_ratio.basis,
        trending_features=mix_ratio.trending_features,
    )


def _list_plausible_ratios(
    mix_ratio: MixRatio, growth: float, growth_error: float
) -> tuple[float, list[tuple[float, float]]]:
    """Return the mix ratio to report, and each (ratio, standard error) that the data cannot rule out."""
    ratio, candidates = mix_ratio.value, [(mix_ratio.value, mix_ratio.error)]
    if without_trends := mix_ratio.without_trends:
        candidates.append((without_trends.value, without_trends.error))
        # A calendar trend counts as borrower mix only as far as the default rate followed it.
        ratio = float(np.median([ratio, growth, without_trends.value]))
    is_contradicted = (growth - ratio) * np.sign(ratio - 1) < -Z95 * growth_error
    if mix_ratio.basis == "benchmark" and is_contradicted:
        # A predicted change that did not occur is an offsetting real change or the benchmark's error.
        candidates.append((float(np.median([1.0, growth, ratio])), growth_error))
    return ratio, candidates


def _compute_interval_hull(value: float, estimates: list[tuple[float, float]]) -> Estimate:
    """Return `value` with the interval that spans the 95% intervals of each (estimate, standard error)."""
    centres, errors = np.array(estimates).T
    return Estimate(value=value, low=(centres - Z95 * errors).min(), high=(centres + Z95 * errors).max())


def _estimate_rate(label: np.ndarray, weights: np.ndarray | None) -> tuple[float, np.ndarray]:
    """Return the weighted mean of `label`, ignoring NaN, and each row's influence on it."""
    shares = ~np.isnan(label) * (1.0 if weights is None else weights)
    shares = shares / shares.sum()
    rate = float(shares @ np.nan_to_num(label))
    return rate, shares * np.nan_to_num(label - rate)
