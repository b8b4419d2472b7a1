"""Post-hoc sensitivity of the rules to their thresholds. It needs no new fit."""

from collections.abc import Mapping
from functools import cache

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName
from audit_core.audit.rating import ThresholdEvaluator
from audit_core.audit.result import ContextMetadata, RuleEvaluation, SensitivityResult, ThresholdName
from audit_core.audit.rules import evaluate_rules
from audit_core.protocol import Protocol, Thresholds

RATIO_BANDS = ((0.85, 1.18), (0.8, 1.25), (0.75, 1.33))
THRESHOLD_VARIATIONS: dict[ThresholdName, list[dict[str, float]]] = {
    "auroc": [{"auroc_stable": cut} for cut in (0.01, 0.02, 0.03)],
    "gap": [
        {"gap_small": small, "gap_large": large}
        for small, large in ((0.01, 0.03), (0.02, 0.05), (0.03, 0.07))
    ],
    "ece": [{"ece": cut} for cut in (0.03, 0.05, 0.08)],
    "instability": [{"instability_low": low, "instability_high": low + 1} for low in (1.5, 2.0, 2.5)],
    "slope": [{"slope_low": low, "slope_high": high} for low, high in RATIO_BANDS],
    "level": [{"level_low": low, "level_high": high} for low, high in RATIO_BANDS],
}


def compute_threshold_sensitivity(
    metrics: MetricIndex,
    contexts: Mapping[str, ContextMetadata],
    protocol: Protocol,
    control_context: str | None,
) -> list[SensitivityResult]:
    """Evaluate the rules again under each of `THRESHOLD_VARIATIONS`.

    Parameters
    ----------
    metrics : MetricIndex
        The measured metrics.
    contexts : Mapping[str, ContextMetadata]
        The transfer contexts, by name.
    protocol : Protocol
        The locked protocol.
    control_context : str | None
        The context on which the positive control ran.

    Returns
    -------
    list[SensitivityResult]
        One result per variation that applies to `protocol`.
    """
    seed_metrics = MetricIndex(metrics.measures, by_seed=True)

    # Each group of variations repeats the default thresholds.
    @cache
    def evaluate_thresholds(thresholds: Thresholds) -> RuleEvaluation:
        return evaluate_rules(metrics, contexts, protocol.copy_with(thresholds=thresholds), control_context)

    @cache
    def list_row_bands(thresholds: Thresholds, context: str) -> list[tuple[str, ...]]:
        assessable = contexts[context].level_assessable
        assessments = (
            ThresholdEvaluator(protocol.copy_with(thresholds=thresholds))
            .assess_context(seed_metrics, context, level_assessable=assessable)
            .models.values()
        )
        return [
            (assessment.ranking.band, assessment.gap.band, assessment.calibration)
            for assessment in assessments
        ]

    locked_bands = {context: list_row_bands(protocol.thresholds, context) for context in contexts}
    variations = []
    for threshold_name, variants in THRESHOLD_VARIATIONS.items():
        if threshold_name == "level" and not protocol.preset_config.judge_default_count:
            continue
        for overrides in variants:
            if overrides.get("auroc_stable", 0) >= protocol.thresholds.auroc_degraded:
                continue
            thresholds = protocol.thresholds.copy_with(**overrides)
            evaluation = evaluate_thresholds(thresholds)
            variations.append(
                SensitivityResult(
                    setting=threshold_name,
                    cuts=list(overrides.values()),
                    locked=thresholds == protocol.thresholds,
                    fired={
                        context: evaluation.list_fired_rules(context)
                        for context in (*contexts, ContextName.OVERALL)
                    },
                    diagnosis=evaluation.diagnosis,
                    moved_rows={
                        context: (
                            sum(
                                original != varied
                                for original, varied in zip(
                                    original_bands, list_row_bands(thresholds, context), strict=True
                                )
                            ),
                            len(original_bands),
                        )
                        for context, original_bands in locked_bands.items()
                    },
                )
            )
    return variations
