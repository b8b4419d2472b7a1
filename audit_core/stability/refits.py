"""One refit and its SHAP values, checked against the model's own output."""

import threading
from typing import Any

import numpy as np
lazy from sklearn.base import clone, is_classifier
lazy from sklearn.ensemble import RandomForestClassifier
lazy from sklearn.frozen import FrozenEstimator
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.utils import get_tags
lazy from sklearn.utils.validation import has_fit_parameter

from audit_core.errors import ErrorCode, InputError
from audit_core.metrics.weighting import select_weights
from audit_core.modeling.trees.attribution import compute_tree_shap
from audit_core.modeling.trees.boosting import BoostingSettings, fit_boosted_trees
from audit_core.modeling.trees.ensemble import bin_features
from audit_core.parallel import limit_openmp_threads
from audit_core.protocol import ModelFamily

ADDITIVITY_TOLERANCE = 1e-4
BACKGROUND_ROW_COUNT = 20
# Encoded values are multiples of 1 / GRID_SCALE.
GRID_SCALE = 8
_import_lock = threading.Lock()


def build_default_estimator(model_id: ModelFamily, label: np.ndarray) -> Any:
    """Return the unfitted model of `model_id`, with a leaf size scaled to the length of `label`."""
    if model_id == "logreg":
        return LogisticRegression(alpha=100, solver="newton-cholesky")
    min_leaf_size = int(np.clip(len(label) // 500, 10, 50))
    if model_id == "rf":
        return RandomForestClassifier(
            30, max_depth=6, min_samples_leaf=min_leaf_size, max_samples=0.5, random_state=0
        )
    return BoostingSettings(round_count=60, depth=4, learning_rate=0.2, min_leaf_size=min_leaf_size)


def check_estimator(estimator: Any, train: np.ndarray, label: np.ndarray) -> None:
    """Check that a user's `estimator` can be refitted on the encoded `train` and `label`, and explained.

    Raises
    ------
    InputError
        If it is no classifier instance, is frozen, fails to fit, or ignores every feature.
    """

    def build_error(reason: str) -> InputError:
        return InputError(
            f"The estimator {type(estimator).__name__} {reason}", code=ErrorCode.INVALID_SETTING
        )

    if (
        isinstance(estimator, type)
        or not hasattr(estimator, "__sklearn_tags__")
        or not is_classifier(estimator)
    ):
        raise build_error("is not an instance of a scikit-learn classifier.")
    if any(isinstance(part, FrozenEstimator) for part in (estimator, *estimator.get_params().values())):
        raise build_error(
            "is or contains a FrozenEstimator, which ignores fit(), so every refit would be identical. "
            "Pass the classifier that it wraps."
        )
    try:
        values = refit_and_explain(estimator, train, label, train[-BACKGROUND_ROW_COUNT:], None)
    except Exception as error:  # A third-party estimator may raise any type.
        raise build_error(
            f"could not be fitted and explained on the encoded features, a numeric array without column "
            f"names: {error}"
        ) from error
    if not values.any():
        raise build_error("predicts the same value for every loan, so it has no SHAP values to compare.")


def refit_and_explain(
    estimator: Any,
    train: np.ndarray,
    label: np.ndarray,
    held_out: np.ndarray,
    seed: int | None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Fit `estimator` anew and compute SHAP values on held-out rows.

    Parameters
    ----------
    estimator : scikit-learn classifier or BoostingSettings
        The model to fit.
    train, held_out : ndarray of shape (row, column)
        Encoded features.
    label : ndarray of shape (row,)
        Binary labels of `train`.
    seed : int or None
        The seed of the bootstrap resample. None fits on all rows.
    weights : ndarray of shape (row,), optional
        Sampling weights. If `estimator` takes no `sample_weight`, rows are drawn in proportion to them.

    Returns
    -------
    ndarray
        SHAP values, with the shape of `held_out`.
    """
    rng, fit_options = np.random.default_rng(seed or 0), {}
    rows = np.arange(len(label)) if seed is None else rng.integers(len(label), size=len(label))
    if isinstance(estimator, BoostingSettings):
        row_weights = np.bincount(rows, select_weights(weights, rows), len(label))
        return _explain_boosted_trees(estimator, train, label, held_out, row_weights, seed or 0)
    if get_tags(estimator).input_tags.positive_only:
        minimum = train.min(axis=0)
        train, held_out = (
            (x.clip(minimum, train.max(axis=0)) - minimum) * GRID_SCALE for x in (train, held_out)
        )
    if weights is not None and has_fit_parameter(estimator, "sample_weight"):
        fit_options["sample_weight"] = weights[rows]
    elif weights is not None:
        rows = rng.choice(len(label), len(label), p=weights / weights.sum())
    with limit_openmp_threads():
        model = clone(estimator).fit(train[rows], label[rows], **fit_options)
        return compute_shap_values(model, held_out, background=train)[0].astype(np.float32)


def _explain_boosted_trees(
    settings: BoostingSettings,
    train: np.ndarray,
    label: np.ndarray,
    held_out: np.ndarray,
    weights: np.ndarray,
    seed: int,
) -> np.ndarray:
    rows = np.flatnonzero(weights)
    train_bins, held_out_bins = bin_features(train[rows], held_out)
    (model,) = fit_boosted_trees(train_bins, label[rows], weights[None, rows], settings, seed)
    values, base_value = compute_tree_shap(model, held_out_bins, train_bins, weights[rows])
    _check_additivity(model, values.sum(axis=1) + base_value, model.predict_log_odds(held_out_bins))
    return values


def compute_shap_values(model: Any, rows: np.ndarray, *, background: np.ndarray) -> tuple[np.ndarray, float]:
    """Compute SHAP values, in log-odds if the model has a decision function.

    Parameters
    ----------
    model : scikit-learn classifier
        A fitted model.
    rows, background : ndarray of shape (row, column)
        The encoded rows to explain, and the reference sample.

    Returns
    -------
    values : ndarray
        With the shape of `rows`.
    base_value : float
        The expected model output.

    Raises
    ------
    RuntimeError
        If the values do not sum to the model output within `ADDITIVITY_TOLERANCE`.
    """
    with _import_lock:
        import shap

    def predict_output(x: np.ndarray) -> np.ndarray:
        if hasattr(model, "decision_function"):
            return model.decision_function(x)
        return model.predict_proba(x)[:, 1] if hasattr(model, "predict_proba") else model.predict(x)

    if hasattr(model, "coef_") and hasattr(model, "decision_function"):
        centre = background.mean(axis=0, dtype=float)
        values, base_value = (rows - centre) * np.ravel(model.coef_), predict_output(centre[None])[0]
    elif shap.TreeExplainer.supports_model_with_masker(model, None):
        explainer = shap.TreeExplainer(model)
        values = explainer.shap_values(rows, check_additivity=False)
        values, base_value = (
            values[..., 1] if values.ndim == 3 else values,
            np.ravel(explainer.expected_value)[-1],
        )
    else:
        masker = shap.maskers.Independent(background[:BACKGROUND_ROW_COUNT].astype(float))
        explanation = shap.PermutationExplainer(predict_output, masker, seed=0)(
            rows, max_evals=2 * rows.shape[1] + 1, silent=True
        )
        values, base_value = explanation.values, explanation.base_values[0]
    _check_additivity(model, values.sum(axis=1) + base_value, predict_output(rows))
    return values, float(base_value)


def _check_additivity(model: Any, shap_totals: np.ndarray, output: np.ndarray) -> None:
    if not (error := np.abs(shap_totals - output).max()) <= ADDITIVITY_TOLERANCE:
        raise RuntimeError(f"SHAP values differ from the output of {type(model).__name__} by {error:.2g}.")
