"""Layer 5: inject a known drift into a copy of the labels, to measure the audit's power."""

import numpy as np
import pandas as pd

from audit_core.audit.result import CONTROL_LEVELS, Direction, name_control_context
from audit_core.errors import ErrorCode, InputError
from audit_core.loans.schema import normalize_name
from audit_core.metrics.ranking import estimate_auroc
from audit_core.metrics.weighting import select_weights
from audit_core.protocol import Protocol

PUBLISHED_CONTROL_FEATURES = {"dti_n": 1, "fico_n": -1}
MAX_CONTROL_CORRELATION = 0.7
SAMPLE_SIZE = 50_000


def select_control_features(
    source: pd.DataFrame,
    label: np.ndarray,
    requested_names: tuple[str, str] | None,
    *,
    weights: np.ndarray | None = None,
) -> dict[str, int]:
    """Select the two numeric features that define the injected drift.

    Parameters
    ----------
    source : DataFrame of shape (n_source, n_features)
        The source's features.
    label : ndarray of shape (n_source,)
        The source's 0/1 outcomes.
    requested_names : tuple[str, str] | None
        By default, the published pair or else the two strongest features that are not highly correlated.
    weights : ndarray of shape (n_source,), optional
        Sampling weights.

    Returns
    -------
    dict[str, int]
        Each feature's sign: 1 if risk rises with it, else -1. Empty if there is no such pair.

    Raises
    ------
    InputError
        If a requested name is not a numeric feature.
    """
    step = len(label) // SAMPLE_SIZE + 1
    numeric_features, label = source.select_dtypes("number").iloc[::step], label[::step]
    weights = select_weights(weights, np.s_[::step])
    names_by_key = {normalize_name(name): name for name in numeric_features.columns}
    if requested_names is None and PUBLISHED_CONTROL_FEATURES.keys() <= names_by_key.keys():
        return {names_by_key[key]: sign for key, sign in PUBLISHED_CONTROL_FEATURES.items()}
    numeric_features = numeric_features.fillna(numeric_features.median()).fillna(0)
    signed_auc = pd.Series(
        {
            name: estimate_auroc(label, column.to_numpy(), weights=weights).value - 0.5
            for name, column in numeric_features.items()
        }
    )
    if requested_names:
        if unknown := [name for name in requested_names if normalize_name(name) not in names_by_key]:
            raise InputError(
                f"The control feature '{unknown[0]}' is not a numeric feature.",
                code=ErrorCode.INVALID_SETTING,
                feature=unknown[0],
            )
        pair = [names_by_key[normalize_name(name)] for name in requested_names]
    else:
        ranked_names = list(
            signed_auc[signed_auc.abs() > 0].abs().sort_values(ascending=False, kind="stable").index
        )
        ranks = numeric_features[ranked_names].rank()
        uncorrelated_names = (
            name
            for name in ranked_names[1:]
            if abs(ranks[name].corr(ranks[ranked_names[0]])) < MAX_CONTROL_CORRELATION
        )
        pair = [ranked_names[0], second] if (second := next(uncorrelated_names, None)) else []
    return {name: 1 if signed_auc[name] >= 0 else -1 for name in pair}


def inject_label_drift(
    target: pd.DataFrame,
    label: np.ndarray,
    signs: dict[str, int],
    protocol: Protocol,
    *,
    weights: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Replace a share of the labels by labels that the control features determine.

    Parameters
    ----------
    target : DataFrame of shape (n_target, n_features)
        The target's features.
    label : ndarray of shape (n_target,)
        The target's 0/1 outcomes.
    signs : dict[str, int]
        The result of `select_control_features`.
    protocol : Protocol
        Its preset decides whether the reversed direction is included.
    weights : ndarray of shape (n_target,), optional
        Sampling weights. The injected labels keep the weighted default rate.

    Returns
    -------
    dict[str, np.ndarray]
        The labels for each direction and level, by context name. Empty if the features are constant.
    """
    standardised = [
        sign * (target[name] - target[name].mean()) / target[name].std() for name, sign in signs.items()
    ]
    risk = np.nansum(standardised, axis=0)
    if not np.ptp(risk) > 0:
        return {}
    order = np.random.default_rng(0).permutation(len(label))
    directions: dict[Direction, np.ndarray] = {"reinforcing": risk}
    if protocol.preset_config.reversing_control:
        directions["reversed"] = -risk
    injected_labels = {}
    for direction, risk_score in directions.items():
        synthetic = np.zeros_like(label)
        riskiest_first, default_count = np.argsort(-risk_score, kind="stable"), label.sum()
        if weights is not None:
            default_count = np.searchsorted(np.cumsum(weights[riskiest_first]), weights @ label) + 1
        synthetic[riskiest_first[:default_count]] = 1
        for level, share in CONTROL_LEVELS.items():
            rows, mixed_label = order[: round(share * len(label))], label.copy()
            mixed_label[rows] = synthetic[rows]
            injected_labels[name_control_context(direction, level)] = mixed_label
    return injected_labels
