"""Measure how often the validation tests flag a calibrated model, and pass one with a fifth more defaults."""

import argparse
from collections import Counter

import numpy as np
from scipy.special import expit

from audit_core.metrics.ranking import estimate_auroc
from audit_core.monitoring.backtests import GradedSample, run_backtests
from audit_core.monitoring.validation.result import ValidationResult
from audit_core.monitoring.validation.status import combine_test_statuses
from audit_core.monitoring.validation.suite import GradeCounts, run_validation_tests
from audit_core.protocol import Policy

GRADE_NAMES = list("ABCDEFGHIJ")
# A master scale with a mean PD of 5.7%.
GRADE_PDS = expit(np.linspace(-5.6, -1.0, len(GRADE_NAMES)))
GRADE_SHARES = np.array([3, 6, 10, 14, 17, 17, 14, 10, 6, 3]) / 100
CASES = ((2_000, 1.0), (20_000, 1.0), (200_000, 1.0), (20_000, 1.2))
MAX_FALSE_ALARM_RATE = 0.05


def draw_sample(rng: np.random.Generator, loan_count: int, default_ratio: float = 1.0) -> GradedSample:
    """Draw `loan_count` loans from `rng` that default at `default_ratio` times their PD."""
    grade = np.repeat(np.arange(len(GRADE_NAMES)), rng.multinomial(loan_count, GRADE_SHARES))
    probability = GRADE_PDS[grade]
    return GradedSample(
        (rng.random(loan_count) < default_ratio * probability).astype(np.int8), probability, grade
    )


def validate_samples(reference: GradedSample, review: GradedSample, policy: Policy) -> list[ValidationResult]:
    """Return the tests of `review` against `reference` under `policy`."""
    backtests = run_backtests(
        review, GRADE_NAMES, initial_auc=estimate_auroc(reference.label, reference.probability)
    )
    counts = (np.bincount(sample.grade, minlength=len(GRADE_NAMES)) for sample in (reference, review))
    return run_validation_tests(backtests, GradeCounts(*counts), policy)


def main() -> None:
    """Print the count of each status in each case, and exit with 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300, help="runs per case")
    parser.add_argument("--first-seed", type=int, default=1_000)
    arguments = parser.parse_args()
    print("| Loans | Actual ÷ expected | Green | Not assessable | Amber | Red |\n" + "| --- " * 6 + "|")
    has_missed_target = False
    for index, (loan_count, ratio) in enumerate(CASES):
        counts: Counter[str] = Counter()
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            rng = np.random.default_rng([index, seed])
            samples = draw_sample(rng, loan_count), draw_sample(rng, loan_count, ratio)
            counts[combine_test_statuses(validate_samples(*samples, Policy()))] += 1
        cells = " | ".join(str(counts[status]) for status in ("green", "not_assessable", "amber", "red"))
        print(f"| {loan_count:,} | {ratio} | {cells} |")
        if ratio == 1:
            has_missed_target |= counts["amber"] + counts["red"] > MAX_FALSE_ALARM_RATE * arguments.seeds
        else:
            has_missed_target |= counts["green"] > 0
    raise SystemExit(int(has_missed_target))


if __name__ == "__main__":
    main()
