"""Assemble a model's validation tests from its backtests and its distribution over grades."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtr

from audit_core.base import Estimate
from audit_core.metrics.binning import MISSING_BIN
from audit_core.monitoring.backtest_result import Backtests, GradeBacktest
from audit_core.monitoring.validation import statistics
from audit_core.monitoring.validation.rating import get_tolerated_range, rate_tests
from audit_core.monitoring.validation.result import NotAssessableReason, ValidationName, ValidationResult
from audit_core.protocol import Policy

CALIBRATION_TESTS = (
    ValidationName.ACTUAL_OVER_EXPECTED,
    ValidationName.JEFFREYS,
    ValidationName.BINOMIAL,
    ValidationName.HOSMER_LEMESHOW,
)


@dataclass(frozen=True)
class GradeCounts:
    """The effective loan counts of each grade or band, open loans included, in the two vintages."""

    reference: np.ndarray
    review: np.ndarray


def run_validation_tests(
    backtests: Backtests | None,
    counts: GradeCounts,
    policy: Policy,
    *,
    is_level_assessable: bool = True,
    is_reference_in_sample: bool = False,
) -> list[ValidationResult]:
    """Run and rate every validation test of one model.

    Parameters
    ----------
    backtests : Backtests or None
        None if the review vintage has too few outcomes.
    counts : GradeCounts
        The distribution over grades.
    policy : Policy
        The limits.
    is_level_assessable : bool
        Whether actual and expected defaults are comparable.
    is_reference_in_sample : bool
        Whether the model was fitted on the reference vintage.

    Returns
    -------
    list[ValidationResult]
        The rated tests, in the order of `ValidationName`.
    """
    psi, psi_p_value = statistics.run_psi_test(counts.reference, counts.review)
    herfindahl = statistics.estimate_herfindahl(counts.review)
    results = [
        ValidationResult(test=ValidationName.PSI, estimate=psi, p_value=psi_p_value),
        _compare_with_limit(ValidationName.HERFINDAHL, herfindahl, policy).copy_with(
            baseline=statistics.estimate_herfindahl(counts.reference).value
        ),
    ]
    grades = backtests.grades if backtests else []
    inversion_p_values = statistics.compute_inversion_p_values(
        [grade.effective_counts for grade in grades if grade.effective_counts and grade.name != MISSING_BIN]
    )
    if backtests:
        ks = Estimate.from_standard_error(backtests.ks, backtests.ks_error)
        results += [
            _compare_with_limit(ValidationName.GINI, statistics.estimate_gini(backtests.auc), policy),
            _compare_with_limit(ValidationName.KS, ks, policy),
            _test_gini_change(backtests, is_reference_in_sample=is_reference_in_sample),
            *(_test_calibration(backtests) if is_level_assessable else []),
        ]
    if len(inversion_p_values):
        results.append(
            ValidationResult(test=ValidationName.GRADE_MONOTONICITY, p_value=inversion_p_values.min())
        )
    for name in set(ValidationName) - {result.test for result in results}:
        is_biased = backtests is not None and name in CALIBRATION_TESTS
        results.append(
            ValidationResult(test=name, reason="uneven_maturity" if is_biased else "too_few_outcomes")
        )
    return rate_tests(
        sorted(results, key=lambda result: list(ValidationName).index(result.test)),
        policy,
        grade_shares={grade.name: grade.share for grade in grades},
        inversion_p_values=inversion_p_values,
    )


def _compare_with_limit(test: ValidationName, estimate: Estimate, policy: Policy) -> ValidationResult:
    """Test `estimate` against the first limit of `test`, which has no ideal value of its own."""
    if not estimate.is_known:
        return ValidationResult(test=test, reason="too_few_outcomes")
    bounds = get_tolerated_range(policy, test, "amber") or get_tolerated_range(policy, test, "red")
    p_value = math.nan
    if bounds:
        margin = min(estimate.value - bounds[0], bounds[1] - estimate.value)
        p_value = ndtr(margin / max(estimate.standard_error, 1e-12))
    return ValidationResult(test=test, estimate=estimate, p_value=p_value)


def _test_gini_change(backtests: Backtests, *, is_reference_in_sample: bool) -> ValidationResult:
    initial_auc = Estimate.from_standard_error(backtests.initial_auc, backtests.initial_auc_error)
    baseline = statistics.estimate_gini(initial_auc)
    result = ValidationResult(test=ValidationName.GINI_CHANGE, baseline=baseline.value)
    if not baseline.low > 0 or not backtests.auc.is_known:
        return result.copy_with(reason="weak_reference" if backtests.auc.is_known else "too_few_outcomes")
    change = statistics.estimate_relative_change(baseline, statistics.estimate_gini(backtests.auc))
    if is_reference_in_sample and not backtests.is_initial_approved:
        return result.copy_with(estimate=change, reason="in_sample_reference")
    return result.copy_with(estimate=change, p_value=backtests.auc_p_value)


def _test_calibration(backtests: Backtests) -> list[ValidationResult]:
    def build_result(test: ValidationName, grade: GradeBacktest, p_value: float) -> ValidationResult:
        reason: NotAssessableReason | None = None if grade.ratio.is_known else "too_few_outcomes"
        name = None if grade is overall else grade.name
        return ValidationResult(test=test, grade=name, estimate=grade.ratio, p_value=p_value, reason=reason)

    overall, grades = backtests.overall, backtests.grades
    terms = [grade.chi_square for grade in grades if grade.ratio.is_known]
    # The PDs were not fitted on the review vintage, so no degree of freedom is lost.
    statistic, p_value = statistics.run_chi_square_test(sum(terms), max(len(terms), 1))
    return [
        build_result(
            ValidationName.ACTUAL_OVER_EXPECTED, overall, 2 * min(overall.p_value, 1 - overall.p_value)
        ),
        *(build_result(ValidationName.JEFFREYS, grade, grade.p_value) for grade in grades),
        *(build_result(ValidationName.BINOMIAL, grade, grade.binomial_p_value) for grade in grades),
        ValidationResult(
            test=ValidationName.HOSMER_LEMESHOW,
            estimate=statistic.copy_with(low=math.nan, high=math.nan),
            p_value=p_value,
        ),
    ]
