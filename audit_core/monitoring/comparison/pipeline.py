"""Compare each challenger with the champion: paired DeLong test, gains curves and swap sets."""

import math
from dataclasses import replace

import numpy as np

from audit_core.audit.names import ContextName, Layer
from audit_core.base import Estimate
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.development import mask_development_rows
from audit_core.metrics.ranking import Ranking, estimate_auroc_difference
from audit_core.metrics.swap_sets import compute_gains_curve, compute_swap_set
from audit_core.modeling.scorers import ColumnScorer
from audit_core.monitoring.comparison.result import ModelComparison
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.result import Review
from audit_core.protocol import Protocol

APPROVAL_RATES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
MIN_CLASS_COUNT = 10


def compare_models(loans: LoanDataset, protocol: Protocol, review: Review) -> list[ModelComparison]:
    """Compare each challenger with the champion, on the outcomes that the champion was reviewed on.

    Parameters
    ----------
    loans : LoanDataset
        All loans, with the champion's score and `challenger_scores`.
    protocol : Protocol
        The run's completed protocol.
    review : Review
        The champion's review, with its `challengers`.

    Returns
    -------
    list of ModelComparison
        One for each challenger.
    """
    champion_name, context = review.model_name, review.audit.contexts.get(ContextName.TEMPORAL)
    if not review.challengers or context is None or Layer.TRANSFER in context.not_assessable:
        return [ModelComparison(champion=champion_name, challenger=name) for name in review.challengers]
    inputs = MonitoringInputs.from_loans(loans, protocol.select_model(champion_name))
    assert inputs.scorer is not None
    champion_risk = inputs.scorer.sign * inputs.scorer.values
    target_rows = inputs.loans.select_labelled(inputs.target)
    comparisons = []
    for name, challenger in review.challengers.items():
        risk = _compute_challenger_risk(inputs, name, challenger)
        rows = target_rows[~np.isnan(risk[target_rows])]
        label, weights = inputs.loans.get_labels(rows), inputs.loans.get_weights(rows)
        in_sample_models = [
            model_name
            for model_name in (champion_name, name)
            if (development := protocol.select_model(model_name).development)
            and mask_development_rows(loans, development)[rows].any()
        ]
        comparisons.append(
            compare_scores(
                (champion_name, name), label, (champion_risk[rows], risk[rows]), weights
            ).copy_with(in_sample_models=in_sample_models)
        )
    return comparisons


def compare_scores(
    names: tuple[str, str],
    label: np.ndarray,
    scores: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray | None = None,
) -> ModelComparison:
    """Compare two scores of the same loans.

    Parameters
    ----------
    names : tuple of str
        The champion's name and the challenger's.
    label : ndarray of shape (n_loans,)
        The binary outcomes.
    scores : tuple of ndarray of shape (n_loans,)
        The champion's scores and the challenger's. Higher is riskier.
    weights : ndarray of shape (n_loans,), optional
        The sampling weights.

    Returns
    -------
    ModelComparison
        It has only the counts if either outcome has fewer than `MIN_CLASS_COUNT` loans.
    """
    default_count = int(label.sum())
    comparison = ModelComparison(
        champion=names[0], challenger=names[1], loan_count=len(label), default_count=default_count
    )
    if min(default_count, len(label) - default_count) < MIN_CLASS_COUNT:
        return comparison
    champion, challenger = (Ranking.from_scores(label, score, weights=weights) for score in scores)
    difference = estimate_auroc_difference([challenger], champion)
    return comparison.copy_with(
        champion_gini=_estimate_gini(champion),
        challenger_gini=_estimate_gini(challenger),
        gini_difference=Estimate.from_standard_error(2 * difference.value, 2 * difference.standard_error),
        p_value=_compute_p_value(difference),
        champion_gains=compute_gains_curve(champion),
        challenger_gains=compute_gains_curve(challenger),
        swap_sets=[compute_swap_set(champion, challenger, rate) for rate in APPROVAL_RATES],
    )


def _compute_challenger_risk(inputs: MonitoringInputs, name: str, challenger: Review) -> np.ndarray:
    """Return the scores of the model `name`, oriented on the source toward risk; NaN where unscored."""
    assert challenger.score is not None
    score = inputs.loans.challenger_scores[name]
    is_scored = score.notna().to_numpy()
    scorer = ColumnScorer.from_column(
        replace(inputs.loans, score=score, grade=None),
        inputs.source[is_scored[inputs.source]],
        inputs.protocol.copy_with(score_kind=challenger.score.kind),
        outcome_horizon=None,
        lacks_open_loans=False,
    )
    return np.where(is_scored, scorer.sign * scorer.values, np.nan)


def _estimate_gini(ranking: Ranking) -> Estimate:
    auroc = ranking.estimate_auroc()
    return Estimate.from_standard_error(2 * auroc.value - 1, 2 * auroc.standard_error)


def _compute_p_value(difference: Estimate) -> float:
    if difference.standard_error == 0:
        return float(difference.value == 0)
    return math.erfc(abs(difference.value) / difference.standard_error / math.sqrt(2))
