"""Tell the kind of a numeric score from its name and values, and ask where the outcomes do not confirm it."""

import re

import numpy as np

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.schema import normalize_name
from audit_core.metrics.calibration import estimate_intercept_and_slope
from audit_core.protocol import ScoreKind

PRICE_NAME_PATTERN = r"(.*_)?(int(erest)?_?rate|apr|coupon|rate)|interest"
PROBABILITY_NAME_PATTERN = r"(.*_)?(pd|prob[a-z]*)(_.*|\d.*|\W.*)?"
PERCENT_NAME_PATTERN = r"pct|percent(?!ile)|%"
# The outcomes confirm a kind whose mean PD is within the first factor of the default rate, and refute it
# beyond the second.
CONFIRMING_FACTOR, REFUTING_FACTOR = 2.0, 10.0
# The calibration slopes that a PD in per cent may have, and that points have only by coincidence.
PD_SLOPE_RANGE = (0.5, 2.0)


def infer_score_kind(
    name: str,
    values: np.ndarray,
    rows: np.ndarray,
    label: np.ndarray,
    *,
    decreases_with_risk: bool,
    weights: np.ndarray | None = None,
) -> ScoreKind:
    """Infer whether a numeric score is a PD, a PD in per cent, or points.

    Parameters
    ----------
    name, values
        The score column's name, and its value for every loan.
    rows, label, weights
        The labelled reference rows, their outcomes and their sampling weights.
    decreases_with_risk
        Whether the score is significantly lower for defaults.

    Raises
    ------
    InputError
        With code AMBIGUOUS_SCORE_KIND, if two kinds are plausible and the outcomes confirm neither.
    """
    key = normalize_name(name)
    if decreases_with_risk or values.min() < 0 or values.max() > 100 or re.fullmatch(PRICE_NAME_PATTERN, key):
        return "points"
    mean, rate = max(np.average(values[rows], weights=weights), 1e-9), np.average(label, weights=weights)
    fraction_error, percent_error = (max(level / rate, rate / level) for level in (mean, mean / 100))
    has_percent_name = re.search(PERCENT_NAME_PATTERN, key) is not None
    if values.max() <= 1:
        if fraction_error <= (CONFIRMING_FACTOR if has_percent_name else REFUTING_FACTOR) or mean < rate:
            return "pd"
        if has_percent_name or percent_error <= CONFIRMING_FACTOR:
            return "percent"
        candidates = "a PD as a fraction, a PD in per cent or points"
    else:
        if has_percent_name or re.fullmatch(PROBABILITY_NAME_PATTERN, key):
            return "percent"
        if np.all(values == np.round(values)) or percent_error > REFUTING_FACTOR:
            return "points"
        _, slope = estimate_intercept_and_slope(label, values[rows] / 100, weights=weights)
        has_pd_slope = slope.low <= PD_SLOPE_RANGE[1] and slope.high >= PD_SLOPE_RANGE[0]
        if has_pd_slope == (percent_error <= CONFIRMING_FACTOR):
            return "percent" if has_pd_slope else "points"
        candidates = "a PD in per cent or points"
    raise InputError(
        f"The score '{name}' could be {candidates}: its mean is {mean:.3g}, and {rate:.1%} of the loans "
        "defaulted. The verdict on its calibration depends on which.",
        code=ErrorCode.AMBIGUOUS_SCORE_KIND,
        column=name,
    )
