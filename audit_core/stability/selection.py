"""Forward selection of a feature set, in ascending order of VIF."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from audit_core.metrics.binning import Bins, is_category
from audit_core.metrics.contingency import build_contingency_table, compute_table_auc, compute_woe
from audit_core.metrics.logistic import fit_logistic, fit_shrunk_logistic
from audit_core.metrics.ranking import Ranking, estimate_auroc_difference
from audit_core.modeling.estimators import EstimatorSpec, fit_and_predict
from audit_core.modeling.splits import assign_stratified_folds
from audit_core.protocol import PRESET_CONFIGS
from audit_core.stability.result import Selection, SelectionStep
from audit_core.stability.weighting import select_weights

FOLD_COUNT = 5
MIN_AUC_GAIN, MIN_COLLINEAR_AUC_GAIN = 0.003, 0.008
COLLINEAR_VIF, MAX_VIF = 5.0, 10.0
# A Newton step that moves the log-odds by less than this leaves an error too small to change the AUC.
MAX_FINAL_LOG_ODDS_STEP = 0.1
DEPENDENCE_TOLERANCE = 1e-9
NUMERIC_BIN_COUNT, CATEGORY_BIN_COUNT, PRIOR_DEFAULT_COUNT = 10, 50, 10.0


@dataclass(frozen=True)
class Fold:
    """The weights of evidence of a train/test split, fitted on the training rows only."""

    train: np.ndarray
    label: np.ndarray
    test: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def from_codes(
        cls,
        codes: np.ndarray,
        label: np.ndarray,
        train: np.ndarray,
        test: np.ndarray,
        weights: np.ndarray | None,
    ) -> Fold:
        """Encode binned features as weights of evidence.

        Parameters
        ----------
        codes : ndarray of shape (feature, row)
            Bin indices.
        label : ndarray of shape (row,)
            Binary labels.
        train, test : ndarray
            Row indices.
        weights : ndarray of shape (row,) or None
            Sampling weights.

        Returns
        -------
        Fold
            Matrices of shape (row, feature).
        """
        train_weights = select_weights(weights, train)
        woe = np.array(
            [
                compute_woe(
                    build_contingency_table(bins[train], label[train], bins.max() + 1, weights=train_weights),
                    prior_defaults=PRIOR_DEFAULT_COUNT,
                )[bins]
                for bins in codes
            ]
        )
        return cls(woe[:, train].T, label[train], woe[:, test].T, train_weights)

    @cached_property
    def scales(self) -> np.ndarray:
        """The standard deviation of each training column, bounded away from zero."""
        return np.maximum(self.train.std(axis=0), 1e-6)

    def fit_columns(
        self, columns: list[int], model_id: str, start: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Fit a model on some columns.

        Parameters
        ----------
        columns : list of int
            The features to use.
        model_id : {"logreg", "hgb"}
            The model family.
        start : ndarray, optional
            The coefficients without the last of `columns`, to start from.

        Returns
        -------
        probability : ndarray of shape (test row,)
            The predictions.
        coefficients : ndarray or None
            Those of a logistic regression.
        """
        if not columns:
            return np.zeros(len(self.test)), None
        train, test = self.train[:, columns], self.test[:, columns]
        if model_id == "hgb":
            spec, config = EstimatorSpec(family="hgb"), PRESET_CONFIGS["standard"]
            return fit_and_predict(spec, config, train * 8, self.label, test * 8, weights=self.weights), None
        fit = fit_logistic(
            train,
            self.label,
            weights=self.weights,
            penalty=1.0,
            start=None if start is None else np.r_[start, 0.0],
            tolerance=MAX_FINAL_LOG_ODDS_STEP / np.r_[1, self.scales[columns]],
        )
        return fit.predict_probability(test), fit.coefficients


class FeatureSelector:
    """The binned and encoded candidates, from which several sets can be selected.

    Parameters
    ----------
    features : DataFrame
        The candidates.
    label : ndarray of shape (row,)
        Binary labels.
    train, held_out : ndarray
        Indices of the rows for selection, and for comparing the full and core models.
    model_id : {"logreg", "hgb"}
        The model that scores each candidate set.
    weights : ndarray of shape (row,), optional
        Sampling weights.
    special_values : mapping
        By feature, the codes in `features` that get their own bin.
    """

    def __init__(
        self,
        features: pd.DataFrame,
        label: np.ndarray,
        train: np.ndarray,
        held_out: np.ndarray,
        model_id: str,
        *,
        weights: np.ndarray | None = None,
        special_values: Mapping[str, tuple[float, ...]],
    ) -> None:
        self._names, self._model_id = list(features.columns), model_id
        codes = np.array(
            [
                Bins.from_column(
                    column.iloc[train],
                    CATEGORY_BIN_COUNT if is_category(column) else NUMERIC_BIN_COUNT,
                    weights=select_weights(weights, train),
                    special_values=special_values[name],
                ).transform(column)
                for name, column in features.items()
            ]
        )
        self._holdout = holdout = Fold.from_codes(codes, label, train, held_out, weights)
        quantities = features.mask(features.isin(dict(special_values)))
        self._correlation = _compute_correlation(quantities.iloc[train], holdout.train)
        test_masks = assign_stratified_folds(label[train], FOLD_COUNT) == np.c_[:FOLD_COUNT]
        self._folds = [
            Fold.from_codes(codes, label, train[~mask], train[mask], weights) for mask in test_masks
        ]
        pooled_rows = np.concatenate([train[mask] for mask in test_masks])
        self._rank_pooled, self._rank_held_out = (
            partial(Ranking.from_scores, label[rows], weights=select_weights(weights, rows))
            for rows in (pooled_rows, held_out)
        )
        self._full_ranking = self._rank_held_out(
            fit_shrunk_logistic(holdout.train, holdout.label, weights=holdout.weights).predict_probability(
                holdout.test
            )
            if model_id == "logreg"
            else holdout.fit_columns(list(range(len(self._names))), model_id)[0]
        )

    def select_features(self, *, excluded: Collection[str] = ()) -> Selection:
        """Admit each feature that raises the cross-validated AUC enough, then prune by VIF.

        The features in `excluded` are no candidates, but the full model has them. The result has one step
        per candidate.
        """
        correlation = self._correlation
        candidates, steps = _select_independent_columns(correlation, self._names, excluded)
        admitted: list[int] = []
        best_auc = 0.5
        starts: Sequence[np.ndarray | None] = [None] * FOLD_COUNT
        for candidate in np.array(candidates, dtype=int)[
            np.argsort(compute_vif(correlation, candidates).round(9), kind="stable")
        ]:
            columns = [*admitted, candidate]
            probabilities, coefficients = zip(
                *(
                    fold.fit_columns(columns, self._model_id, start)
                    for fold, start in zip(self._folds, starts, strict=True)
                ),
                strict=True,
            )
            auc = float(compute_table_auc(self._rank_pooled(np.concatenate(probabilities)).table))
            vif = compute_vif(correlation, columns)[-1]
            step = SelectionStep(
                feature=self._names[candidate], outcome="admitted", vif=vif, gain=auc - best_auc, auc=auc
            )
            if step.gain >= (MIN_COLLINEAR_AUC_GAIN if vif > COLLINEAR_VIF else MIN_AUC_GAIN):
                admitted, best_auc, starts = columns, auc, coefficients
            else:
                step = step.copy_with(outcome="collinear" if step.gain >= MIN_AUC_GAIN else "no_gain")
            steps[candidate] = step
        while admitted and (vifs := compute_vif(correlation, admitted)).max() > MAX_VIF:
            dropped = admitted.pop(vifs.argmax())
            steps[dropped] = steps[dropped].copy_with(outcome="pruned", vif=vifs.max())
        core_ranking = self._rank_held_out(self._holdout.fit_columns(admitted, self._model_id)[0])
        return Selection(
            steps=list(steps.values()),
            full_auc=self._full_ranking.estimate_auroc(),
            core_auc=core_ranking.estimate_auroc(),
            full_lead=estimate_auroc_difference([self._full_ranking], core_ranking),
        )


def compute_vif(correlation: np.ndarray, columns: list[int]) -> np.ndarray:
    """Return the variance inflation factors among `columns` of the `correlation` matrix."""
    return np.diag(np.linalg.inv(correlation[np.ix_(columns, columns)]))


def _compute_correlation(features: pd.DataFrame, woe: np.ndarray) -> np.ndarray:
    """Correlate raw numeric values, which preserves linear dependence, and categories by their `woe`."""
    columns = np.array(
        [
            woe[:, i] if is_category(column) or column.nunique() < 2 else column.fillna(column.mean())
            for i, (_, column) in enumerate(features.items())
        ]
    )
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.maximum(np.linalg.norm(columns, axis=1, keepdims=True), 1e-12)
    return columns @ columns.T


def _select_independent_columns(
    correlation: np.ndarray, names: list[str], excluded: Collection[str]
) -> tuple[list[int], dict[int, SelectionStep]]:
    """Return the linearly independent columns in file order, and a step for each dropped column."""
    independent: list[int] = []
    dropped = {}
    for column, name in enumerate(names):
        if name in excluded:
            continue
        weights = np.linalg.solve(
            correlation[np.ix_(independent, independent)], correlation[independent, column]
        )
        if correlation[column, column] < 0.5:
            dropped[column] = SelectionStep(feature=name, outcome="constant")
        elif 1 - weights @ correlation[independent, column] < DEPENDENCE_TOLERANCE:
            dependencies = [
                names[other] for other, weight in zip(independent, weights, strict=True) if abs(weight) > 1e-4
            ]
            dropped[column] = SelectionStep(feature=name, outcome="dependent", depends_on=dependencies)
        else:
            independent.append(column)
    return independent, dropped
