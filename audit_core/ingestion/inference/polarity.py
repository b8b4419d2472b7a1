"""The check that an inferred label mapping does not swap defaults and repaid loans."""

import numpy as np
import pandas as pd
lazy from scipy import stats

from audit_core.errors import AmbiguityError, ErrorCode
from audit_core.ingestion.inference.model_outputs import is_named_pd
from audit_core.loans.counts import count_outcomes
from audit_core.loans.schema import Outcome
from audit_core.metrics.binning import is_category

MIN_LABELLED_COUNT = 20
MAX_DEFAULT_RATE = 0.5
SIGNIFICANCE_LEVEL = 0.001


def check_label_polarity(
    name: str,
    outcomes: dict[str, Outcome],
    label: np.ndarray,
    score: pd.Series | None,
    weights: np.ndarray | None = None,
) -> None:
    """Check the polarity of a label whose values the user has not declared.

    Parameters
    ----------
    name, outcomes
        The label column and its inferred mapping.
    label, score, weights
        Shape (row_count,). The name of `score` is its column's.

    Raises
    ------
    AmbiguityError
        If most loans default, or if the score is a PD that falls as defaults rise.
    """
    if np.isfinite(label).sum() < MIN_LABELLED_COUNT:
        return
    if (default_rate := count_outcomes(label, weights=weights).rate) > MAX_DEFAULT_RATE:
        evidence = f"{default_rate:.0%} of the loans with an outcome would be defaults"
    elif score is not None and _is_reversed_pd(score, label):
        evidence = f"loans with a higher PD in '{score.name}' would default less often"
    else:
        return
    default_values = ", ".join(repr(value) for value, outcome in outcomes.items() if outcome == "default")
    raise AmbiguityError(
        f"The coding of column '{name}' may be reversed: if {default_values} means default, {evidence}.",
        code=ErrorCode.AMBIGUOUS_LABEL,
        column=name,
        values=[value for value, outcome in outcomes.items() if outcome != "open"],
    )


def _is_reversed_pd(score: pd.Series, label: np.ndarray) -> bool:
    if is_category(score):
        return False
    # Fractions that are mostly above one half are a probability of repayment, which does fall.
    is_small_fraction = score.dropna().between(0, 1).all() and score.median() < MAX_DEFAULT_RATE
    if not is_small_fraction and not is_named_pd(str(score.name), score):
        return False
    default_scores, repaid_scores = (score[label == value].dropna() for value in (1, 0))
    if default_scores.empty or default_scores.median() >= repaid_scores.median() or repaid_scores.empty:
        return False
    test = stats.mannwhitneyu(default_scores, repaid_scores, alternative="less")
    return bool(test.pvalue < SIGNIFICANCE_LEVEL)
