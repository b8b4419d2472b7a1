"""Covariate shift: a classifier that separates target from source loans, and its importance weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit_core.base import Estimate
from audit_core.metrics.binning import Bins
from audit_core.metrics.contingency import compute_shares
from audit_core.metrics.ranking import estimate_auroc
from audit_core.metrics.weighting import select_weights
from audit_core.modeling.estimators import EstimatorSpec
from audit_core.modeling.training import TrainingSpec
from audit_core.protocol import PRESET_CONFIGS

DOMAIN_ESTIMATOR = EstimatorSpec(family="hgb")
MAX_SAMPLE_SIZE = 30_000
# Above this total variation distance or AUC, the samples lack the common support that weighting needs.
DISJOINT_DISTANCE, DISJOINT_AUC = 0.8, 0.95


@dataclass(frozen=True)
class DomainClassifier:
    """The classifier's training spec, whose test rows are the whole source, then the target's holdout.

    Attributes
    ----------
    training_spec : TrainingSpec | None
        None if a sample is too small or no feature has common support.
    source_count : int
        The number of source rows.
    source_holdout : ndarray
        The indexes, within the source, of rows that are not trained on.
    holdout_weights : ndarray | None
        The sampling weights of the source's holdout, then the target's.
    """

    training_spec: TrainingSpec | None
    source_count: int
    source_holdout: np.ndarray
    holdout_weights: np.ndarray | None = None

    @classmethod
    def from_samples(
        cls,
        features: pd.DataFrame,
        source: np.ndarray,
        target: np.ndarray,
        *,
        weights: np.ndarray | None = None,
    ) -> DomainClassifier:
        """Split both samples into training and holdout rows.

        Parameters
        ----------
        features : DataFrame of shape (n_loans, n_features)
            The features of all loans.
        source, target : ndarray
            The row indexes of each sample.
        weights : ndarray of shape (n_loans,), optional
            The sampling weights of all loans.

        Returns
        -------
        DomainClassifier
            The unfitted classifier.
        """
        rng = np.random.default_rng(0)
        orders = rng.permutation(len(source)), rng.permutation(len(target))
        train_indexes = [order[: min(len(order) // 2, MAX_SAMPLE_SIZE)] for order in orders]
        holdout_indexes = [
            order[len(train_index) :][:MAX_SAMPLE_SIZE]
            for order, train_index in zip(orders, train_indexes, strict=True)
        ]
        source_train, target_train = train_indexes
        source_holdout, target_holdout = holdout_indexes
        train_rows = source[source_train], target[target_train]
        if min(map(len, train_rows)) < 10:
            return cls(None, len(source), source_holdout)
        # A column that is absent from one sample separates the samples without any change in borrower mix.
        supported_columns = [
            name
            for name, column in features.items()
            if _has_common_support(*(column.iloc[rows] for rows in train_rows))
        ]
        label = np.repeat(np.array([0, 1], dtype=np.int8), [len(rows) for rows in train_rows])
        test = np.r_[source, target[target_holdout]]
        training_spec = TrainingSpec(
            features[supported_columns],
            np.concatenate(train_rows),
            label,
            test,
            [DOMAIN_ESTIMATOR],
            PRESET_CONFIGS["standard"],
            # Each sample is scaled to a mean of 1, because their sampling fractions may differ.
            None
            if weights is None
            else np.concatenate([weights[rows] / weights[rows].mean() for rows in train_rows]),
        )
        return cls(
            training_spec if supported_columns else None,
            len(source),
            source_holdout,
            select_weights(weights, np.r_[source[source_holdout], target[target_holdout]]),
        )

    def estimate_separability(self, probability: np.ndarray) -> Estimate:
        """Return the holdout AUC, given the classifier's `probability` for each test row."""
        target = probability[self.source_count :]
        label = np.repeat([0, 1], [len(self.source_holdout), len(target)])
        return estimate_auroc(
            label, np.r_[probability[self.source_holdout], target], weights=self.holdout_weights
        )

    def compute_importance_weights(self, probability: np.ndarray) -> np.ndarray | None:
        """Return each source row's target-to-source density ratio, normalised to a mean of 1.

        `probability` covers the test rows. Returns None if the holdout AUC exceeds `DISJOINT_AUC`.
        """
        if self.estimate_separability(probability).value > DISJOINT_AUC:
            return None
        odds = probability[: self.source_count] / (1 - probability[: self.source_count])
        odds = np.minimum(odds, np.quantile(odds, 0.999))
        return odds / odds.mean()


def _has_common_support(source: pd.Series, target: pd.Series) -> bool:
    bins = Bins.from_column(pd.concat([source, target]), 20)
    return bool(
        np.abs(compute_shares(bins.count_rows(source)) - compute_shares(bins.count_rows(target))).sum() / 2
        <= DISJOINT_DISTANCE
    )
