"""Feature encoding. Every statistic is fitted on the training rows only."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.special import ndtri
lazy from sklearn.compose import make_column_transformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import OneHotEncoder, StandardScaler

from audit_core.metrics.binning import get_level_codes, is_category
from audit_core.metrics.contingency import build_contingency_table, compute_midrank_shares, compute_woe
from audit_core.metrics.weighting import normalize_weights

type Matrix = np.ndarray | sparse.csr_matrix
FOLD_COUNT = 5
PRIOR_DEFAULT_COUNT = 30.0
QUANTILES = np.linspace(0.001, 0.999, 101)
MIN_MISSING_COUNT = 10


def encode_compact(
    train: pd.DataFrame,
    label: np.ndarray,
    test: pd.DataFrame,
    *,
    weights: np.ndarray | None = None,
    cross_fit_test: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Encode numbers as normal scores with a missing indicator, and categories as cross-fitted WoE.

    Parameters
    ----------
    train, test : DataFrame
        Features with the same columns and categories.
    label : ndarray of shape (row,)
        Binary labels of `train`.
    weights : ndarray of shape (row,), optional
        Sampling weights of `train`.
    cross_fit_test : bool
        Whether `test` is encoded out of fold too, so that its column means compare with those of `train`.

    Returns
    -------
    x_train, x_test : ndarray of shape (row, column)
        Dense float32 matrices.
    """
    fold = np.random.default_rng(0).permutation(len(train)) % FOLD_COUNT
    test_fold = np.arange(len(test)) % FOLD_COUNT if cross_fit_test else None
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    for name, column in train.items():
        if is_category(column):
            pairs.append(
                encode_cross_fitted_woe(column, label, test[name], fold, weights=weights, test_fold=test_fold)
            )
        else:
            pairs.extend(_encode_normal_scores(column.to_numpy(), test[name].to_numpy()))
    x_train, x_test = (np.array(columns, dtype=np.float32).T for columns in zip(*pairs, strict=True))
    return x_train, x_test


def encode_cross_fitted_woe(
    train: pd.Series,
    label: np.ndarray,
    test: pd.Series,
    fold: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    test_fold: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Encode a categorical column as weights of evidence.

    A training row's value excludes its own fold, or a model would overfit high-cardinality columns.

    Parameters
    ----------
    train, test : Series
        Values with the same categories.
    label, fold : ndarray of shape (row,)
        The binary label and the fold index of each row of `train`.
    weights : ndarray of shape (row,), optional
        Sampling weights of `train`.
    test_fold : ndarray, optional
        The fold to exclude for each row of `test`. By default, `test` is encoded from all of `train`.

    Returns
    -------
    train_values, test_values : ndarray of shape (row,)
        Scaled weights of evidence.
    """
    codes, level_count = get_level_codes(train), len(train.cat.categories) + 1
    by_fold = build_contingency_table(
        fold * level_count + codes, label, FOLD_COUNT * level_count, weights=normalize_weights(label, weights)
    ).reshape(FOLD_COUNT, level_count, 2)
    table = by_fold.sum(axis=0)
    out_of_fold_woe = compute_woe(table - by_fold, prior_defaults=PRIOR_DEFAULT_COUNT)
    full_woe = compute_woe(table, prior_defaults=PRIOR_DEFAULT_COUNT)
    test_codes = get_level_codes(test)
    test_woe = full_woe[test_codes] if test_fold is None else out_of_fold_woe[test_fold, test_codes]
    # Scaled so that a unit matters about as much as a standard deviation of a typical number.
    return 4 * out_of_fold_woe[fold, codes], 4 * test_woe


def _encode_normal_scores(train: np.ndarray, test: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    missing = np.isnan(train)
    if missing.all():
        yield np.zeros(len(train)), np.zeros(len(test))
        return
    distinct, counts = np.unique(train[~missing], return_counts=True)
    position = compute_midrank_shares(counts)
    knots = np.unique(np.searchsorted(np.cumsum(counts) / counts.sum(), QUANTILES).clip(max=len(counts) - 1))
    if len(distinct) <= len(QUANTILES):
        knots = np.arange(len(distinct))
    scores = ndtri(position[knots].clip(QUANTILES[0], QUANTILES[-1]))
    yield (
        np.nan_to_num(np.interp(train, distinct[knots], scores)),
        np.nan_to_num(np.interp(test, distinct[knots], scores)),
    )
    if missing.sum() >= MIN_MISSING_COUNT:
        yield 2.0 * missing, 2.0 * np.isnan(test)


def encode_one_hot(train: pd.DataFrame, label: np.ndarray, test: pd.DataFrame) -> tuple[Matrix, Matrix]:
    """Apply the published preprocessing. Columns that are empty in `train` are dropped.

    Parameters
    ----------
    train, test : DataFrame
        Features with the same columns and categories.
    label : ndarray
        Unused: the signature is that of `encode_compact`.

    Returns
    -------
    x_train, x_test : csr_matrix
        Median-imputed, standardised numeric columns, then mode-imputed one-hot columns.
        A level that is absent from `train` encodes as zeros.
    """
    columns = train.columns[train.notna().any()]
    is_categorical = np.array([is_category(train[name]) for name in columns])
    transformer = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ~is_categorical),
        (
            make_pipeline(
                SimpleImputer(missing_values=-1, strategy="most_frequent"),
                OneHotEncoder(handle_unknown="ignore"),
            ),
            is_categorical,
        ),
        sparse_threshold=1.0,
    )
    # Category codes keep the one-hot columns in level order. Code -1 is a missing value.
    x_train, x_test = (
        frame[columns].apply(lambda column: column.cat.codes if is_category(column) else column)
        for frame in (train, test)
    )
    return (
        sparse.csr_matrix(transformer.fit_transform(x_train)),
        sparse.csr_matrix(transformer.transform(x_test)),
    )
