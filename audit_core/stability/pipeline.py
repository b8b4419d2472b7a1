"""The whole feature-stability analysis, on a portfolio's development window."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from audit_core.datasets.lendingclub import derive_features
from audit_core.errors import ErrorCode, InputError
from audit_core.execution import TaskExecutor
from audit_core.ingestion.quality.vintages import check_locked_vintages
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import (
    ALL_LOANS,
    check_disjoint,
    check_source,
    format_preceding_range,
    select_vintage_rows,
)
from audit_core.modeling.splits import split_stratified
from audit_core.modeling.training import count_minority_class
from audit_core.protocol import Protocol
from audit_core.stability.cohorts import build_cohort_axes
from audit_core.stability.marginal import MarginalAnalysis
from audit_core.stability.out_of_time import (
    estimate_rank_correlation,
    find_moved_features,
    split_target_rows,
    validate_out_of_time,
)
from audit_core.stability.refits import build_default_estimator, check_estimator
from audit_core.stability.result import (
    MarginalStability,
    OutOfTime,
    Selection,
    SkipReason,
    Stability,
    classify_features,
    filter_eligible_features,
    find_ineligible_status,
)
from audit_core.stability.selection import FeatureSelector
from audit_core.stability.shap import (
    EXPLAINED_ROW_COUNT,
    ModelInput,
    compute_shap_stability,
    find_near_duplicates,
)
from audit_core.stability.weighting import get_normalized_weights

# Refits and selection use a stratified sample of this size; the marginal analysis uses every loan.
MAX_MODEL_ROW_COUNT = 50_000
MIN_STABILITY_DEFAULT_COUNT = 50
MIN_NON_MODAL_ROW_COUNT = 10


def complete_protocol(loans: LoanDataset, protocol: Protocol) -> Protocol:
    """Return `protocol` with its source and features resolved against `loans`.

    The source is the development window. It defaults to all loans before the target, or to all loans.

    Raises
    ------
    InputError
        If the label or a column is missing, or the source overlaps the target or has too few defaults.
    """
    loans.require_label()
    source = protocol.source or (
        format_preceding_range(loans, protocol.target) if protocol.target else ALL_LOANS
    )
    rows = select_vintage_rows(loans, source)
    if protocol.target:
        check_disjoint(loans, source, protocol.target)
    check_source(loans, source, rows, min_default_count=MIN_STABILITY_DEFAULT_COUNT)
    build_cohort_axes(loans, loans.select_labelled(rows), protocol.stability.cohort_columns)
    return protocol.apply_settings(
        source=source, features=tuple(loans.select_features(protocol.features).features.columns)
    )


def analyse_stability(
    loans: LoanDataset, protocol: Protocol, executor: TaskExecutor, *, estimator: Any = None
) -> Stability:
    """Run the marginal analysis, feature selection, SHAP refits and out-of-time validation.

    Parameters
    ----------
    loans : LoanDataset
        The portfolio.
    protocol : Protocol
        The output of `complete_protocol`.
    executor : TaskExecutor
        Runs the refits and receives progress.
    estimator : scikit-learn classifier, optional
        Replaces the protocol's model in the refits.

    Returns
    -------
    Stability
        The aggregate results.

    Raises
    ------
    InputError
        If no feature varies in the development window, or `estimator` cannot be refitted and explained.
    """
    executor.begin_stage("Preparing the features", 0.05)
    loans = loans.select_features(protocol.features)
    findings = check_locked_vintages(loans, protocol.source or ALL_LOANS, protocol.target)
    derived = derive_features(loans.features)
    loans = replace(loans, features=loans.features.join(derived))
    rows = loans.select_labelled(select_vintage_rows(loans, protocol.source or ALL_LOANS))
    features, label = loans.features.iloc[rows], loans.get_labels(rows)
    skipped = {
        name: SkipReason.EMPTY if features[name].isna().all() else SkipReason.NEAR_CONSTANT
        for name in features.columns
        if len(rows) - features[name].value_counts(dropna=False).max() < MIN_NON_MODAL_ROW_COUNT
    }
    features = features.drop(columns=list(skipped))
    if features.empty:
        raise InputError("No feature varies in the development window.", code=ErrorCode.INSUFFICIENT_DATA)
    names = list(features.columns)
    model_rows = rows[_sample_model_rows(label)] if len(rows) > MAX_MODEL_ROW_COUNT else rows
    train_rows, held_out_rows = (model_rows[part] for part in split_stratified(loans.get_labels(model_rows)))
    screening_future = executor.start_local_work(
        partial(_screen_features, loans, rows, names, (train_rows, held_out_rows), protocol)
    )
    settings = protocol.stability
    executor.begin_stage("Refitting the model on resampled loans", 0.80)
    if (weights := get_normalized_weights(loans, held_out_rows)) is not None:
        held_out_rows = np.random.default_rng(0).choice(
            held_out_rows, EXPLAINED_ROW_COUNT, p=weights / weights.sum()
        )
    train, held_out = (loans.features.iloc[part][names] for part in (train_rows, held_out_rows))
    model_input = ModelInput.from_frames(
        train, loans.get_labels(train_rows), held_out, get_normalized_weights(loans, train_rows)
    )
    groups = find_near_duplicates(train, model_input)
    if estimator is None:
        estimator = build_default_estimator(settings.model, model_input.label)
    else:
        check_estimator(estimator, model_input.train, model_input.label)
    shap = compute_shap_stability(model_input, estimator, settings.refits, groups, executor)
    screening = screening_future.result()
    marginal = screening.marginal
    statuses = classify_features(marginal, shap, screening.out_of_time)
    executor.begin_stage("Refitting the model on the recommended set", 1.0)
    recommended = filter_eligible_features(screening.filtered_selection.selected, statuses)
    core = (
        compute_shap_stability(
            model_input.select_columns(recommended), estimator, settings.refits, groups, executor
        )
        if recommended
        else None
    )
    return Stability(
        data_quality=findings,
        loans=len(rows),
        defaults=int(loans.get_labels(rows).sum()),
        model_loans=len(model_rows),
        axes=screening.analysis.axis_names,
        pool_sizes=screening.analysis.sizes,
        marginal=marginal,
        shap=shap,
        core=core,
        selection=screening.selection,
        filtered_selection=screening.filtered_selection,
        statuses=statuses,
        axis_correlation=estimate_rank_correlation(
            [marginal[n].complexity for n in names], [shap.usage[n].complexity for n in names]
        ),
        out_of_time=screening.out_of_time,
        derived=[name for name in derived.columns if name in names],
        skipped=skipped,
    )


@dataclass(frozen=True)
class _Screening:
    """The results that need no refit."""

    analysis: MarginalAnalysis
    marginal: dict[str, MarginalStability]
    out_of_time: OutOfTime | None
    selection: Selection
    filtered_selection: Selection


def _screen_features(
    loans: LoanDataset,
    rows: np.ndarray,
    names: list[str],
    model_rows: tuple[np.ndarray, np.ndarray],
    protocol: Protocol,
) -> _Screening:
    """Test `names` on the development `rows`, and select among them on the (train, held-out) `model_rows`."""
    analysis = MarginalAnalysis(loans, rows, names, protocol)
    marginal = {name: analysis.describe_feature(name) for name in names}
    target_rows = select_vintage_rows(loans, protocol.target) if protocol.target else rows[:0]
    out_of_time = validate_out_of_time(loans, target_rows, analysis, marginal) if protocol.target else None
    filter_rows, scoring_rows = split_target_rows(loans, target_rows)
    moved = find_moved_features(loans, filter_rows, analysis)
    train_rows, held_out_rows = model_rows
    selector = _build_selector(
        loans,
        names,
        train_rows,
        scoring_rows if len(scoring_rows) else held_out_rows,
        protocol.stability.selector,
    )
    ineligible = [name for name in names if find_ineligible_status(marginal[name], name in moved)]
    selection = selector.select_features()
    filtered_selection = selector.select_features(excluded=ineligible) if ineligible else selection
    return _Screening(analysis, marginal, out_of_time, selection, filtered_selection)


def _build_selector(
    loans: LoanDataset,
    names: list[str],
    train_rows: np.ndarray,
    scoring_rows: np.ndarray,
    model_id: str,
) -> FeatureSelector:
    rows = np.r_[train_rows, scoring_rows]
    train, held_out = np.split(np.arange(len(rows)), [len(train_rows)])
    return FeatureSelector(
        pd.DataFrame({name: loans.get_coded_column(name).iloc[rows] for name in names}),
        loans.get_labels(rows),
        train,
        held_out,
        model_id,
        weights=get_normalized_weights(loans, rows),
        special_values={name: loans.list_special_values(name) for name in names},
    )


def _sample_model_rows(label: np.ndarray) -> np.ndarray:
    """Return a stratified sample of row indices, oversampling a minority class that is too small to fit."""
    rng = np.random.default_rng(0)
    minority_class = int(label.mean() < 0.5)
    minority_row_count = max(
        round(MAX_MODEL_ROW_COUNT * count_minority_class(label) / len(label)),
        min(count_minority_class(label), MAX_MODEL_ROW_COUNT // 10),
    )
    sizes = {minority_class: minority_row_count, 1 - minority_class: MAX_MODEL_ROW_COUNT - minority_row_count}
    return np.sort(
        np.concatenate(
            [
                rng.choice(np.flatnonzero(label == outcome), size, replace=False)
                for outcome, size in sizes.items()
            ]
        )
    )
