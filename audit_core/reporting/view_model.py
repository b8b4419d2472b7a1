"""The view model from which sections read an audit's metrics, bands and sample names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, Layer
from audit_core.audit.rating import select_worst_band
from audit_core.audit.result import (
    Band,
    ControlAssessment,
    LimitationCode,
    ModelAssessment,
    RatedEstimate,
    RuleEvaluation,
)
from audit_core.base import Estimate
from audit_core.loans.vintages import ALL_LOANS
from audit_core.modeling.estimators import is_benchmark
from audit_core.monitoring.deciding_metric import find_deciding_metric
from audit_core.monitoring.result import Review
from audit_core.monitoring.verdict import DecidingMetric, Verdict
from audit_core.protocol import Protocol
from audit_core.reporting import labels
from audit_core.reporting.labels import format_level, format_limitation, format_vintage


@dataclass(frozen=True)
class AuditViewModel:
    """One transfer context of a review; by default the one that the headline is about."""

    review: Review
    protocol: Protocol
    selected_context: str | None = None
    # Set by `restrict_to_context` and `restrict_to_model`.
    is_single_context: bool = False
    only_model_id: str | None = None

    def __post_init__(self) -> None:
        # The run's protocol has the champion's score settings, and `review` may be a challenger's.
        object.__setattr__(self, "protocol", self.protocol.select_model(self.review.model_name))

    @property
    def context(self) -> str:
        """The name of the selected context; empty if the audit has none."""
        return self.selected_context or self.review.main_context or ""

    def select_context(self, context: str) -> AuditViewModel:
        """Return a view of the same review for `context`."""
        return replace(self, selected_context=context)

    def restrict_to_context(self, context: str) -> AuditViewModel:
        """Return a view whose findings, charts and tables cover only `context`."""
        return replace(self, selected_context=context, is_single_context=True)

    def restrict_to_model(self, model_id: str) -> AuditViewModel:
        """Return a view whose findings, charts and tables cover only `model_id`. The verdict is unchanged."""
        return replace(self, only_model_id=model_id)

    @property
    def contexts(self) -> list[AuditViewModel]:
        """One view for each context that this view covers."""
        if self.is_single_context:
            return [self]
        return [self.select_context(context) for context in self.review.audit.contexts]

    @cached_property
    def metrics(self) -> MetricIndex:
        """The index of the audit's metrics."""
        return MetricIndex(self.review.audit.measures)

    @property
    def verdict(self) -> Verdict:
        """The stored verdict of the selected context."""
        return self.review.get_verdict(self.context)

    @cached_property
    def deciding_metric(self) -> DecidingMetric | None:
        """The metric that raised the alarm. A migrated verdict stores none, so its ratings supply it."""
        metric = self.verdict.deciding_metric
        if metric is None and not self.review.fault:
            metric = find_deciding_metric(self.review, self.verdict.context)
        return metric if metric and self.only_model_id in (None, metric.model) else None

    @cached_property
    def rule_evaluation(self) -> RuleEvaluation:
        """The audit's evaluated rules and bands. With `only_model_id`, that model decides each band."""
        evaluation = self.review.audit.evaluation
        return evaluation.copy_with(deciding=[self.only_model_id]) if self.only_model_id else evaluation

    @property
    def model_ids(self) -> list[str]:
        """The ids of the evaluated models, in display order."""
        if self.only_model_id:
            return [self.only_model_id]
        return sorted(self.metrics.model_ids, key=list(labels.MODELS).index)

    @property
    def assessments(self) -> dict[str, ModelAssessment]:
        """The assessment of each model id in the selected context."""
        return self.rule_evaluation.contexts[self.context].models

    @property
    def source(self) -> str:
        """The display name of the source sample."""
        return self._format_sample_name(self.review.audit.contexts[self.context].source)

    @property
    def target(self) -> str:
        """The display name of the target sample."""
        return self._format_sample_name(self.review.audit.contexts[self.context].target)

    @property
    def comparison_label(self) -> str:
        """The selected context as "source → target"."""
        metadata = self.review.audit.contexts[self.context]
        return f"{format_vintage(metadata.source)} → {format_vintage(metadata.target)}{self.scope_suffix}"

    @property
    def axis_label(self) -> str:
        """`comparison_label` with its segment on a second line, for a category axis."""
        return self.comparison_label.replace(", within", "\nwithin")

    @property
    def scope_suffix(self) -> str:
        """Names the vintage of a cross-segment context, which a reader could mistake for the target."""
        is_dated = self.context == ContextName.CROSS_SEGMENT and self.protocol.source not in (None, ALL_LOANS)
        return f", within {format_vintage(str(self.protocol.source))}" if is_dated else ""

    @property
    def model_description(self) -> str:
        """A noun phrase for the audited model: the lender's score or a benchmark."""
        return "your score" if self.review.score else f"a benchmark model built on {self.source}"

    @property
    def control(self) -> ControlAssessment | None:
        """The assessment of the deciding positive control; None if no drift was injected."""
        return self.rule_evaluation.controls.get(self.rule_evaluation.deciding_control)

    def explain_not_assessable(self, layer: Layer) -> str | None:
        """Return the reason why `layer` cannot be assessed, or None if it can."""
        if not self.context:
            return labels.LIMITATIONS[LimitationCode.NO_CONTEXT]
        metadata = self.review.audit.contexts[self.context]
        if limitation := metadata.not_assessable.get(layer):
            return format_limitation(limitation)
        is_biased = layer == Layer.CALIBRATION and not metadata.level_assessable
        return labels.LIMITATIONS[LimitationCode.UNEVEN_MATURITY] if is_biased else None

    def list_assessable_contexts(self, layer: Layer) -> list[AuditViewModel]:
        """Return a view of each context in which `layer` is assessable."""
        return [view for view in self.contexts if not view.explain_not_assessable(layer)]

    def get_estimate(self, model_id: str | None, metric: str) -> Estimate:
        """Return `metric` in the selected context for `model_id`, which is None for model-free metrics."""
        return self.metrics.get_estimate(self.context, model_id, metric)

    def find_worst(
        self,
        get_rated_estimate: Callable[[ModelAssessment], RatedEstimate],
        *,
        ideal_value: float | None = None,
    ) -> tuple[str, RatedEstimate]:
        """Return the id and estimate of the deciding model for which `get_rated_estimate` has the worst band.

        Ties go to the verdict's deciding metric, then to the value farthest from `ideal_value` or, if that
        is None, to the largest value.
        """
        rated_estimates = {
            model_id: get_rated_estimate(assessment)
            for model_id, assessment in self.rule_evaluation.get_deciding_assessments(self.context).items()
        }
        if (
            self.rule_evaluation.optimism
            and not self.only_model_id
            and rated_estimates[self.review.lead].band == Band.NOT_ASSESSABLE
        ):
            del rated_estimates[self.review.lead]
        band = select_worst_band(rated_estimate.band for rated_estimate in rated_estimates.values())

        def get_severity(model_id: str) -> tuple[bool, float]:
            value, deciding = rated_estimates[model_id].estimate.value, self.deciding_metric
            is_deciding = deciding is not None and (deciding.model, deciding.estimate.value) == (
                model_id,
                value,
            )
            return is_deciding, value if ideal_value is None else abs(value - ideal_value)

        model_id = max(
            (model_id for model_id in rated_estimates if rated_estimates[model_id].band == band),
            key=get_severity,
        )
        return model_id, rated_estimates[model_id]

    def get_layer_band(self, layer: Layer) -> Band:
        """Return the worst band of `layer` among the deciding models."""
        if layer == Layer.CONTROL:
            return self.rule_evaluation.control_band
        if self.explain_not_assessable(layer):
            return Band.NOT_ASSESSABLE
        if layer == Layer.ASSOCIATION:
            return self.rule_evaluation.contexts[self.context].instability.band
        if layer == Layer.CALIBRATION:
            assessments = self.rule_evaluation.get_deciding_assessments(self.context)
            return select_worst_band(assessment.calibration for assessment in assessments.values())
        return self.find_worst(lambda model: model.ranking if layer == Layer.TRANSFER else model.gap)[1].band

    def describe_model(self, model_id: str | None) -> str:
        """Return a noun phrase for `model_id`, or for the audited model if it is None."""
        if model_id and is_benchmark(model_id):
            return f"a benchmark model built on {self.source}"
        return self.model_description

    def format_model_suffix(self, model_id: str) -> str:
        """Return " for <model>" if `model_id` is a selected benchmark or one of several, otherwise ""."""
        return (
            ""
            if not is_benchmark(model_id)
            or (len(self.rule_evaluation.deciding) == 1 and not self.only_model_id)
            else f" for {labels.MODELS[model_id].lower()}"
        )

    def build_row_header(self, model_id: str) -> dict[str, str]:
        """Return the leading cells of the table row of `model_id`."""
        suffix = self.rescaled_suffix
        if is_benchmark(model_id):
            suffix = " (benchmark)" if self.review.score else ""
        return {"Comparison": self.comparison_label, "Model": labels.MODELS[model_id] + suffix}

    @property
    def rescaled_suffix(self) -> str:
        """The mark of an expected count that comes from a rescaled PD, or ""."""
        score = None if is_benchmark(self.only_model_id or "") else self.review.score
        return " (rescaled)" if score and score.mapped and score.kind in ("pd", "percent") else ""

    def _format_sample_name(self, name: str) -> str:
        return (
            f"the '{format_level(name)}' segment"
            if self.context == ContextName.CROSS_SEGMENT
            else format_vintage(name)
        )
