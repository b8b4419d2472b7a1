"""The model families. A fit is a pure function, so it can run anywhere and be cached."""

from typing import Any, get_args

import numpy as np
lazy from scipy import sparse
lazy from scipy.special import expit
lazy from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
lazy from sklearn.linear_model import LogisticRegression

from audit_core.base import FrozenModel
from audit_core.metrics.logistic import estimate_level_shift, fit_logistic, fit_shrunk_logistic, to_log_odds
from audit_core.metrics.weighting import normalize_weights, select_weights
from audit_core.modeling.splits import assign_stratified_folds
from audit_core.modeling.trees.boosting import BoostingSettings, fit_boosted_trees
from audit_core.modeling.trees.ensemble import bin_features
from audit_core.modeling.trees.forest import fit_forest
from audit_core.parallel import limit_openmp_threads
from audit_core.protocol import ModelFamily, PresetConfig, Protocol

# A tree's subsample aims at this many defaults, within these rows. More costs time and gains little.
DEFAULTS_PER_TREE, ROWS_PER_TREE = 1_500, (10_000, 20_000)
PREDICTION_BATCH_SIZE = 50_000
MAX_CALIBRATION_ROW_COUNT = 40_000
LARGE_SAMPLE_DEFAULT_COUNT = 5_000
CALIBRATION_FOLD_COUNT = 3


class EstimatorSpec(FrozenModel):
    """A model family and the seed of one fit."""

    family: ModelFamily
    seed: int = 0


def is_benchmark(model_id: str) -> bool:
    """Return whether `model_id` names a benchmark family or one seed of it, such as "rf/2"."""
    return model_id.partition("/")[0] in get_args(ModelFamily)


def list_estimator_specs(protocol: Protocol) -> list[EstimatorSpec]:
    """Return one spec per family of `protocol`, and one per seed for the random forest."""
    return [
        EstimatorSpec(family=family, seed=seed)
        for family in protocol.families
        for seed in (protocol.forest_seeds if family == "rf" else (0,))
    ]


def build_published_estimator(spec: EstimatorSpec, tree_count: int) -> Any:
    """Return the paper's unfitted estimator for `spec`. `tree_count` applies to the random forest."""
    if spec.family == "logreg":
        return LogisticRegression(solver="lbfgs", max_iter=2000)
    if spec.family == "hgb":
        return HistGradientBoostingClassifier(random_state=spec.seed)
    return RandomForestClassifier(tree_count, random_state=spec.seed)


def fit_and_predict(
    spec: EstimatorSpec,
    preset_config: PresetConfig,
    train: Any,
    label: np.ndarray,
    test: Any,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Fit one model and score the test rows.

    Parameters
    ----------
    spec : EstimatorSpec
        The family and seed.
    preset_config : PresetConfig
        Selects the tuned or the published models.
    train, test : ndarray or csr_matrix of shape (row, column)
        Encoded features: dense for tuned models, sparse for published ones.
    label : ndarray of shape (row,)
        Binary labels of `train`.
    weights : ndarray of shape (row,), optional
        Sampling weights of `train`, in any unit.

    Returns
    -------
    ndarray
        The probability of default of each row of `test`.
    """
    weights = normalize_weights(label, weights)
    if not preset_config.tuned_models:
        return _fit_predict_published(spec, preset_config, train, label, test, weights)
    if spec.family == "logreg":
        return fit_shrunk_logistic(train, label, weights=weights).predict_probability(test)
    if spec.family == "hgb":
        return _fit_predict_boosting(spec.seed, train, label, test, weights)
    return _fit_predict_forest(spec.seed, preset_config.forest_trees, train, label, test, weights)


def _fit_predict_published(
    spec: EstimatorSpec,
    preset_config: PresetConfig,
    train: sparse.csr_matrix,
    label: np.ndarray,
    test: sparse.csr_matrix,
    weights: np.ndarray | None,
) -> np.ndarray:
    estimator = build_published_estimator(spec, preset_config.forest_trees)
    if spec.family == "logreg":
        return estimator.fit(train, label, sample_weight=weights).predict_proba(test)[:, 1]
    # Trees scan one column at a time, so dense column-major input is much the fastest.
    dtype = np.float32 if spec.family == "rf" else np.float64
    batches = (
        test[start : start + PREDICTION_BATCH_SIZE].astype(dtype).toarray()
        for start in range(0, test.shape[0], PREDICTION_BATCH_SIZE)
    )
    with limit_openmp_threads():
        estimator.fit(train.astype(dtype).toarray(order="F"), label, sample_weight=weights)
        return np.concatenate([estimator.predict_proba(batch)[:, 1] for batch in batches])


def _fit_predict_boosting(
    seed: int, train: np.ndarray, label: np.ndarray, test: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    train_bins, test_bins = bin_features(train, test)
    minority_count = np.bincount(label).min()
    settings = BoostingSettings(
        round_count=int(np.clip(np.sqrt(minority_count) * 1.2, 10, 80)),
        depth=2 if minority_count < LARGE_SAMPLE_DEFAULT_COUNT else 3,
        learning_rate=0.15,
        min_leaf_size=int(np.clip(len(label) // 100, 10, 200)),
        l2_penalty=20.0,
    )
    row_weights = np.ones(len(label)) if weights is None else weights
    if minority_count >= LARGE_SAMPLE_DEFAULT_COUNT:
        (model,) = fit_boosted_trees(train_bins, label, row_weights[None], settings, seed)
        return expit(model.predict_log_odds(test_bins))
    # With few defaults no fixed number of rounds is calibrated, so the scale is learnt out of fold.
    is_held_out = assign_stratified_folds(label, CALIBRATION_FOLD_COUNT) == np.c_[:CALIBRATION_FOLD_COUNT]
    held_out_log_odds = np.zeros(len(label))
    model, *fold_models = fit_boosted_trees(
        train_bins, label, np.vstack([row_weights, row_weights * ~is_held_out]), settings, seed
    )
    for fold_model, rows in zip(fold_models, is_held_out, strict=True):
        held_out_log_odds[rows] = fold_model.predict_log_odds(train_bins.compress(rows, axis=1))
    return _calibrate_log_odds(held_out_log_odds, label, model.predict_log_odds(test_bins), weights)


def _fit_predict_forest(
    seed: int,
    tree_count: int,
    train: np.ndarray,
    label: np.ndarray,
    test: np.ndarray,
    weights: np.ndarray | None,
) -> np.ndarray:
    """Fit pruned trees on small subsamples, and calibrate them on out-of-bag rows."""
    rng = np.random.default_rng(seed)
    train_bins, test_bins = bin_features(train, test)
    minority_share = min(label.mean(), 1 - label.mean())
    rows_per_tree = min(int(np.clip(DEFAULTS_PER_TREE / minority_share, *ROWS_PER_TREE)), len(label) // 2)
    # Each subsample takes one row from each of `rows_per_tree` consecutive blocks, so it is sorted.
    bounds = np.arange(rows_per_tree + 1) * len(label) // rows_per_tree
    samples = bounds[:-1] + (rng.random((tree_count, rows_per_tree)) * np.diff(bounds)).astype(np.intp)
    min_leaf_size = int(np.clip(12 / minority_share, 5, max(5, rows_per_tree // 10)))
    trees, rates = fit_forest(
        train_bins, label, samples, min_leaf_size=min_leaf_size, rng=rng, weights=weights
    )
    rows = np.sort(rng.choice(len(label), min(len(label), MAX_CALIBRATION_ROW_COUNT), replace=False))
    blocks = np.searchsorted(bounds, rows, side="right") - 1
    votes, vote_counts = np.zeros((2, len(rows)), dtype=np.float32)
    for sample, tree_rates, leaves in zip(
        samples, rates, trees.find_leaves(train_bins.take(rows, axis=1)), strict=True
    ):
        is_out_of_bag = sample.take(blocks) != rows
        votes += tree_rates.take(leaves) * is_out_of_bag
        vote_counts += is_out_of_bag
    has_votes = vote_counts > 0
    return _calibrate_log_odds(
        _to_log_odds(votes[has_votes] / vote_counts[has_votes]),
        label[rows[has_votes]],
        _to_log_odds(trees.sum_leaf_values(rates, test_bins) / tree_count),
        select_weights(weights, rows[has_votes]),
    )


def _to_log_odds(votes: np.ndarray) -> np.ndarray:
    return to_log_odds(0.001 + 0.998 * votes)


def _calibrate_log_odds(
    held_out_log_odds: np.ndarray, label: np.ndarray, log_odds: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    slope = fit_logistic(held_out_log_odds[:, None], label, weights=weights, penalty=1e-3).coefficients[1]
    slope = max(slope, 0.05)  # A model with no signal is flattened, never inverted.
    return expit(
        slope * log_odds + estimate_level_shift(label, slope * held_out_log_odds, weights=weights).value
    )
