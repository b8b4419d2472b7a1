"""Run the backtests and validation tests on the loans of a review."""

import numpy as np

from audit_core.audit.evaluation_plan import MIN_EVALUATION_DEFAULT_COUNT
from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, MetricName
from audit_core.audit.result import Audit
from audit_core.base import Estimate
from audit_core.loans.vintages import ALL_LOANS
from audit_core.metrics.binning import Bins, get_level_codes, get_level_names, is_category
from audit_core.metrics.ranking import estimate_auroc
from audit_core.modeling.scorers import ColumnScorer
from audit_core.modeling.training import count_minority_class
from audit_core.monitoring.backtest_result import Backtests
from audit_core.monitoring.backtests import GradedSample, run_backtests
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.population import compute_score_shift
from audit_core.monitoring.population_result import DistributionShift
from audit_core.monitoring.result import Review
from audit_core.monitoring.validation.result import ValidationName, ValidationResult
from audit_core.monitoring.validation.statistics import count_effective_rows
from audit_core.monitoring.validation.suite import GradeCounts, run_validation_tests

BAND_COUNT = 10


def backtest_score(inputs: MonitoringInputs, scorer: ColumnScorer, audit: Audit) -> Backtests | None:
    """Return the backtests of `scorer` on `inputs`; None if `audit` has too few review outcomes."""
    if not audit.curves.get(ContextName.TEMPORAL):
        return None
    initial_auc = MetricIndex(audit.measures).get_estimate(
        ContextName.IN_DOMAIN, scorer.model_id, MetricName.AUROC
    )
    return _run_score_backtests(inputs, scorer, initial_auc)


def _run_score_backtests(inputs: MonitoringInputs, scorer: ColumnScorer, initial_auc: Estimate) -> Backtests:
    loans = inputs.loans
    source, target = loans.select_labelled(inputs.source), loans.select_labelled(inputs.target)
    grade, names = _assign_grades(inputs, scorer, target)

    def build_sample(rows: np.ndarray) -> GradedSample:
        probability = scorer.predict_rows(source, rows)
        return GradedSample(loans.get_labels(rows), probability, grade[rows], loans.get_weights(rows))

    return run_backtests(
        build_sample(target),
        names,
        initial_auc=initial_auc,
        approved_gini=inputs.protocol.approved_gini,
        exposure=None if loans.exposure is None else loans.exposure[target],
        fitted_on=build_sample(source) if scorer.is_rescaled else None,
        has_fitted_curve=scorer.kind == "points",
    ).copy_with(has_grade_column=loans.grade is not None)


def validate_model(inputs: MonitoringInputs, review: Review) -> list[ValidationResult]:
    """Return the rated tests of the model of `review` on `inputs`; none without a score or a target."""
    if review.score is None or review.population is None:
        return []
    return run_validation_tests(
        review.score.backtests,
        _count_grades(inputs, review.population.score),
        inputs.protocol.policy,
        is_level_assessable=review.audit.contexts[ContextName.TEMPORAL].level_assessable,
        is_reference_in_sample=review.audit.evaluation.optimism is not None,
    )


def validate_score_alone(inputs: MonitoringInputs, scorer: ColumnScorer) -> list[ValidationResult]:
    """Return those tests of `scorer` on `inputs` that need no benchmark model; none without a target.

    The change in Gini needs an approved Gini, since only the benchmarks reveal an in-sample reference.
    """
    loans, protocol = inputs.loans, inputs.protocol
    if not protocol.target:
        return []
    source, backtests = loans.select_labelled(inputs.source), None
    probability = scorer.predict_rows(source, np.arange(len(loans)))
    if (
        count_minority_class(loans.get_labels(loans.select_labelled(inputs.target)))
        >= MIN_EVALUATION_DEFAULT_COUNT
    ):
        initial_auc = estimate_auroc(
            loans.get_labels(source), probability[source], weights=loans.get_weights(source)
        )
        backtests = _run_score_backtests(inputs, scorer, initial_auc)
    score_shift = compute_score_shift(loans, probability, protocol.source or ALL_LOANS, protocol.target)
    results = run_validation_tests(
        backtests,
        _count_grades(inputs, score_shift),
        protocol.policy,
        is_level_assessable=inputs.maturity is None or inputs.maturity.level_assessable,
    )
    return [
        result for result in results if protocol.approved_gini or result.test != ValidationName.GINI_CHANGE
    ]


def _assign_grades(
    inputs: MonitoringInputs, scorer: ColumnScorer, target: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return each loan's grade index by ascending mean risk, and the names. Bands are deciles of `target`."""
    column = inputs.loans.score if inputs.loans.grade is None else inputs.loans.grade
    assert column is not None
    if is_category(column):
        codes, names = get_level_codes(column), get_level_names(column)
    else:
        bins = Bins.from_column(column.iloc[target], BAND_COUNT, weights=inputs.loans.get_weights(target))
        codes, names = bins.transform(column), bins.names
    total_risk = np.bincount(codes[target], scorer.sign * scorer.values[target], minlength=len(names))
    order = np.argsort(total_risk / np.bincount(codes[target], minlength=len(names)).clip(1), kind="stable")
    return np.argsort(order)[codes], [names[index] for index in order]


def _count_grades(inputs: MonitoringInputs, score_shift: DistributionShift) -> GradeCounts:
    loans = inputs.loans
    if loans.grade is None:
        counts = np.array([bin_values[1:3] for bin_values in score_shift.bins], dtype=float).T
        sizes = score_shift.effective_sizes or counts.sum(axis=1)
    else:
        codes, samples = get_level_codes(loans.grade), (inputs.source, inputs.target)
        counts = np.array(
            [np.bincount(codes[rows], loans.get_weights(rows), minlength=codes.max() + 1) for rows in samples]
        )
        sizes = [count_effective_rows(rows, loans.weights) for rows in samples]
    return GradeCounts(*(row * size / row.sum() for row, size in zip(counts, sizes, strict=True)))
