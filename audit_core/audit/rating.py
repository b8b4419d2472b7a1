"""Rate estimates against the protocol's thresholds, as a `Band`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import MetricName
from audit_core.audit.result import Band, ContextAssessment, ModelAssessment, OptionalBool, RatedEstimate
from audit_core.base import Z95, Estimate
from audit_core.modeling.estimators import is_benchmark
from audit_core.protocol import Protocol

ECE, INTERCEPT, SLOPE, LEVEL = (
    MetricName.ECE10,
    MetricName.INTERCEPT,
    MetricName.SLOPE,
    MetricName.ACTUAL_OVER_EXPECTED,
)
IDEAL_VALUES: dict[str, float] = {ECE: 0.0, INTERCEPT: 0.0, SLOPE: 1.0, LEVEL: 1.0}
RECALIBRATED_METRICS = {ECE: MetricName.ECE10_RECALIBRATED, INTERCEPT: MetricName.INTERCEPT_RECALIBRATED}
# The slope of any one benchmark can raise an alarm, so each is tested at the 99% level.
ANY_FAMILY_Z = 2.576
# The slope and the intercept are two more chances of a false alarm beside the level, so both need 99%.
CHECK_Z: dict[str, float] = {SLOPE: ANY_FAMILY_Z, INTERCEPT: ANY_FAMILY_Z}


def round_float_error(value: float) -> float:
    """Return `value` rounded to 12 decimals, so that 0.66 − 0.64 equals a threshold of 0.02."""
    return round(value, 12)


def select_worst_band(bands: Iterable[Band]) -> Band:
    """Return the most severe of `bands`, or `NOT_ASSESSABLE` if there are none."""
    distinct_bands = set(bands)
    if distinct_bands <= {Band.NOT_ASSESSABLE}:
        return Band.NOT_ASSESSABLE
    return next(band for band in _BANDS_BY_SEVERITY if band in distinct_bands)


_BANDS_BY_SEVERITY = (Band.ADVERSE, Band.MIDDLE, Band.INCONCLUSIVE, Band.NOT_ASSESSABLE, Band.BENIGN)


@dataclass(frozen=True)
class ThresholdEvaluator:
    """Rates estimates by the thresholds and the preset of `protocol`."""

    protocol: Protocol

    def rate_auroc_drop(self, drop: Estimate) -> RatedEstimate:
        """Rate `drop`, the in-domain AUROC minus the target AUROC."""
        thresholds = self.protocol.thresholds
        return self._rate_estimate(drop, thresholds.auroc_stable, thresholds.auroc_degraded)

    def rate_oracle_gap(self, gap: Estimate, *, oracle_lead: Estimate) -> RatedEstimate:
        """Rate `gap`. It is not assessable if the oracle is significantly worse than the source model.

        `oracle_lead` is the oracle's AUROC lead over a source model of its own family.
        """
        thresholds = self.protocol.thresholds
        rated = self._rate_estimate(gap, thresholds.gap_small, thresholds.gap_large)
        oracle_is_worse = (
            round_float_error(oracle_lead.value) <= -thresholds.gap_small and oracle_lead.high < 0
        )
        if self.protocol.preset_config.intervals_decide and oracle_is_worse and rated.band != Band.ADVERSE:
            return rated.copy_with(band=Band.NOT_ASSESSABLE)
        return rated

    def rate_lead(self, lead: Estimate) -> RatedEstimate:
        """Rate `lead`, a benchmark's AUROC minus a scorer's, by the thresholds of the oracle gap."""
        return self._rate_estimate(
            lead, self.protocol.thresholds.gap_small, self.protocol.thresholds.gap_large
        )

    def rate_instability(self, ratios: Iterable[Estimate]) -> RatedEstimate:
        """Return the largest of the instability `ratios` in the most severe band."""
        thresholds = self.protocol.thresholds
        rated = [
            self._rate_estimate(
                ratio, thresholds.instability_low, thresholds.instability_high, is_benign_inclusive=True
            )
            for ratio in ratios
            if ratio.is_known
        ]
        band = select_worst_band(ratio.band for ratio in rated)
        worst = [ratio for ratio in rated if ratio.band == band]
        return max(
            worst,
            key=lambda ratio: ratio.estimate.value,
            default=RatedEstimate(estimate=Estimate(), band=band),
        )

    def get_limits(self, check: str) -> tuple[float, float]:
        """Return the lowest and highest acceptable value of the calibration metric `check`."""
        thresholds = self.protocol.thresholds
        limits: dict[str, tuple[float, float]] = {
            ECE: (-thresholds.ece, thresholds.ece),
            INTERCEPT: (-thresholds.intercept, thresholds.intercept),
            SLOPE: (thresholds.slope_low, thresholds.slope_high),
            LEVEL: (thresholds.level_low, thresholds.level_high),
        }
        return limits[check]

    def rate_check(self, check: str, estimate: Estimate, *, is_strict: bool = True) -> RatedEstimate:
        """Rate the `estimate` of the calibration metric `check`.

        Where intervals decide, adverse requires an interval that excludes the ideal value (at 99% for the
        checks in `CHECK_Z`, if `is_strict`), and benign requires one no wider than the acceptable range.
        """
        low, high = self.get_limits(check)
        is_within_limits = low <= round_float_error(estimate.value) <= high
        band = Band.BENIGN if is_within_limits else Band.ADVERSE
        if not estimate.is_known:
            band = Band.NOT_ASSESSABLE
        elif self.protocol.preset_config.intervals_decide and not math.isnan(estimate.standard_error):
            is_conclusive = (
                estimate.high - estimate.low <= high - low
                if is_within_limits
                else estimate.excludes_value(IDEAL_VALUES[check])
                and abs(estimate.value - IDEAL_VALUES[check])
                > is_strict * CHECK_Z.get(check, 0) * estimate.standard_error
            )
            band = band if is_conclusive else Band.INCONCLUSIVE
        return RatedEstimate(estimate=estimate, band=band)

    def rate_checks(self, estimates: Mapping[str, Estimate]) -> dict[str, RatedEstimate]:
        """Rate those of `estimates`, by metric name, that the preset uses as calibration checks."""
        names = [ECE, INTERCEPT, SLOPE, *([LEVEL] if self.protocol.preset_config.judge_default_count else [])]
        return {name: self.rate_check(name, estimates[name]) for name in names}

    def assess_context(
        self,
        metrics: MetricIndex,
        context: str,
        *,
        level_assessable: bool = True,
        baseline_context: str | None = None,
    ) -> ContextAssessment:
        """Rate every model, and the feature instability, in one context.

        Parameters
        ----------
        metrics : MetricIndex
            The measured metrics.
        context : str
            The context name.
        level_assessable : bool
            If False, every calibration check is rated as not assessable.
        baseline_context : str | None
            The transfer context whose baseline applies, if it is not `context`.

        Returns
        -------
        ContextAssessment
            The bands of layers 1 to 4.
        """
        return ContextAssessment(
            models={
                model_id: self._assess_model(
                    metrics, context, baseline_context or context, model_id, level_assessable
                )
                for model_id in metrics.model_ids
            },
            instability=self.rate_instability(
                metrics.get_estimate(context, None, metric)
                for metric in (MetricName.NUMERIC_RATIO, MetricName.CATEGORICAL_RATIO)
            ),
        )

    def _assess_model(
        self, metrics: MetricIndex, context: str, baseline_context: str, model_id: str, level_assessable: bool
    ) -> ModelAssessment:
        def get_metric(metric: str) -> Estimate:
            return metrics.get_estimate(context, model_id, metric)

        checks = self.rate_checks({name: get_metric(name) for name in IDEAL_VALUES})
        if not is_benchmark(model_id) and LEVEL in checks and checks[LEVEL].band == Band.ADVERSE:
            # The level has raised the alarm, so the slope only names it and adds no false alarm.
            checks[SLOPE] = self.rate_check(SLOPE, get_metric(SLOPE), is_strict=False)
        recalibrated_bands = [
            self.rate_check(name, get_metric(metric)).band for name, metric in RECALIBRATED_METRICS.items()
        ]
        if not level_assessable:
            # Selecting on early closure biases the slope as well as the level.
            checks = {name: check.copy_with(band=Band.NOT_ASSESSABLE) for name, check in checks.items()}
            recalibrated_bands = []
        return ModelAssessment(
            ranking=self.rate_auroc_drop(metrics.compute_auroc_drop(context, model_id, baseline_context)),
            gap=self.rate_oracle_gap(
                get_metric(MetricName.ORACLE_GAP),
                oracle_lead=get_metric(
                    MetricName.CHALLENGER_GAP if not is_benchmark(model_id) else MetricName.ORACLE_GAP
                ),
            ),
            checks=checks,
            calibration=_rate_calibration(checks),
            recalibrated=select_worst_band([*recalibrated_bands, checks[SLOPE].band]),
            fixes_most=self._is_mostly_corrected(get_metric(ECE), get_metric(MetricName.ECE10_RECALIBRATED))
            if level_assessable
            else None,
            faults={
                name: self._attribute_fault(
                    name,
                    check.estimate,
                    metrics.get_baseline(baseline_context, model_id, name),
                    model_id,
                )
                for name, check in checks.items()
                if check.band == Band.ADVERSE
            },
        )

    def _is_mostly_corrected(self, original_ece: Estimate, recalibrated_ece: Estimate) -> OptionalBool:
        if not (original_ece.is_known and recalibrated_ece.is_known):
            return None
        thresholds = self.protocol.thresholds
        return round_float_error(recalibrated_ece.value) <= min(
            thresholds.ece, round_float_error(original_ece.value * (1 - thresholds.recalibration_gain))
        )

    def _attribute_fault(
        self, check: str, target: Estimate, in_domain: Estimate, model_id: str
    ) -> Literal["drift", "model", "unclear"]:
        if not in_domain.is_known:
            return "drift" if check == LEVEL and is_benchmark(model_id) else "unclear"
        change = target.subtract_independent(in_domain)
        if IDEAL_VALUES[check] and in_domain.value > 0:
            ratio = target.value / in_domain.value
            change = Estimate.from_standard_error(
                ratio, math.hypot(target.standard_error, ratio * in_domain.standard_error) / in_domain.value
            )
        if self.rate_check(check, in_domain).band == Band.ADVERSE:
            change_band = self.rate_check(check, change).band
            return (
                "drift"
                if change_band == Band.ADVERSE
                else "model"
                if change_band == Band.BENIGN
                else "unclear"
            )
        # A benchmark is calibrated on its source by construction, and its interval includes that error.
        is_certain = not self.protocol.preset_config.intervals_decide or (
            check == LEVEL and is_benchmark(model_id)
        )
        difference = target.subtract_independent(in_domain)
        critical_z = ANY_FAMILY_Z if check == SLOPE and is_benchmark(model_id) else Z95
        return (
            "drift"
            if is_certain or abs(difference.value) > critical_z * difference.standard_error
            else "unclear"
        )

    def _rate_estimate(
        self, estimate: Estimate, benign: float, adverse: float, *, is_benign_inclusive: bool = False
    ) -> RatedEstimate:
        def is_benign(value: float) -> bool:
            return round_float_error(value) < benign or (
                is_benign_inclusive and round_float_error(value) == benign
            )

        uses_interval = self.protocol.preset_config.intervals_decide
        if not estimate.is_known:
            band = Band.NOT_ASSESSABLE
        elif is_benign(estimate.value):
            band = (
                Band.INCONCLUSIVE
                if uses_interval and round_float_error(estimate.high) >= adverse
                else Band.BENIGN
            )
        elif round_float_error(estimate.value) >= adverse:
            band = Band.INCONCLUSIVE if uses_interval and is_benign(estimate.low) else Band.ADVERSE
        else:
            spans_both = is_benign(estimate.low) and round_float_error(estimate.high) >= adverse
            band = Band.INCONCLUSIVE if uses_interval and spans_both else Band.MIDDLE
        return RatedEstimate(estimate=estimate, band=band)


def _rate_calibration(checks: Mapping[str, RatedEstimate]) -> Band:
    """As in the diagnosis, an imprecise intercept does not count where the level is checked directly."""
    return select_worst_band(
        check.band
        for name, check in checks.items()
        if not (name == INTERCEPT and check.band == Band.INCONCLUSIVE and LEVEL in checks)
    )
