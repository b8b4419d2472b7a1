"""Run the five layers over one set of fits, and evaluate the rules on their metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from audit_core.audit.association import bin_features, compute_association_layer
from audit_core.audit.baseline import measure_baseline
from audit_core.audit.benchmarks import JobKey, load_benchmarks
from audit_core.audit.calibration import compute_calibration_layer, compute_calibration_metrics
from audit_core.audit.contexts import Context
from audit_core.audit.covariate_shift import DOMAIN_ESTIMATOR
from audit_core.audit.evaluation_plan import EvaluationPlan, FitKey, FitRole
from audit_core.audit.metric_index import MetricIndex, Metrics, to_metric_values
from audit_core.audit.names import ContextName, Layer, MetricName, name_baseline_context
from audit_core.audit.oracle import estimate_benchmark_lead
from audit_core.audit.result import (
    Audit,
    ContextMetadata,
    FeatureChange,
    Limitation,
    LimitationCode,
    MetricValue,
    ReliabilityCurve,
)
from audit_core.audit.rules import evaluate_rules
from audit_core.audit.sensitivity import compute_threshold_sensitivity
from audit_core.audit.transfer import compute_transfer_metrics
from audit_core.base import Estimate
from audit_core.execution import TaskExecutor
from audit_core.loans.counts import compute_kish_size
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.development import mask_development_rows
from audit_core.metrics.calibration import compute_relative_rate_error
from audit_core.metrics.ranking import Ranking
from audit_core.modeling.estimators import EstimatorSpec
from audit_core.modeling.scorers import Scorer
from audit_core.modeling.training import Predictions
from audit_core.parallel import map_in_threads
from audit_core.protocol import Protocol

UNWEIGHTED_METRICS: dict[str, str] = {
    MetricName.NUMERIC_RATIO: MetricName.NUMERIC_RATIO_UNWEIGHTED,
    MetricName.CATEGORICAL_RATIO: MetricName.CATEGORICAL_RATIO_UNWEIGHTED,
}


def run_audit_layers(
    loans: LoanDataset,
    source: np.ndarray,
    contexts: Sequence[Context],
    protocol: Protocol,
    executor: TaskExecutor,
    *,
    scorers: Sequence[Scorer] = (),
    with_control: bool = True,
) -> Audit:
    """Fit the benchmark models, measure every layer and evaluate the rules.

    Parameters
    ----------
    loans : LoanDataset
        All loans.
    source : ndarray of shape (n_source,)
        The row indexes of the source vintage.
    contexts : Sequence[Context]
        The transfer contexts.
    protocol : Protocol
        The locked protocol.
    executor : TaskExecutor
        Runs and caches the fits.
    scorers : Sequence[Scorer]
        The lender's models. The first one decides the verdict.
    with_control : bool
        Whether to run the positive control and the threshold sensitivity analysis.

    Returns
    -------
    Audit
        The metrics and the rule evaluation.
    """
    benchmarks = load_benchmarks(loans, source, contexts, protocol, executor, with_control=with_control)
    in_domain, transfers, predictions = benchmarks.in_domain, benchmarks.transfers, benchmarks.predictions
    control_context = benchmarks.control_context
    baselines = [
        measure
        for plan in transfers
        if protocol.preset_config.own_baseline
        for measure in measure_baseline(loans, (in_domain, plan), predictions, scorers, executor)
    ]
    if scorers and protocol.approved_gini is not None:
        approved_auroc = Estimate.from_standard_error((1 + protocol.approved_gini) / 2, 0.0)
        baselines += to_metric_values(
            name_baseline_context(ContextName.TEMPORAL),
            scorers[0].model_id,
            None,
            {MetricName.AUROC: approved_auroc},
        )
    collector = _MetricCollector(
        loans,
        protocol,
        predictions,
        scorers,
        in_domain,
        MetricIndex(baselines),
        benchmarks.curves,
        benchmarks.associations,
    )
    scorer_ids = [scorer.model_id for scorer in scorers]
    jobs = {key: job for plan in (in_domain, *transfers) for key, job in collector.list_jobs(plan).items()}
    pending_keys = [key for key in jobs if key not in benchmarks.measures or key[1] in (None, *scorer_ids)]
    row_count = max(len(plan.label) for plan in (in_domain, *transfers))
    measures = map_in_threads(lambda key: jobs[key](), pending_keys, row_count=row_count)
    benchmarks.measures |= zip(pending_keys, measures, strict=True)
    metrics = MetricIndex([*(measure for key in jobs for measure in benchmarks.measures[key]), *baselines])
    is_development = mask_development_rows(loans, protocol.development) if protocol.development else None
    metadata = {
        context.name: ContextMetadata(
            source=context.source_name,
            target=context.target_name,
            not_assessable=plan.not_assessable,
            level_assessable=context.level_assessable,
            overlaps_development=None
            if is_development is None
            else bool(is_development[np.r_[context.source, context.target]].any()),
            has_features=list(context.features.columns) != [loans.schema.score],
            default_counts=(int(plan.training_spec.label.sum()), int(plan.label.sum())),
        )
        for context, plan in zip(contexts, transfers, strict=True)
    }
    return Audit(
        contexts=metadata,
        measures=metrics.measures,
        curves={
            plan.name: {
                model_id: collector.curves[plan.name, model_id]
                for model_id in metrics.model_ids
                if (plan.name, model_id) in collector.curves
            }
            for plan in (in_domain, *transfers)
        },
        associations={name: collector.associations.get(name, []) for name in metadata},
        control_context=control_context,
        control_features=benchmarks.control_signs,
        evaluation=evaluate_rules(metrics, metadata, protocol, control_context),
        sensitivity=compute_threshold_sensitivity(metrics, metadata, protocol, control_context)
        if with_control
        else [],
    )


@dataclass
class _MetricCollector:
    """Computes metric values from predictions, and collects the curves and per-feature details."""

    loans: LoanDataset
    protocol: Protocol
    predictions: dict[FitKey, Predictions]
    scorers: Sequence[Scorer]
    in_domain: EvaluationPlan
    baselines: MetricIndex
    curves: dict[tuple[str, str], ReliabilityCurve]
    associations: dict[str, list[FeatureChange]]

    def list_jobs(self, plan: EvaluationPlan) -> dict[JobKey, Callable[[], list[MetricValue]]]:
        """Return the independent measurement jobs of `plan`."""
        is_fitted = FitKey(FitRole.SOURCE, plan.name) in self.predictions
        jobs: dict[JobKey, Callable[[], list[MetricValue]]] = {
            (plan.name, None): partial(self._measure_sizes, plan)
        }
        if is_fitted or plan is self.in_domain:
            for scorer in self.scorers:
                jobs[plan.name, scorer.model_id] = partial(self._measure_scorer, plan, scorer)
        if is_fitted:
            for estimator in plan.training_spec.estimators:
                jobs[plan.name, estimator] = partial(self._measure_benchmark, plan, estimator)
            if plan is not self.in_domain:
                jobs[plan.name, Layer.ASSOCIATION] = partial(self._measure_association, plan)
        return jobs

    def _measure_sizes(self, plan: EvaluationPlan) -> list[MetricValue]:
        sizes: dict[str, float] = {}
        for label, weights, row_metric, prevalence_metric in (
            (
                plan.training_spec.label,
                plan.training_spec.weights,
                MetricName.TRAIN_ROWS,
                MetricName.TRAIN_PREVALENCE,
            ),
            (plan.label, plan.weights, MetricName.TEST_ROWS, MetricName.TEST_PREVALENCE),
        ):
            sizes |= {
                row_metric: len(label),
                prevalence_metric: np.average(label, weights=weights) if len(label) else np.nan,
            }
        measures = to_metric_values(plan.name, None, None, sizes)
        for name, label in plan.labels.items():
            if name != plan.name:
                measures += to_metric_values(
                    name,
                    None,
                    None,
                    {MetricName.CHANGED_SHARE: np.average(label != plan.label, weights=plan.weights)},
                )
        return measures

    def _measure_benchmark(self, plan: EvaluationPlan, estimator: EstimatorSpec) -> list[MetricValue]:
        probability = self.predictions[FitKey(FitRole.SOURCE, plan.name)][estimator]
        by_context = self._measure_performance(
            plan.labels,
            estimator.family,
            probability,
            compute_relative_rate_error(plan.training_spec.label, weights=plan.training_spec.weights),
            weights=plan.weights,
            with_curve=estimator.family != "rf" or estimator.seed == self.protocol.forest_seeds[0],
        )
        for name, oracle in plan.oracles.items():
            by_context[name] |= oracle.compute_gaps(
                self.predictions[FitKey(FitRole.ORACLE, name)][estimator], probability
            )
        return [
            measure
            for name, metrics in by_context.items()
            for measure in to_metric_values(name, estimator.family, estimator.seed, metrics)
        ]

    def _measure_scorer(self, plan: EvaluationPlan, scorer: Scorer) -> list[MetricValue]:
        in_domain_spec = self.in_domain.training_spec
        source, rows, labels = (
            plan.training_spec.train,
            plan.training_spec.test,
            plan.labels,
        )
        if plan is self.in_domain:
            # The scorer is not trained on these rows, so the whole source serves as its in-domain sample.
            source = rows = np.sort(np.r_[in_domain_spec.train, in_domain_spec.test])
            labels = {ContextName.IN_DOMAIN: self.loans.get_labels(rows)}
        probability = scorer.predict_rows(source, rows)
        is_level_fitted = scorer.is_rescaled and plan is not self.in_domain
        by_context = self._measure_performance(
            labels,
            scorer.model_id,
            probability,
            compute_relative_rate_error(plan.training_spec.label, weights=plan.training_spec.weights)
            if is_level_fitted
            else 0.0,
            weights=self.loans.get_weights(rows),
            with_curve=True,
        )
        lead = Estimate()
        if benchmarks := self.predictions.get(FitKey(FitRole.SOURCE, ContextName.IN_DOMAIN)):
            lead = estimate_benchmark_lead(
                benchmarks,
                self.in_domain.label,
                scorer.predict_rows(in_domain_spec.train, in_domain_spec.test),
                weights=self.in_domain.weights,
            )
        baseline_lead = self.baselines.get_baseline(plan.name, scorer.model_id, MetricName.CHALLENGER_LEAD)
        lead = baseline_lead if baseline_lead.is_known else lead
        for name, oracle in plan.oracles.items():
            by_context[name] |= oracle.compute_scorer_gaps(
                self.predictions[FitKey(FitRole.ORACLE, name)],
                self.predictions[FitKey(FitRole.SOURCE, plan.name)],
                probability,
                lead,
            )
        if plan is self.in_domain:
            by_context[ContextName.IN_DOMAIN][MetricName.CHALLENGER_LEAD] = lead
        return [
            measure
            for name, metrics in by_context.items()
            for measure in to_metric_values(name, scorer.model_id, None, metrics)
        ]

    def _measure_performance(
        self,
        labels: dict[str, np.ndarray],
        model_id: str,
        probability: np.ndarray,
        level_error: float,
        *,
        weights: np.ndarray | None,
        with_curve: bool,
    ) -> dict[str, dict[str, Estimate | float]]:
        """Measure layers 1 and 3 for each of `labels`. The first entry holds the observed labels."""
        (observed_context, label), *injected_labels = labels.items()
        ranking = Ranking.from_scores(label, probability, weights=weights)
        calibration, curve = compute_calibration_layer(ranking, probability, level_error=level_error)
        if with_curve:
            self.curves[observed_context, model_id] = curve
        by_context = {
            observed_context: {
                **compute_transfer_metrics(ranking, probability, self.protocol.preset_config),
                **calibration,
            }
        }
        for name, label in injected_labels:
            relabelled = ranking.replace_labels(label)
            response: Metrics = compute_calibration_metrics(relabelled, probability, level_error=level_error)
            by_context[name] = {MetricName.AUROC: relabelled.estimate_auroc(), **response}
        return by_context

    def _measure_association(self, plan: EvaluationPlan) -> list[MetricValue]:
        training_spec, weights, measures = plan.training_spec, None, []
        features, sampling_weights = bin_features(training_spec), (training_spec.weights, plan.weights)
        if plan.domain_classifier and plan.domain_classifier.training_spec:
            weights = plan.domain_classifier.compute_importance_weights(
                self.predictions[FitKey(FitRole.DOMAIN, plan.name)][DOMAIN_ESTIMATOR]
            )
            if weights is None:
                plan.not_assessable[Layer.ASSOCIATION] = Limitation(code=LimitationCode.NO_COMMON_SUPPORT)
                return []
            unweighted, _ = compute_association_layer(
                features,
                training_spec.label,
                plan.label,
                None,
                self.protocol,
                sampling_weights=sampling_weights,
            )
            diagnostics: dict[str, Estimate | float] = {
                UNWEIGHTED_METRICS[name]: ratio for name, ratio in unweighted.items()
            }
            diagnostics[MetricName.EFFECTIVE_ROWS] = compute_kish_size(weights)
            measures = to_metric_values(plan.name, None, None, diagnostics)
        for name, label in plan.labels.items():
            ratios, details = compute_association_layer(
                features,
                training_spec.label,
                label,
                weights,
                self.protocol,
                sampling_weights=sampling_weights,
            )
            measures += to_metric_values(name, None, None, ratios)
            self.associations[name] = details
        if not self.associations[plan.name]:
            plan.not_assessable[Layer.ASSOCIATION] = Limitation(code=LimitationCode.NO_COMPARABLE_FEATURE)
        return measures
