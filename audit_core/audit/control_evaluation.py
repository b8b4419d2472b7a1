"""Evaluate the positive control: which injected drifts are detected, and the minimum detectable drift."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import Layer, MetricName
from audit_core.audit.rating import ThresholdEvaluator, round_float_error
from audit_core.audit.result import (
    CONTROL_LEVELS,
    Band,
    ControlAssessment,
    ControlCurve,
    Direction,
    name_control_context,
)
from audit_core.modeling.estimators import is_benchmark

INJECTED_SHARES = [0.0, *CONTROL_LEVELS.values()]


def assess_control(
    metrics: MetricIndex,
    evaluator: ThresholdEvaluator,
    direction: Direction,
    observed_context: str,
    deciding_ids: Sequence[str],
) -> ControlAssessment | None:
    """Assess the positive control in one direction.

    Parameters
    ----------
    metrics : MetricIndex
        The measured metrics.
    evaluator : ThresholdEvaluator
        Rates the metrics.
    direction : Direction
        The direction of the injected drift.
    observed_context : str
        The context whose labels were copied for the injection.
    deciding_ids : Sequence[str]
        The models that decide the verdict.

    Returns
    -------
    ControlAssessment | None
        None if the oracle gap is missing for `observed_context` or for any level.
    """
    control_contexts = [name_control_context(direction, level) for level in CONTROL_LEVELS]
    if not deciding_ids or not all(
        metrics.get_estimate(name, deciding_ids[0], MetricName.ORACLE_GAP).is_known
        for name in (observed_context, *control_contexts)
    ):
        return None
    curves = {
        model_id: _build_curve(metrics, evaluator, model_id, observed_context, control_contexts)
        for model_id in metrics.model_ids
    }
    seed_metrics = MetricIndex(metrics.measures, by_seed=True)
    seed_curves = [
        _build_curve(seed_metrics, evaluator, seed_id, observed_context, control_contexts)
        for seed_id in seed_metrics.model_ids
        if is_benchmark(seed_id)
    ]
    benchmark_curves = [curve for model_id, curve in curves.items() if is_benchmark(model_id)]
    margin = evaluator.protocol.thresholds.control_margin
    floors = {
        model_id: floor
        for model_id in deciding_ids
        if (floor := _interpolate_detection_floor(curves[model_id], margin)) is not None
    }
    floor = min(floors.values(), default=None)
    most_sensitive_ids = [model_id for model_id in deciding_ids if floors.get(model_id) == floor]
    auroc_losses = [
        fmean(
            metrics.get_estimate(observed_context, model_id, MetricName.AUROC).value
            - metrics.get_estimate(name, model_id, MetricName.AUROC).value
            for model_id in most_sensitive_ids
        )
        for name in (observed_context, *control_contexts)
    ]
    level_indexes = range(len(control_contexts))
    baseline_layers = _list_adverse_layers(
        metrics, evaluator, observed_context, observed_context, deciding_ids
    )
    return ControlAssessment(
        curves=curves,
        row_mean=[fmean(curve.margins[i].value for curve in seed_curves) for i in level_indexes],
        family_mean=[fmean(curve.margins[i].value for curve in benchmark_curves) for i in level_indexes],
        detected=[any(curves[model_id].detected[i] for model_id in deciding_ids) for i in level_indexes],
        floor=floor,
        auroc_lost=float(np.interp(floor or INJECTED_SHARES[-1], INJECTED_SHARES, auroc_losses)),
        responded=[
            [
                layer
                for layer in _list_adverse_layers(metrics, evaluator, name, observed_context, deciding_ids)
                if layer not in baseline_layers
            ]
            for name in control_contexts
        ],
    )


def _build_curve(
    metrics: MetricIndex,
    evaluator: ThresholdEvaluator,
    model_id: str,
    observed_context: str,
    control_contexts: Sequence[str],
) -> ControlCurve:
    observed_gap = metrics.get_estimate(observed_context, model_id, MetricName.ORACLE_GAP)
    margins = [
        metrics.get_estimate(name, model_id, MetricName.ORACLE_GAP).subtract_independent(observed_gap)
        for name in control_contexts
    ]
    protocol = evaluator.protocol
    # The order of two margins that are both below the detection threshold is random.
    noise_limit = protocol.thresholds.control_margin if protocol.preset_config.intervals_decide else -np.inf
    is_monotonic = all(lower.value < max(higher.value, noise_limit) for lower, higher in pairwise(margins))
    detected = [
        is_monotonic
        and round_float_error(margin.value) >= protocol.thresholds.control_margin
        and not (protocol.preset_config.intervals_decide and margin.low <= 0)
        for margin in margins
    ]
    return ControlCurve(margins=margins, rising=is_monotonic, detected=detected)


def _interpolate_detection_floor(curve: ControlCurve, min_margin: float) -> float | None:
    if not any(curve.detected):
        return None
    first_index = curve.detected.index(True)
    margin_values = [0.0, *(estimate.value for estimate in curve.margins)][first_index : first_index + 2]
    if margin_values[0] >= min_margin:
        return INJECTED_SHARES[first_index + 1]  # The lower level's interval includes 0.
    return float(np.interp(min_margin, margin_values, INJECTED_SHARES[first_index : first_index + 2]))


def _list_adverse_layers(
    metrics: MetricIndex,
    evaluator: ThresholdEvaluator,
    context: str,
    observed_context: str,
    deciding_ids: Sequence[str],
) -> list[Layer]:
    assessment = evaluator.assess_context(metrics, context, baseline_context=observed_context)
    model_assessments = [assessment.models[model_id] for model_id in deciding_ids]
    bands_by_layer = {
        Layer.TRANSFER: [model.ranking.band for model in model_assessments],
        Layer.CALIBRATION: [model.calibration for model in model_assessments],
        Layer.ASSOCIATION: [assessment.instability.band],
    }
    return [layer for layer, layer_bands in bands_by_layer.items() if Band.ADVERSE in layer_bands]
