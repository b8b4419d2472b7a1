"""The baseline of a transfer context: each model's out-of-sample metrics on that context's own source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from audit_core.audit.calibration import compute_calibration_metrics
from audit_core.audit.evaluation_plan import MIN_EVALUATION_DEFAULT_COUNT, EvaluationPlan, FitKey, FitRole
from audit_core.audit.metric_index import to_metric_values
from audit_core.audit.names import ContextName, MetricName, name_baseline_context
from audit_core.audit.oracle import select_one_per_family
from audit_core.audit.result import MetricValue
from audit_core.base import Estimate
from audit_core.execution import TaskExecutor
from audit_core.loans.dataset import LoanDataset
from audit_core.metrics.calibration import compute_brier_score, compute_relative_rate_error
from audit_core.metrics.ranking import Ranking, estimate_auroc_difference
from audit_core.metrics.weighting import select_weights
from audit_core.modeling.estimators import EstimatorSpec
from audit_core.modeling.scorers import Scorer
from audit_core.modeling.splits import assign_stratified_folds
from audit_core.modeling.training import Predictions, TrainingSpec, count_minority_class, fit_training_specs

# With this many defaults, the held-out fifth alone gives an AUROC to about ±0.01.
MAX_CROSS_VALIDATION_DEFAULT_COUNT = 10_000
FOLD_COUNT = 5
CROSS_VALIDATED_ESTIMATOR = EstimatorSpec(family="logreg")


def assign_folds(label: np.ndarray, is_held_out: np.ndarray) -> np.ndarray:
    """Return a fold index per row of `label`: 0 where `is_held_out`, and stratified folds elsewhere."""
    folds = np.zeros(len(label), dtype=int)
    folds[~is_held_out] = 1 + assign_stratified_folds(label[~is_held_out], FOLD_COUNT - 1)
    return folds


def _predict_out_of_fold(source: TrainingSpec, is_held_out: np.ndarray, executor: TaskExecutor) -> np.ndarray:
    folds = assign_folds(source.label, is_held_out)
    training_specs = {
        fold: replace(
            source,
            train=source.train[folds != fold],
            label=source.label[folds != fold],
            weights=select_weights(source.weights, folds != fold),
            test=source.train[folds == fold],
            estimators=[CROSS_VALIDATED_ESTIMATOR],
        )
        for fold in np.unique(folds)
    }
    probability = np.empty(len(folds))
    for fold, predictions in fit_training_specs(training_specs, executor).items():
        probability[folds == fold] = predictions[CROSS_VALIDATED_ESTIMATOR]
    return probability


@dataclass(frozen=True)
class _SourceSample:
    """The labelled source rows of a context, and the benchmarks' out-of-sample PDs.

    `held_out` covers the rows at `holdout`. `out_of_fold` covers all rows, or is None on a large source.
    """

    label: np.ndarray
    weights: np.ndarray | None
    holdout: np.ndarray
    held_out: Predictions
    out_of_fold: np.ndarray | None

    def rank_rows(self, probability: np.ndarray) -> Ranking:
        return Ranking.from_scores(self.label, probability, weights=self.weights)

    def rank_holdout(self, probability: np.ndarray) -> Ranking:
        weights = select_weights(self.weights, self.holdout)
        return Ranking.from_scores(self.label[self.holdout], probability, weights=weights)

    def is_cross_validated(self, estimator: EstimatorSpec) -> bool:
        return self.out_of_fold is not None and estimator == CROSS_VALIDATED_ESTIMATOR

    def estimate_auroc(
        self, estimators: Sequence[EstimatorSpec], score: np.ndarray | None = None
    ) -> Estimate:
        """Return the mean AUROC of `estimators`, minus that of `score` if it is given.

        It is the cross-validated model's figure on all rows, plus the paired difference on the holdout.
        """
        has_holdout = all(estimator in self.held_out for estimator in estimators)
        rankings = [self.rank_holdout(self.held_out[estimator]) for estimator in estimators if has_holdout]
        if self.out_of_fold is None:
            if not has_holdout:
                return Estimate()
            if score is None:
                return rankings[0].estimate_auroc()
            return estimate_auroc_difference(rankings, self.rank_holdout(score[self.holdout]))
        ranking = self.rank_rows(self.out_of_fold)
        estimate = (
            ranking.estimate_auroc()
            if score is None
            else estimate_auroc_difference([ranking], self.rank_rows(score))
        )
        if all(map(self.is_cross_validated, estimators)):
            return estimate
        if not has_holdout:
            return Estimate()
        difference = estimate_auroc_difference(rankings, self.rank_holdout(self.out_of_fold[self.holdout]))
        return Estimate.from_standard_error(
            estimate.value + difference.value, np.hypot(estimate.standard_error, difference.standard_error)
        )


def measure_baseline(
    loans: LoanDataset,
    plans: tuple[EvaluationPlan, EvaluationPlan],
    predictions: dict[FitKey, Predictions],
    scorers: Sequence[Scorer],
    executor: TaskExecutor,
) -> list[MetricValue]:
    """Measure the baseline of one transfer context, and each benchmark's lead over the first scorer.

    Parameters
    ----------
    loans : LoanDataset
        All loans.
    plans : tuple[EvaluationPlan, EvaluationPlan]
        The in-domain plan, and the plan of the transfer context.
    predictions : dict[FitKey, Predictions]
        The fits of both plans.
    scorers : Sequence[Scorer]
        The lender's models.
    executor : TaskExecutor
        Runs and caches the cross-validation fits.

    Returns
    -------
    list[MetricValue]
        Over time, only the metrics that differ from the in-domain ones. Empty if the context has no fit.
    """
    in_domain, plan = plans
    if (transferred := predictions.get(FitKey(FitRole.SOURCE, plan.name))) is None:
        return []
    source, context = plan.training_spec, name_baseline_context(plan.name)
    sample = _build_sample(
        source, in_domain, predictions.get(FitKey(FitRole.SOURCE, ContextName.IN_DOMAIN), {}), executor
    )
    is_segment = plan.name == ContextName.CROSS_SEGMENT
    scores = [scorer.predict_rows(source.train, source.train) for scorer in scorers]
    measures = to_metric_values(
        context, None, None, {MetricName.TEST_ROWS: len(source.train)} if is_segment else {}
    )
    for estimator in source.estimators:
        metrics: dict[str, Estimate | float] = {MetricName.AUROC: sample.estimate_auroc([estimator])}
        if sample.out_of_fold is not None and sample.is_cross_validated(estimator):
            metrics |= _measure_calibration(sample.rank_rows(sample.out_of_fold))
            # Out of fold, the level matches the whole source by construction, so it is not evidence.
            metrics.pop(MetricName.ACTUAL_OVER_EXPECTED)
        elif is_segment and estimator in sample.held_out:
            level_error = compute_relative_rate_error(source.label, weights=source.weights)
            metrics |= _measure_calibration(sample.rank_holdout(sample.held_out[estimator]), level_error)
        if scores:
            metrics[MetricName.LEAD_OVER_SCORE] = sample.estimate_auroc([estimator], scores[0])
        measures += to_metric_values(context, estimator.family, estimator.seed, metrics)
    for scorer, score in zip(scorers, scores, strict=True):
        metrics = {
            MetricName.CHALLENGER_LEAD: sample.estimate_auroc(select_one_per_family(source.estimators), score)
        }
        if is_segment:
            ranking = sample.rank_rows(score)
            metrics |= {MetricName.AUROC: ranking.estimate_auroc(), **_measure_calibration(ranking)}
        measures += to_metric_values(context, scorer.model_id, None, metrics)
    return measures + (_measure_target_leads(loans, plan, transferred, scorers[0]) if scorers else [])


def _build_sample(
    source: TrainingSpec, in_domain: EvaluationPlan, held_out: Predictions, executor: TaskExecutor
) -> _SourceSample:
    _, holdout, test_indexes = np.intersect1d(
        source.train, in_domain.training_spec.test, assume_unique=True, return_indices=True
    )
    is_held_out = np.zeros(len(source.train), dtype=bool)
    is_held_out[holdout] = True
    has_holdout = count_minority_class(source.label[holdout]) >= MIN_EVALUATION_DEFAULT_COUNT
    is_small = count_minority_class(source.label) < MAX_CROSS_VALIDATION_DEFAULT_COUNT
    return _SourceSample(
        source.label,
        source.weights,
        holdout,
        {estimator: probability[test_indexes] for estimator, probability in held_out.items() if has_holdout},
        _predict_out_of_fold(source, is_held_out, executor) if is_small else None,
    )


def _measure_calibration(ranking: Ranking, level_error: float = 0.0) -> dict[str, Estimate | float]:
    probability = ranking.scores[ranking.rank]
    return {
        MetricName.BRIER: compute_brier_score(ranking.label, probability, weights=ranking.weights),
        **compute_calibration_metrics(ranking, probability, level_error=level_error),
    }


def _measure_target_leads(
    loans: LoanDataset, plan: EvaluationPlan, transferred: Predictions, scorer: Scorer
) -> list[MetricValue]:
    source = plan.training_spec

    def rank_target(probability: np.ndarray) -> Ranking:
        return Ranking.from_scores(plan.label, probability, weights=loans.get_weights(source.test))

    score = rank_target(scorer.predict_rows(source.train, source.test))
    return [
        measure
        for estimator, probability in transferred.items()
        for measure in to_metric_values(
            plan.name,
            estimator.family,
            estimator.seed,
            {MetricName.LEAD_OVER_SCORE: estimate_auroc_difference([rank_target(probability)], score)},
        )
    ]
