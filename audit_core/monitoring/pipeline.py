"""Run a review: the audit, then the population check, recalibration, segments and timeline."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from audit_core.audit.contexts import build_transfer_contexts, find_largest_segments
from audit_core.audit.covariate_shift import DOMAIN_ESTIMATOR
from audit_core.audit.evaluation_plan import FitRole
from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, Layer, MetricName
from audit_core.audit.result import Audit, Band, Limitation, LimitationCode
from audit_core.base import Estimate
from audit_core.errors import ErrorCode, InputError
from audit_core.execution import TaskExecutor
from audit_core.ingestion.inference.leakage import find_new_leaks
from audit_core.ingestion.quality.special_values import restore_detected_values
from audit_core.ingestion.quality.vintages import check_locked_vintages
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.development import mask_development_rows, suggest_reference
from audit_core.loans.schema import normalize_name
from audit_core.loans.vintages import (
    ALL_LOANS,
    check_source,
    select_vintage_rows,
    suggest_target,
)
from audit_core.modeling.scorers import ColumnScorer
from audit_core.modeling.shared_results import compute_shared_result
from audit_core.modeling.training import build_fit_tasks, fit_training_specs
from audit_core.monitoring.backtest_result import ScoreSummary
from audit_core.monitoring.borrower_mix import estimate_benchmark_mix, estimate_score_mix
from audit_core.monitoring.early_warning.pipeline import apply_early_warning, assess_early_warning
from audit_core.monitoring.fault_attribution import (
    attribute_alarm,
    exclude_faulty_features,
    qualify_audit,
    qualify_timeline,
    qualify_verdict,
)
from audit_core.monitoring.inputs import DEFAULT_BENCHMARK, MonitoringInputs
from audit_core.monitoring.maturity_result import RateDecomposition
from audit_core.monitoring.new_groups import evaluate_new_groups
from audit_core.monitoring.partial_result import PartialReview
from audit_core.monitoring.performance.pipeline import analyze_performance
from audit_core.monitoring.population import describe_population, update_forecast
from audit_core.monitoring.population_result import Population
from audit_core.monitoring.rate_decomposition import decompose_rate_change
from audit_core.monitoring.recalibration import (
    MIN_RECALIBRATION_DEFAULT_COUNT,
    evaluate_recalibrations,
)
from audit_core.monitoring.recommendation import decide_verdicts
from audit_core.monitoring.replication import check_replication
from audit_core.monitoring.result import (
    Recalibration,
    Review,
    SegmentMetrics,
)
from audit_core.monitoring.score_attribution import analyze_model_file
from audit_core.monitoring.segments import compute_segment_metrics
from audit_core.monitoring.shift_classification import classify_shifts
from audit_core.monitoring.timeline import build_timeline
from audit_core.monitoring.validation.pipeline import backtest_score, validate_model, validate_score_alone
from audit_core.monitoring.validation.status import apply_model_status
from audit_core.monitoring.verdict import Cause
from audit_core.parallel import map_in_threads
from audit_core.protocol import Protocol


@dataclass(frozen=True)
class _RecalibrationOutcome:
    """Either a `recalibration`, or the `limitation` that prevents one."""

    recalibration: Recalibration | None = None
    limitation: Limitation | None = None


def complete_protocol(loans: LoanDataset, protocol: Protocol) -> Protocol:
    """Return `protocol` with its vintages, segments and features filled in and validated against `loans`.

    Raises `InputError` if the loans have no label or feature, or a setting does not match them.
    """
    loans.require_label()
    target = protocol.target or suggest_target(loans, protocol.source)
    source = protocol.source or suggest_reference(loans, target, protocol.development)
    rows = select_vintage_rows(loans, source)
    segments = protocol.segments or find_largest_segments(loans, rows)
    if protocol.segments and loans.schema.segment:
        levels_by_key = {
            normalize_name(level): level for level in loans.get_column(loans.schema.segment).cat.categories
        }
        source_segment, target_segment = (
            levels_by_key.get(normalize_name(name), name) for name in protocol.segments
        )
        segments = source_segment, target_segment
    build_transfer_contexts(loans, protocol.apply_settings(source=source, target=target, segments=segments))
    check_source(loans, source, rows)
    if protocol.development:
        mask_development_rows(loans, protocol.development)
    features = tuple(loans.select_features(protocol.features).features.columns)
    if not features and loans.score is None:
        raise InputError("No column is left to use as a feature.", code=ErrorCode.INSUFFICIENT_DATA)
    completed = protocol.apply_settings(source=source, target=target, segments=segments, features=features)
    MonitoringInputs.from_loans(loans, completed)
    return completed


def review_loans(loans: LoanDataset, protocol: Protocol, executor: TaskExecutor) -> Review:
    """Compute every figure of a review, and decide its verdicts.

    Parameters
    ----------
    loans : LoanDataset
        All loans.
    protocol : Protocol
        The result of `complete_protocol`.
    executor : TaskExecutor
        Runs and caches the fits, and reports progress.

    Returns
    -------
    Review
        The result to store.

    Raises
    ------
    RunCancelledError
        If the run is cancelled.
    """
    return _add_verdicts(_measure_loans(loans, protocol, executor), protocol)


def diagnose_loans(loans: LoanDataset, protocol: Protocol, executor: TaskExecutor) -> Review:
    """Return the diagnoses of `review_loans` for the same arguments, without the later stages.

    There is no positive control, and so no all-clear. The actions rest on no test of a recalibration.
    """
    _, _, review = _run_diagnosis(loans, protocol, executor, with_control=False)
    return _add_verdicts(review, protocol)


def _add_verdicts(review: Review, protocol: Protocol) -> Review:
    verdicts = [qualify_verdict(verdict, review) for verdict in decide_verdicts(review, protocol.thresholds)]
    verdicts = [apply_early_warning(verdict, review.early_warning) for verdict in verdicts]
    if review.early_warning and review.early_warning.is_raised:
        verdicts[0] = verdicts[0].copy_with(warning_status=review.early_warning.status)
    verdicts = apply_model_status(verdicts, review)
    main_verdict = verdicts[0]
    if (
        main_verdict.warning_status
        and main_verdict.status != Band.ADVERSE
        and main_verdict.cause not in (Cause.DATA_FAULT, Cause.NEW_GROUP)
    ):
        verdicts = [main_verdict.copy_with(cause=Cause.EARLY_DELINQUENCY), *verdicts[1:]]
    timeline = [
        period.apply_verdict(verdicts[0]) if period.role == "target" else period for period in review.timeline
    ]
    return review.copy_with(verdicts=verdicts, timeline=timeline)


def _run_diagnosis(
    loans: LoanDataset, protocol: Protocol, executor: TaskExecutor, *, with_control: bool
) -> tuple[LoanDataset, MonitoringInputs, Review]:
    """Return the loans before maturity matching, the inputs, and a review with its final diagnoses."""
    executor.begin_stage("Preparing the comparisons", 0.05)
    if protocol.preset == "paper":
        # The paper reads every value as a quantity.
        loans = restore_detected_values(loans)
    loans = loans.select_features(protocol.features)
    findings = check_locked_vintages(loans, protocol.source or ALL_LOANS, protocol.target)
    findings = [*check_replication(loans, protocol), *findings]
    loans = exclude_faulty_features(loans, findings)
    if loans.features.empty and loans.score is not None:
        # Without other features, the benchmarks are trained on the score.
        loans = replace(loans, features=loans.score.to_frame(loans.schema.score))
    inputs = MonitoringInputs.from_loans(loans, protocol)
    if inputs.maturity and inputs.maturity.state == "no_outcomes":
        families = (DEFAULT_BENCHMARK.family,) if inputs.scorer else (inputs.lead_model_id,)
        inputs = MonitoringInputs.from_loans(loans, protocol.copy_with(segments=None, families=families))
        if training_spec := inputs.domain_classifier.training_spec:
            executor.prefetch_tasks(build_fit_tasks([training_spec]))  # The only slow fit without outcomes.
    if executor.report_partial:
        tests = validate_score_alone(inputs, inputs.scorer) if inputs.scorer else []
        executor.report_partial(PartialReview(data_quality=findings, tests=tests))
    executor.begin_stage("Fitting the models", 0.80)
    audit = inputs.run_layers(executor, with_control=with_control)
    review = Review(
        audit=audit,
        lead=inputs.lead_model_id,
        source=loans.count_outcomes(inputs.source),
        features=list(loans.features.columns),
        maturity=inputs.maturity,
        segment_column=loans.schema.segment,
        data_quality=findings,
        fault=attribute_alarm(inputs, audit, findings, executor),
        score=inputs.scorer and _summarize_score(inputs, inputs.scorer, audit),
    )
    if protocol.target:
        probability = inputs.predict_with_lead_model(executor)
        review = review.copy_with(new_groups=evaluate_new_groups(inputs, probability))
    return loans, inputs, qualify_audit(review)


def _measure_loans(original_loans: LoanDataset, protocol: Protocol, executor: TaskExecutor) -> Review:
    loans, inputs, review = _run_diagnosis(original_loans, protocol, executor, with_control=True)
    audit = review.audit
    # It describes the portfolio, so the champion's serves every model.
    performance = compute_shared_result(
        executor, partial(analyze_performance, original_loans, protocol), "performance"
    )
    review = review.copy_with(performance=performance)
    review = review.copy_with(model_file=analyze_model_file(original_loans, protocol))
    if not protocol.target:
        return review.copy_with(segments=_evaluate_segments(inputs, audit, executor))
    executor.begin_stage("Finding the cause and testing recalibrations", 0.90)
    probability = inputs.predict_with_lead_model(executor)
    feature_names = list(original_loans.select_features(protocol.features).features.columns)
    population = _describe_population(inputs, feature_names, probability, audit, executor)
    review = review.copy_with(population=population, segments=_evaluate_segments(inputs, audit, executor))
    review = review.copy_with(tests=validate_model(inputs, review))
    if review.has_ranking_fault:
        target = inputs.target
        review = review.copy_with(
            suspects=find_new_leaks(loans.features, inputs.loans.label, inputs.source, target)
        )
    decomposition = _decompose_rate_change(loans, inputs, audit, executor)
    outcome = _evaluate_recalibration(inputs, review, executor)
    review = review.copy_with(
        waterfall=decomposition, recalibration=outcome.recalibration, no_recalibration=outcome.limitation
    )
    executor.begin_stage("Comparing the other vintages", 1.0)
    timeline = qualify_timeline(build_timeline(loans, inputs, review, executor), loans)
    if review.is_population_check:
        population = update_forecast(population, timeline, loans, probability)
    early_warning = assess_early_warning(loans, inputs, executor)
    return review.copy_with(timeline=timeline, population=population, early_warning=early_warning)


def _split_source_target(inputs: MonitoringInputs, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values[inputs.source], values[inputs.target]


def _describe_population(
    inputs: MonitoringInputs,
    feature_names: list[str],
    probability: np.ndarray,
    audit: Audit,
    executor: TaskExecutor,
) -> Population:
    loans, source = inputs.loans, inputs.source
    population = describe_population(
        loans,
        feature_names,
        probability,
        (inputs.protocol.source or ALL_LOANS, str(inputs.protocol.target)),
        in_domain_slope=MetricIndex(audit.measures).get_estimate(
            ContextName.IN_DOMAIN, inputs.lead_model_id, MetricName.SLOPE
        ),
    )

    def describe_features() -> dict[str, Any]:
        classifier, separability = inputs.domain_classifier, Estimate()
        if classifier.training_spec:
            predictions = fit_training_specs({FitRole.DOMAIN: classifier.training_spec}, executor)
            separability = classifier.estimate_separability(predictions[FitRole.DOMAIN][DOMAIN_ESTIMATOR])
        shifts = classify_shifts(population.features, loans, source, inputs.protocol)
        return {"separability": separability, "features": shifts}

    # The features describe the portfolio, so the champion's results serve every model.
    return population.copy_with(
        **compute_shared_result(executor, describe_features, "features", list(loans.features))
    )


def _decompose_rate_change(
    original_loans: LoanDataset, inputs: MonitoringInputs, audit: Audit, executor: TaskExecutor
) -> RateDecomposition | None:
    assert inputs.maturity is not None
    if Layer.TRANSFER in audit.contexts[ContextName.TEMPORAL].not_assessable:
        return None
    loans = inputs.loans
    source, target = loans.select_labelled(inputs.source), loans.select_labelled(inputs.target)
    if inputs.scorer:
        probability = inputs.predict_with_lead_model(executor)
        mix_ratio = estimate_score_mix(
            loans, source, target, probability, is_fitted=inputs.scorer.is_rescaled
        )
    else:
        mix_ratio = estimate_benchmark_mix(loans, source, target)
    return decompose_rate_change(
        _split_source_target(inputs, original_loans.label),
        _split_source_target(inputs, inputs.loans.label),
        mix_ratio,
        inputs.maturity,
        weights=(loans.get_weights(inputs.source), loans.get_weights(inputs.target)),
    )


def _evaluate_recalibration(
    inputs: MonitoringInputs, review: Review, executor: TaskExecutor
) -> _RecalibrationOutcome:
    metadata = review.audit.contexts[ContextName.TEMPORAL]
    if limitation := metadata.not_assessable.get(Layer.TRANSFER):
        return _RecalibrationOutcome(limitation=limitation)
    if not metadata.level_assessable:
        return _RecalibrationOutcome(limitation=Limitation(code=LimitationCode.UNEVEN_MATURITY))
    if review.fault and (review.fault.explains_alarm or not review.fault.has_drift):
        return _RecalibrationOutcome(limitation=Limitation(code=LimitationCode.DATA_FAULT))
    if review.suspects:
        return _RecalibrationOutcome(limitation=Limitation(code=LimitationCode.SUSPECTED_LEAK))
    probability = inputs.predict_with_lead_model(executor)[inputs.target]
    diagnosis = review.audit.evaluation.diagnosis[ContextName.TEMPORAL]
    recalibration = evaluate_recalibrations(inputs, probability, diagnosis, executor)
    if recalibration is None:
        limitation = Limitation(
            code=LimitationCode.TOO_FEW_DEFAULTS_PER_HALF, min_count=MIN_RECALIBRATION_DEFAULT_COUNT
        )
    return _RecalibrationOutcome(recalibration, limitation)


def _summarize_score(inputs: MonitoringInputs, scorer: ColumnScorer, audit: Audit) -> ScoreSummary:
    loans = inputs.loans
    column = str(loans.schema.score)
    return ScoreSummary(
        column=column,
        kind=scorer.kind,
        rises_with_risk=scorer.sign > 0,
        mapped=scorer.is_rescaled,
        backtests=backtest_score(inputs, scorer, audit),
        raw_rates=_compute_raw_rates(inputs, scorer),
    )


def _compute_raw_rates(inputs: MonitoringInputs, scorer: ColumnScorer) -> dict[str, float]:
    if not scorer.is_rescaled or scorer.kind not in ("pd", "percent"):
        return {}
    unscaled = replace(scorer, is_rescaled=False)
    source = inputs.loans.select_labelled(inputs.source)
    return {
        context.name: float(
            np.average(unscaled.predict_rows(source, rows), weights=inputs.loans.get_weights(rows))
        )
        for context in inputs.contexts
        if len(rows := inputs.loans.select_labelled(context.target))
    }


def _evaluate_segments(
    inputs: MonitoringInputs, audit: Audit, executor: TaskExecutor
) -> dict[str, list[SegmentMetrics]]:
    """Evaluate each column's groups on the target or, for a scorer without a target, on the source."""
    loans, context = inputs.loans, ContextName.TEMPORAL if inputs.protocol.target else ContextName.IN_DOMAIN
    if not audit.curves.get(context) or (context == ContextName.IN_DOMAIN and not inputs.scorer):
        return {}
    rows = loans.select_labelled(
        select_vintage_rows(loans, inputs.protocol.target or inputs.protocol.source or ALL_LOANS)
    )
    evaluate_column = partial(
        compute_segment_metrics,
        label=loans.get_labels(rows),
        weights=loans.get_weights(rows),
        probability=inputs.predict_with_lead_model(executor)[rows],
        protocol=inputs.protocol,
        overall_auroc=MetricIndex(audit.measures)
        .get_estimate(context, inputs.lead_model_id, MetricName.AUROC)
        .value,
        level_assessable=inputs.maturity is None or inputs.maturity.level_assessable,
    )
    columns = pd.concat([loans.features, loans.groups], axis=1).iloc[rows]
    names = sorted(columns.columns, key=lambda name: name != loans.schema.segment)
    groups = map_in_threads(evaluate_column, [columns[name] for name in names], row_count=len(rows))
    return dict(zip(names, groups, strict=True))
