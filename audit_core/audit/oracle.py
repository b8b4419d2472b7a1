"""Layer 2: the oracle gap, the uplift of a model trained on the target over the source model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from audit_core.audit.metric_index import Metrics
from audit_core.audit.names import MetricName
from audit_core.base import Estimate
from audit_core.metrics.calibration import compute_brier_score
from audit_core.metrics.ranking import Ranking, estimate_auroc_difference
from audit_core.metrics.weighting import select_weights
from audit_core.modeling.estimators import EstimatorSpec
from audit_core.modeling.splits import split_stratified
from audit_core.modeling.training import Predictions, TrainingSpec

MIN_ORACLE_DEFAULT_COUNT = 50


@dataclass(frozen=True)
class Oracle:
    """The training spec and holdout of models that are trained on the target."""

    training_spec: TrainingSpec
    # The indexes, within the target, of its 20% holdout, and the holdout's labels and weights.
    holdout: np.ndarray
    label: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def from_source_spec(
        cls, source: TrainingSpec, target_label: np.ndarray, target_weights: np.ndarray | None
    ) -> Oracle:
        """Return the oracle of the `source` spec, by splitting its test rows stratified on `target_label`.

        `target_weights` are the sampling weights of those rows, or None.
        """
        train, holdout = split_stratified(target_label)
        if source.method.cap_oracle:
            train = train[: len(source.train)]
        training_spec = replace(
            source,
            train=source.test[train],
            label=target_label[train],
            test=source.test[holdout],
            weights=select_weights(target_weights, train),
        )
        return cls(training_spec, holdout, target_label[holdout], select_weights(target_weights, holdout))

    def compute_gaps(self, oracle_probability: np.ndarray, source_probability: np.ndarray) -> Metrics:
        """Return the oracle's uplift over the source model on the holdout, by metric name.

        `oracle_probability` covers the holdout, and `source_probability` the whole target.
        """
        source_probability = source_probability[self.holdout]
        oracle_ranking = Ranking.from_scores(self.label, oracle_probability, weights=self.weights)
        source_ranking = Ranking.from_scores(self.label, source_probability, weights=self.weights)
        return {
            MetricName.ORACLE_GAP: estimate_auroc_difference([oracle_ranking], source_ranking),
            MetricName.ORACLE_AUROC: oracle_ranking.estimate_auroc(),
            MetricName.ORACLE_GAP_AVERAGE_PRECISION: oracle_ranking.compute_average_precision()
            - source_ranking.compute_average_precision(),
            MetricName.ORACLE_GAP_BRIER: compute_brier_score(
                self.label, source_probability, weights=self.weights
            )
            - compute_brier_score(self.label, oracle_probability, weights=self.weights),
        }

    def compute_scorer_gaps(
        self,
        oracle_predictions: Predictions,
        source_predictions: Predictions,
        score: np.ndarray,
        in_domain_lead: Estimate,
    ) -> Metrics:
        """Compute a scorer's oracle gap, net of the lead that the same benchmarks have in domain.

        Parameters
        ----------
        oracle_predictions : Predictions
            The PDs of the target-trained benchmarks, on the holdout.
        source_predictions : Predictions
            The PDs of the source-trained benchmarks, on the whole target.
        score : ndarray of shape (n_target,)
            The scorer's PDs.
        in_domain_lead : Estimate
            The benchmarks' AUROC lead over the scorer on the source's holdout.

        Returns
        -------
        Metrics
            The net gap, the gross lead, and the largest oracle gap of a benchmark.
        """
        lead = estimate_benchmark_lead(
            oracle_predictions, self.label, score[self.holdout], weights=self.weights
        )
        benchmark_gaps = [
            estimate_auroc_difference(
                [Ranking.from_scores(self.label, oracle_predictions[estimator], weights=self.weights)],
                Ranking.from_scores(
                    self.label, source_predictions[estimator][self.holdout], weights=self.weights
                ),
            )
            for estimator in select_one_per_family(oracle_predictions)
        ]
        gap = lead.subtract_independent(in_domain_lead)
        if self.training_spec.method.own_baseline and gap.is_known:
            # A scorer that was ahead in domain must not turn its lost lead into a gain of the oracle.
            gap = Estimate(**{name: min(value, getattr(lead, name)) for name, value in gap})
        return {
            MetricName.ORACLE_GAP: gap,
            MetricName.CHALLENGER_LEAD: lead,
            MetricName.CHALLENGER_GAP: max(benchmark_gaps, key=lambda gap: gap.value),
        }


def estimate_benchmark_lead(
    benchmarks: Predictions, label: np.ndarray, score: np.ndarray, *, weights: np.ndarray | None = None
) -> Estimate:
    """Estimate the AUROC lead of the benchmarks over a scorer.

    Parameters
    ----------
    benchmarks : Predictions
        The benchmarks' PDs. The first seed of each family is used.
    label, score : ndarray of shape (n_loans,)
        The 0/1 outcomes and the scorer's PDs.
    weights : ndarray of shape (n_loans,), optional
        Sampling weights.

    Returns
    -------
    Estimate
        The paired AUROC difference.
    """
    rankings = [
        Ranking.from_scores(label, benchmarks[estimator], weights=weights)
        for estimator in select_one_per_family(benchmarks)
    ]
    return estimate_auroc_difference(rankings, Ranking.from_scores(label, score, weights=weights))


def select_one_per_family(estimators: Iterable[EstimatorSpec]) -> list[EstimatorSpec]:
    """Return the first of `estimators` in each family."""
    return list({estimator.family: estimator for estimator in reversed(list(estimators))}.values())
