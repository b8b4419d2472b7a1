from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.stats import fisher_exact
from sklearn.metrics import roc_auc_score

from audit_core.base import Estimate
from audit_core.errors import InputError
from audit_core.monitoring.backtests import GradedSample, run_backtests
from audit_core.monitoring.validation import statistics
from audit_core.monitoring.validation.rating import rate_tests
from audit_core.monitoring.validation.result import ValidationResult
from audit_core.monitoring.validation.statistics import compute_inversion_p_values
from audit_core.monitoring.validation.status import combine_test_statuses
from audit_core.monitoring.validation.suite import GradeCounts, run_validation_tests
from audit_core.protocol import Policy, Protocol
from benchmarks.policy import GRADE_NAMES, GRADE_PDS, draw_sample, validate_samples

INITIAL_AUC = Estimate.from_standard_error(0.75, 0.005)
EQUAL_COUNTS = GradeCounts(np.full(10, 1_000), np.full(10, 1_000))


def find_result(results, test, grade=None):
    return next(result for result in results if (result.test, result.grade) == (test, grade))


def draw_vintages(seed, loan_count=20_000, default_ratio=1.0):
    rng = np.random.default_rng(seed)
    return draw_sample(rng, loan_count), draw_sample(rng, loan_count, default_ratio)


@pytest.mark.parametrize(
    "counts", [[(12, 100), (5, 140)], [(0, 30), (0, 9)], [(40, 40), (3, 900)], [(2, 50), (9, 60)]]
)
def test_inversion_p_value_equals_fishers_exact_test(counts):
    expected = fisher_exact([[defaults, loans - defaults] for defaults, loans in counts], "greater").pvalue
    assert compute_inversion_p_values(counts) == pytest.approx([expected])


def test_statistics_match_independent_calculations():
    reference, review = draw_vintages(0, 5_000)
    results = validate_samples(reference, review, Policy())
    reference_gini, gini = (2 * roc_auc_score(s.label, s.probability) - 1 for s in (reference, review))
    loans, defaults = np.bincount(review.grade), np.bincount(review.grade, review.label).astype(int)
    reference_shares, shares = np.bincount(reference.grade) / 5_000, loans / 5_000
    expected_defaults = loans * GRADE_PDS
    hosmer_lemeshow = stats.chisquare(
        np.r_[defaults, loans - defaults], np.r_[expected_defaults, loans - expected_defaults], ddof=9
    )
    expected = {
        "gini": gini,
        "ks": stats.ks_2samp(*(review.probability[review.label == value] for value in (0, 1))).statistic,
        "gini_change": gini / reference_gini - 1,
        "actual_over_expected": review.label.sum() / review.probability.sum(),
        "hosmer_lemeshow": hosmer_lemeshow.statistic,
        "psi": stats.entropy(shares, reference_shares) + stats.entropy(reference_shares, shares),
        "herfindahl": shares @ shares,
    }
    assert {name: find_result(results, name).estimate.value for name in expected} == pytest.approx(expected)
    assert find_result(results, "hosmer_lemeshow").p_value == pytest.approx(hosmer_lemeshow.pvalue)
    assert find_result(results, "herfindahl").baseline == pytest.approx(reference_shares @ reference_shares)
    for name, default_count, loan_count, pd in zip(GRADE_NAMES, defaults, loans, GRADE_PDS, strict=True):
        jeffreys = find_result(results, "jeffreys", name)
        assert jeffreys.estimate.value == pytest.approx(default_count / loan_count / pd)
        assert jeffreys.p_value == pytest.approx(
            stats.beta.cdf(pd, default_count + 0.5, loan_count - default_count + 0.5)
        )
        assert find_result(results, "binomial", name).p_value == pytest.approx(
            stats.binomtest(default_count, loan_count, pd, alternative="greater").pvalue
        )


def test_inversion_p_values_match_fisher_test():
    expected = 2 * stats.fisher_exact([[30, 170], [10, 190]], alternative="greater").pvalue
    p_values = statistics.compute_inversion_p_values([(30, 200), (10, 200), (60, 200)])
    assert p_values == pytest.approx([expected, 1])


@pytest.mark.parametrize(
    ("p_values", "expected_count"),
    [([0.01, 0.015, 0.03, 0.04], 2), ([0.02, 0.021, 0.022], 0), ([0.01, 0.04, np.nan], 2)],
)
def test_holm_procedure_stops_at_the_first_acceptance(p_values, expected_count):
    assert (np.array(p_values) <= statistics.compute_holm_level(p_values, 0.05)).sum() == expected_count


def test_true_null_hypotheses_are_rejected_at_the_nominal_rate():
    pooled_grade = np.repeat(np.arange(10), 100_000 * np.array([3, 6, 10, 14, 17, 17, 14, 10, 6, 3]) // 100)
    default_shares = np.bincount(pooled_grade) * GRADE_PDS / GRADE_PDS[pooled_grade].sum()
    repaid_shares = np.bincount(pooled_grade) * (1 - GRADE_PDS) / (1 - GRADE_PDS[pooled_grade]).sum()
    policy = Policy(
        gini_amber=2 * default_shares @ (np.cumsum(repaid_shares) - repaid_shares / 2) - 1,
        ks_amber=(np.cumsum(repaid_shares) - np.cumsum(default_shares)).max(),
        herfindahl_amber=((np.bincount(pooled_grade) / 100_000) ** 2).sum(),
    )
    runs = [validate_samples(*draw_vintages(seed, 5_000), policy) for seed in range(400)]
    for test in ("gini", "gini_change", "actual_over_expected", "hosmer_lemeshow", "psi", "herfindahl"):
        rate = np.mean([find_result(run, test).p_value < 0.1 for run in runs])
        assert rate == pytest.approx(0.1, abs=0.045), test
    # The maximum of KS and the discrete binomial distribution make these two conservative.
    for test, grade in (("jeffreys", "H"), ("binomial", "H"), ("ks", None)):
        assert 0.04 < np.mean([find_result(run, test, grade).p_value < 0.1 for run in runs]) < 0.145, test
    assert np.mean([combine_test_statuses(run) in ("amber", "red") for run in runs]) <= 0.05


def test_equal_grades_are_inverted_at_about_the_nominal_rate():
    default_counts = np.random.default_rng(0).binomial(5_000, 0.1, size=(500, 3))
    p_values = [
        statistics.compute_inversion_p_values([(count, 5_000) for count in row]).min()
        for row in default_counts
    ]
    assert np.mean(np.array(p_values) < 0.1) == pytest.approx(0.1, abs=0.04)


def test_rescaled_pds_count_the_reference_error():
    p_values = []
    for seed in range(150):
        reference, review = draw_vintages(seed, 4_000)
        misfitted = [replace(sample, probability=np.full(4_000, 0.06)) for sample in (reference, review)]
        backtests = run_backtests(
            misfitted[1], GRADE_NAMES, initial_auc=INITIAL_AUC, fitted_on=misfitted[0], has_fitted_curve=True
        )
        p_values += [grade.p_value for grade in backtests.grades[4:]]
    assert np.mean(np.array(p_values) < 0.1) == pytest.approx(0.1, abs=0.03)


def test_sampling_weights_equal_repeated_rows():
    _, review = draw_vintages(1, 5_000)
    weights = np.where(review.label == 1, 1, 3)
    repeated = GradedSample(
        *(np.repeat(v, weights) for v in (review.label, review.probability, review.grade))
    )
    expected, actual = (
        run_backtests(sample, GRADE_NAMES, initial_auc=INITIAL_AUC)
        for sample in (repeated, replace(review, weights=weights.astype(float)))
    )
    assert (actual.auc.value, actual.ks) == pytest.approx((expected.auc.value, expected.ks))
    for grade, expected_grade in zip(actual.grades, expected.grades, strict=True):
        assert grade.ratio.value == pytest.approx(expected_grade.ratio.value)
        assert grade.share == pytest.approx(expected_grade.share)


def test_a_fifth_more_defaults_is_never_green():
    statuses = {
        combine_test_statuses(validate_samples(*draw_vintages(seed, default_ratio=1.2), Policy()))
        for seed in range(20)
    }
    assert statuses <= {"amber", "red", "not_assessable"}


@pytest.mark.parametrize(
    ("value", "error", "p_value", "expected"),
    [
        (1.3, 0.02, 1e-6, "red"),
        (0.7, 0.02, 1e-6, "red"),
        (1.2, 0.02, 1e-6, "amber"),
        (1.05, 0.01, 1e-6, "green"),
        (1.3, 0.2, 0.1, "not_assessable"),
        (1.0, 0.2, 1.0, "not_assessable"),
    ],
)
def test_status_needs_both_size_and_significance(value, error, p_value, expected):
    result = ValidationResult(
        test="actual_over_expected", estimate=Estimate.from_standard_error(value, error), p_value=p_value
    )
    [rated] = rate_tests([result], Policy(), grade_shares={}, inversion_p_values=np.array([]))
    assert rated.status == expected


@pytest.mark.parametrize(("share", "expected"), [(0.09, "amber"), (0.1, "red")])
def test_jeffreys_red_needs_a_fifth_of_the_loans(share, expected):
    estimate = Estimate.from_standard_error(1.5, 0.05)
    results = [
        ValidationResult(test="jeffreys", grade=name, estimate=estimate, p_value=1e-9) for name in "AB"
    ]
    rated = rate_tests(
        results, Policy(), grade_shares={"A": 0.1, "B": share}, inversion_p_values=np.array([])
    )
    assert combine_test_statuses(rated) == expected


def test_thin_grade_does_not_prevent_green():
    results = validate_samples(*draw_vintages(0, 50_000), Policy())
    assert find_result(results, "jeffreys", "A").status == "not_assessable"
    assert combine_test_statuses(results) == "green"


def test_swapped_grades_are_one_inversion():
    reference, review = draw_vintages(0)
    swapped = replace(review, grade=np.array([0, 1, 2, 3, 4, 5, 6, 8, 7, 9])[review.grade])
    result = find_result(validate_samples(reference, swapped, Policy()), "grade_monotonicity")
    assert (result.estimate.value, result.status) == (1, "amber")


@pytest.mark.parametrize(("approved_gini", "expected"), [(None, "not_assessable"), (0.8, "red")])
def test_in_sample_reference_needs_an_approved_gini(approved_gini, expected):
    backtests = run_backtests(
        draw_vintages(0)[1], GRADE_NAMES, initial_auc=INITIAL_AUC, approved_gini=approved_gini
    )
    results = run_validation_tests(backtests, EQUAL_COUNTS, Policy(), is_reference_in_sample=True)
    assert find_result(results, "gini_change").status == expected


def test_uneven_maturity_makes_calibration_not_assessable():
    backtests = run_backtests(draw_vintages(0, default_ratio=2)[1], GRADE_NAMES, initial_auc=INITIAL_AUC)
    results = run_validation_tests(backtests, EQUAL_COUNTS, Policy(), is_level_assessable=False)
    assert find_result(results, "actual_over_expected").reason == "uneven_maturity"
    assert combine_test_statuses(results) == "not_assessable"


def test_psi_is_rated_without_outcomes():
    counts = GradeCounts(np.array([500, 500]), np.array([150, 850]))
    assert combine_test_statuses(run_validation_tests(None, counts, Policy())) == "red"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("psi_ambre = 0.2", "no key 'psi_ambre'; the closest is 'psi_amber'"),
        ("psi_red = 0.05", "psi_red .* is stricter than psi_amber"),
        ("gini_change_red = 0.2", "policy.gini_change_red"),
    ],
)
def test_invalid_policy_is_named(line, message):
    with pytest.raises(InputError, match=message):
        Protocol.from_toml(f"[policy]\n{line}".encode())


def test_policy_survives_a_toml_round_trip():
    protocol = Protocol(policy=Policy(gini_red=0.3, actual_over_expected_red=(0.7, 1.4)))
    assert Protocol.from_toml(protocol.to_toml().encode()) == protocol
