"""Rate the validation tests under the lender's policy."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from audit_core.monitoring.validation.result import ValidationName, ValidationResult
from audit_core.monitoring.validation.statistics import compute_holm_level
from audit_core.protocol import LOWER_LIMIT_TESTS, Policy


def get_tolerated_range(policy: Policy, test: ValidationName, colour: str) -> tuple[float, float] | None:
    """Return the values of `test` within the `colour` ("amber" or "red") limit of `policy`; None if unset."""
    limit = getattr(
        policy, f"{ValidationName.JEFFREYS if test == ValidationName.BINOMIAL else test}_{colour}"
    )
    if limit is None or isinstance(limit, tuple):
        return limit
    if test == ValidationName.GRADE_MONOTONICITY:
        # The limit is the first count that breaches it.
        return -math.inf, limit - 1
    return (limit, math.inf) if test in LOWER_LIMIT_TESTS else (-math.inf, limit)


def rate_tests(
    results: Sequence[ValidationResult],
    policy: Policy,
    *,
    grade_shares: Mapping[str, float],
    inversion_p_values: np.ndarray,
) -> list[ValidationResult]:
    """Give each test its status, with Holm's correction over all of them.

    Parameters
    ----------
    results : Sequence[ValidationResult]
        The unrated tests of one model. Those with a `reason` stay not assessable.
    policy : Policy
        The limits.
    grade_shares : Mapping[str, float]
        Each grade's share of the loans.
    inversion_p_values : ndarray of shape (n_pairs,)
        The p-values of neighbouring grades. The significant ones are the value of GRADE_MONOTONICITY.

    Returns
    -------
    list[ValidationResult]
        Rated copies, in the same order.
    """
    # The binomial test repeats the hypothesis of the Jeffreys test, so it does not enlarge the family.
    level = compute_holm_level(
        [result.p_value for result in results if result.test != ValidationName.BINOMIAL], policy.alpha
    )
    rated = []
    for result in results:
        estimate = result.estimate
        if result.test == ValidationName.GRADE_MONOTONICITY and result.reason is None:
            estimate = estimate.copy_with(value=(inversion_p_values <= level).sum())
        rated.append(_rate_test(result.copy_with(estimate=estimate), policy, level))
    for test in (ValidationName.JEFFREYS, ValidationName.BINOMIAL):
        red_indexes = [i for i, result in enumerate(rated) if (result.test, result.status) == (test, "red")]
        red_share = sum(grade_shares[str(rated[index].grade)] for index in red_indexes)
        if round(red_share, 12) < policy.jeffreys_red_share:
            for index in red_indexes:
                rated[index] = rated[index].copy_with(status="amber")
    return rated


def _rate_test(result: ValidationResult, policy: Policy, level: float) -> ValidationResult:
    amber, red = (get_tolerated_range(policy, result.test, colour) for colour in ("amber", "red"))
    estimate, reason, status = result.estimate, result.reason, "not_assessable"
    if reason is None:
        breaches = [
            colour
            for colour, bounds in (("red", red), ("amber", amber))
            if bounds and not bounds[0] <= estimate.value <= bounds[1]
        ]
        # A count of inversions has no interval.
        low, high = np.fmin(estimate.low, estimate.value), np.fmax(estimate.high, estimate.value)
        if breaches and result.p_value <= level:
            status = breaches[0]
        elif red is None or (red[0] <= low and high <= red[1]):
            status = "green"
        else:
            reason = "wide_interval"
    is_exempt = result.test == ValidationName.BINOMIAL or (
        status == "not_assessable" and (red is None or result.grade is not None)
    )
    return result.copy_with(status=status, reason=reason, is_decisive=not is_exempt)
