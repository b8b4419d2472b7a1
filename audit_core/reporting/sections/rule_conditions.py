"""The conditions of rules A to G as the code applies them, and the estimates that they were applied to."""

from collections.abc import Mapping
from typing import Any

from audit_core.audit.names import Layer, MetricName
from audit_core.audit.rating import ECE, RECALIBRATED_METRICS, SLOPE
from audit_core.audit.result import CONTROL_LEVELS, Clause, OptionalBool
from audit_core.base import Estimate
from audit_core.monitoring.deciding_metric import AUROC_DROP, INSTABILITY
from audit_core.monitoring.verdict import DecidingMetric
from audit_core.protocol import Protocol
from audit_core.reporting import labels
from audit_core.reporting.document import Row, format_interval
from audit_core.reporting.formatting import (
    Formatter,
    format_multiple,
    format_signed,
    format_three_decimals,
    format_two_decimals,
)
from audit_core.reporting.gini import GINI_PER_AUROC
from audit_core.reporting.sections.findings import CHECK_LABELS
from audit_core.reporting.view_model import AuditViewModel


def _format_gini_difference(auroc_difference: float) -> str:
    return format_signed(GINI_PER_AUROC * auroc_difference)


CLAUSE_LABELS: dict[OptionalBool, str] = {True: "Met", False: "Not met", None: "Undetermined"}
METRIC_FORMATS: dict[str, tuple[str, Formatter]] = {
    **{check: (label, format_two_decimals) for check, label in CHECK_LABELS.items()},
    ECE: (CHECK_LABELS[ECE], format_three_decimals),
    AUROC_DROP: ("fall in Gini", _format_gini_difference),
    MetricName.ORACLE_GAP: ("oracle gap", _format_gini_difference),
    MetricName.LEAD_OVER_SCORE: ("Gini lead over your score", _format_gini_difference),
    INSTABILITY: ("instability", format_multiple),
}
CONTROL_CLAUSE_LEVELS = {"missed_medium": "medium", "missed_strong": "strong", "detected_strong": "strong"}


def format_deciding_metric(deciding: DecidingMetric) -> str:
    """Return the name, estimate, interval and model of `deciding`, as a noun phrase."""
    model_suffix = f" for {labels.MODELS[deciding.model].lower()}" if deciding.model else ""
    return _format_metric(deciding.metric, deciding.estimate) + model_suffix


def build_clause_row(view: AuditViewModel, clause: Clause) -> tuple[Row, list[Layer]]:
    """Return the table row of `clause` in the context of `view`, and the layers that hold its evidence."""
    condition, layers = _describe_conditions(view.protocol, has_score=view.review.score is not None)[
        clause.name
    ]
    model_lines = [
        f"{labels.MODELS[model_id]}: "
        + ", ".join([*_list_clause_values(view, clause.name, model_id), CLAUSE_LABELS[holds].lower()])
        for model_id, holds in clause.models.items()
    ]
    return {
        "Condition": condition,
        "Result": CLAUSE_LABELS[clause.holds],
        "Figures": "\n".join(model_lines),
    }, layers


def _describe_conditions(protocol: Protocol, *, has_score: bool) -> dict[str, tuple[str, list[Layer]]]:
    thresholds = protocol.thresholds
    # The protocol states these thresholds in AUROC.
    stable, degraded, small, large, margin = (
        f"{GINI_PER_AUROC * limit:g}"
        for limit in (
            thresholds.auroc_stable,
            thresholds.auroc_degraded,
            thresholds.gap_small,
            thresholds.gap_large,
            thresholds.control_margin,
        )
    )

    def require_interval(requirement: str) -> str:
        return f", with a 95% interval {requirement}" if protocol.preset_config.intervals_decide else ""

    def describe_detection(level: str, verb: str) -> tuple[str, list[Layer]]:
        order_clause = ", or both stay under that margin" if protocol.preset_config.intervals_decide else ""
        return (
            f"Drift injected into {CONTROL_LEVELS[level]:.0%} of loans is {verb}. To be detected, it must "
            f"widen the oracle gap by {margin} of Gini or more{require_interval('above 0')}, "
            f"and each higher level must widen it more than the one before{order_clause}"
        ), [Layer.CONTROL]

    large_gap = f"The oracle gap in Gini is {large} or more" + require_interval(
        f"that starts at {small} or more"
    )
    limits = (
        f"ECE over {thresholds.ece:g}, intercept beyond ±{thresholds.intercept:g}, or slope outside "
        f"{thresholds.slope_low:g} to {thresholds.slope_high:g}"
    )
    level_limits = (
        f", or actual ÷ expected outside {thresholds.level_low:g} to {thresholds.level_high:g}"
        if protocol.preset_config.judge_default_count
        else ""
    )
    excludes_ideal = require_interval("that excludes the ideal value (99% for the slope and the intercept)")
    oracle_clause = (
        f", and the oracle does not clearly trail the reference model by {small} or more"
        if protocol.preset_config.intervals_decide
        else ""
    )
    return {
        "stable": (
            f"Gini falls by less than {stable}" + require_interval(f"that ends below {degraded}"),
            [Layer.TRANSFER],
        ),
        "small_gap": (
            f"The oracle gap in Gini is under {small}"
            + require_interval(f"that ends below {large}")
            + oracle_clause,
            [Layer.ORACLE],
        ),
        "low_instability": (
            f"Instability is at most {thresholds.instability_low:g}× noise"
            + require_interval(f"that ends below {thresholds.instability_high:g}×"),
            [Layer.ASSOCIATION],
        ),
        "poor": (f"Calibration is poor: {limits}{level_limits}{excludes_ideal}", [Layer.CALIBRATION]),
        "fixes_most": (
            f"In-sample recalibration cuts ECE by {thresholds.recalibration_gain:.0%} or more, to at most "
            f"{thresholds.ece:g}",
            [Layer.CALIBRATION],
        ),
        "gap_or_instability": (
            f"{large_gap}; or instability is {thresholds.instability_high:g}× or more"
            + require_interval(f"that starts above {thresholds.instability_low:g}×"),
            [Layer.ORACLE, Layer.ASSOCIATION],
        ),
        "still_poor": (
            f"Calibration is still poor after in-sample recalibration: {limits}{excludes_ideal}",
            [Layer.CALIBRATION],
        ),
        "large_gap": (large_gap, [Layer.ORACLE]),
        "missed_medium": describe_detection("medium", "not detected"),
        "missed_strong": describe_detection("strong", "not detected"),
        "detected_strong": describe_detection("strong", "detected"),
        "a_everywhere": ("Rule A fires in every comparison", []),
        "no_new_fault": (
            "In every comparison, each calibration check is within its limits"
            + require_interval("no wider than they are")
            + ("" if has_score else ", or fails on the reference too"),
            [Layer.CALIBRATION],
        ),
        "no_data_fault": ("No data-quality fault affects it", []),
        "no_mispriced_group": ("No new group of loans is miscalibrated", []),
        "sensitive": ("Rule E does not fire", [Layer.CONTROL]),
    }


def _format_estimate(estimate: Estimate, formatter: Formatter) -> str:
    interval = format_interval(estimate, formatter)
    return formatter(estimate.value) + (f" ({interval})" if interval else "")


def _format_metric(metric: str, estimate: Estimate) -> str:
    label, formatter = METRIC_FORMATS[metric]
    return f"{label} {_format_estimate(estimate, formatter)}"


def _list_clause_values(view: AuditViewModel, clause: str, model_id: str) -> list[str]:
    if clause in CONTROL_CLAUSE_LEVELS and view.control:
        curve = view.control.curves[model_id]
        margin = curve.margins[list(CONTROL_LEVELS).index(CONTROL_CLAUSE_LEVELS[clause])]
        all_margins = ", ".join(_format_gini_difference(estimate.value) for estimate in curve.margins)
        order_text = [] if curve.rising else [f"not rising with the injected share ({all_margins})"]
        return [_format_estimate(margin, _format_gini_difference), *order_text]
    if clause == "no_new_fault" or view.explain_not_assessable(Layer.TRANSFER):
        return []
    assessment = view.assessments[model_id]
    gap = {MetricName.ORACLE_GAP: assessment.gap.estimate}
    instability = {INSTABILITY: view.rule_evaluation.contexts[view.context].instability.estimate}
    recalibrated = {
        check: view.get_estimate(model_id, metric) for check, metric in RECALIBRATED_METRICS.items()
    }
    if clause == "fixes_most":
        values = assessment.checks[ECE].estimate.value, recalibrated[ECE].value
        return [" → ".join(map(format_three_decimals, values))]
    estimates_by_clause: dict[str, Mapping[Any, Estimate]] = {
        "stable": {AUROC_DROP: assessment.ranking.estimate},
        "small_gap": gap,
        "large_gap": gap,
        "low_instability": instability,
        "gap_or_instability": gap | instability,
        "poor": {name: check.estimate for name, check in assessment.checks.items()},
        "still_poor": recalibrated | {SLOPE: assessment.checks[SLOPE].estimate},
    }
    return [_format_metric(metric, estimate) for metric, estimate in estimates_by_clause[clause].items()]
