"""Out-of-time validation: whether development floors predict feature changes in the target vintage."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from audit_core.base import Z95, Estimate
from audit_core.loans.dataset import LoanDataset
from audit_core.modeling.training import count_minority_class
from audit_core.stability.binned_feature import BinnedFeature
from audit_core.stability.cohorts import MIN_COHORT_DEFAULT_COUNT
from audit_core.stability.marginal import MarginalAnalysis
from audit_core.stability.result import DistanceMetric, MarginalStability, OutOfTime, PredictiveValidity
from audit_core.stability.weighting import compute_effective_class_sizes, get_normalized_weights

MIN_FEATURE_COUNT = 5
# The minimum change in Somers' D, and in standard errors. The z-score allows for multiple testing.
MIN_MATERIAL_CHANGE, MIN_CHANGE_Z_SCORE = 0.05, 3.5


def estimate_rank_correlation(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """Return Spearman's correlation of `first` and `second`, with the Bonett–Wright interval.

    The estimate is NaN for a constant input, or for fewer than `MIN_FEATURE_COUNT` finite pairs.
    """
    pairs = np.array([first, second], dtype=float)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < MIN_FEATURE_COUNT or not np.ptp(pairs, axis=1).all():
        return Estimate()
    rho = float(pd.DataFrame(pairs.T).corr(method="spearman").to_numpy()[0, 1])
    centre, error = (
        np.arctanh(np.clip(rho, -0.9999, 0.9999)),
        np.sqrt((1 + rho**2 / 2) / (pairs.shape[1] - 3)),
    )
    return Estimate(value=rho, low=np.tanh(centre - Z95 * error), high=np.tanh(centre + Z95 * error))


def split_target_rows(loans: LoanDataset, target_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the labelled `target_rows` of `loans` into an earlier and a later half by issue month.

    The median month is divided at random. If a half would have too few defaults, the later one is empty.
    """
    rows = np.random.default_rng(0).permutation(loans.select_labelled(target_rows))
    if loans.issued is not None:
        rows = rows[np.argsort(loans.issued[rows], kind="stable")]
    earlier, later = map(np.sort, np.array_split(rows, 2))
    if _has_enough_defaults(loans, earlier) and _has_enough_defaults(loans, later):
        return earlier, later
    return np.sort(rows), rows[:0]


def find_moved_features(loans: LoanDataset, rows: np.ndarray, analysis: MarginalAnalysis) -> set[str]:
    """Return the features of `analysis` whose Somers' D differs in the labelled `rows` of `loans`.

    The change must be both material and significant. The set is empty if `rows` has too few defaults.
    """
    if not _has_enough_defaults(loans, rows):
        return set()
    label = loans.get_labels(rows)
    class_sizes = compute_effective_class_sizes(label, loans.get_weights(rows))
    return {
        name
        for name, change in _measure_changes(loans, rows, label, analysis, "somers").items()
        if change > _compute_min_change(analysis.features[name].binned, class_sizes)
    }


def validate_out_of_time(
    loans: LoanDataset,
    target_rows: np.ndarray,
    analysis: MarginalAnalysis,
    marginal: Mapping[str, MarginalStability],
) -> OutOfTime:
    """Compare each feature's floors with its change in the target vintage.

    Parameters
    ----------
    loans : LoanDataset
        The portfolio.
    target_rows : ndarray
        Row indices of the target vintage.
    analysis : MarginalAnalysis
        Supplies the development bins.
    marginal : mapping of str to MarginalStability
        The development results by feature.

    Returns
    -------
    OutOfTime
        `relationship` is None if the target has too few outcomes.
    """

    def compute_predictive_validity(
        metric: DistanceMetric, rows: np.ndarray, label: np.ndarray
    ) -> PredictiveValidity:
        change, floors, flagged = _measure_changes(loans, rows, label, analysis, metric), [], []
        for result in marginal.values():
            instability = result.distribution if metric == "ks" else result.relationship
            floors.append(instability.floor.value if instability else np.nan)
            flagged.append(bool(instability and instability.complexity > 1))
        distances, is_flagged = np.array(list(change.values())), np.array(flagged)
        return PredictiveValidity(
            change=change,
            floor_correlation=estimate_rank_correlation(floors, list(distances)),
            iv_correlation=estimate_rank_correlation(
                [result.iv for result in marginal.values()], list(distances)
            ),
            flagged_mean=distances[is_flagged].mean() if is_flagged.any() else np.nan,
            unflagged_mean=distances[~is_flagged].mean() if not is_flagged.all() else np.nan,
        )

    labelled_rows = loans.select_labelled(target_rows)
    label = loans.get_labels(labelled_rows)
    relationship = (
        compute_predictive_validity("somers", labelled_rows, label)
        if _has_enough_defaults(loans, labelled_rows)
        else None
    )
    earlier, later = split_target_rows(loans, target_rows)
    moved = {
        name
        for rows in (earlier, later, labelled_rows)
        for name in find_moved_features(loans, rows, analysis)
    }
    return OutOfTime(
        later_loans=len(target_rows),
        distribution=compute_predictive_validity(
            "ks", target_rows, np.zeros(len(target_rows), dtype=np.int8)
        ),
        relationship=relationship,
        moved=[name for name in marginal if name in moved],
        scoring_loan_count=len(later),
    )


def _has_enough_defaults(loans: LoanDataset, rows: np.ndarray) -> bool:
    return len(rows) > 0 and count_minority_class(loans.get_labels(rows)) >= MIN_COHORT_DEFAULT_COUNT


def _measure_changes(
    loans: LoanDataset,
    rows: np.ndarray,
    label: np.ndarray,
    analysis: MarginalAnalysis,
    metric: DistanceMetric,
) -> dict[str, float]:
    weights = get_normalized_weights(loans, rows)
    return {
        name: float(
            feature.binned.compute_distance(
                metric, feature.binned.count_rows(loans.get_coded_column(name).iloc[rows], label, weights)
            )
        )
        for name, feature in analysis.features.items()
    }


def _compute_min_change(binned: BinnedFeature, target_class_sizes: np.ndarray) -> float:
    # In each sample, the variance of Somers' D is at most about (1/n₀ + 1/n₁) / 3.
    source_variance, target_variance = (
        (1 / class_sizes).sum() / 3
        for class_sizes in (compute_effective_class_sizes(binned.label, binned.weights), target_class_sizes)
    )
    # Levels were ordered on the development loans, which biases their D upward there.
    optimism = np.sqrt(len(binned.table) * source_variance) if binned.bin_spacing is None else 0.0
    return (
        max(MIN_MATERIAL_CHANGE, MIN_CHANGE_Z_SCORE * np.sqrt(source_variance + target_variance)) + optimism
    )
