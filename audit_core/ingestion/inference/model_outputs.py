"""Detection of features that are a model's output: a PD, or the audited score under another scale."""

import re

import numpy as np
import pandas as pd

from audit_core.ingestion.inference.dtypes import normalize_role_name
from audit_core.ingestion.inference.rank_agreement import compute_modal_share, compute_rank_agreement
from audit_core.metrics.binning import is_category

PD_NAME_PATTERN = r"(^|_)(pd(\d+[my]?)?|proba?|probability|p_?(default|bad)|pred(icted|iction)?)(_|$)"
MODEL_SCORE_NAME_PATTERN = r"(challenger|champion|model|scorecard)\w*(score|points|output)|challenger"
BUREAU_NAME_PATTERN = (
    r"fico|bureau|vantage|experian|equifax|trans_?union|schufa|cibil|crif|beacon|credit_?score|cb_?score"
    r"|(^|_)ext(ernal)?_"
)
RATIO_NAME_PATTERN = r"ratio|util|share|pct|percent|dti|ltv|pti|dsr|rate|apr|_to_"
# A lender prices by grade, so these agree closely in each month although the rates move over the years.
PRICING_NAME_PATTERN = r"(sub_?)?grade|int(erest)?_?rate"
MIN_SCALE_AGREEMENT, MIN_PRICING_AGREEMENT, MIN_PD_AGREEMENT = 0.995, 0.8, 0.8
MAX_MODAL_SHARE = 0.8
MIN_SCALE_LEVEL_COUNT, MIN_PD_LEVEL_COUNT = 3, 20
CALIBRATION_BIN_COUNT, MIN_DEFAULT_COUNT = 5, 100
MIN_PD_SPREAD, CALIBRATION_TOLERANCE = 3, 0.25


def is_named_pd(name: str, column: pd.Series) -> bool:
    """Return whether `name` says that `column` is a PD, and its values are fractions or percentages."""
    if is_category(column) or not re.search(PD_NAME_PATTERN, normalize_role_name(name)):
        return False
    values = column.dropna()
    return bool(values.between(0, 100).mean() > 0.5 and (values != values.round()).any())


def is_model_output(name: str, column: pd.Series, label: pd.Series, score: pd.Series | None) -> bool:
    """Return whether a feature is another model's output.

    Parameters
    ----------
    name, column
        The feature. Under a neutral name, it must be a probability that is calibrated to `label` or
        that ranks the loans like `score`.
    label, score
        The outcomes and the audited score, with the index of `column`.

    Returns
    -------
    bool
    """
    key = normalize_role_name(name)
    if is_named_pd(name, column):
        return True
    if re.search(BUREAU_NAME_PATTERN, key) or is_category(column) or column.nunique() < MIN_PD_LEVEL_COUNT:
        return False
    if re.search(MODEL_SCORE_NAME_PATTERN, key):
        return True
    if re.search(RATIO_NAME_PATTERN, key) or column.min() <= 0 or column.max() >= 1:
        return False
    has_pd_level = 0.5 * label.mean() < column.mean() < 2 * label.mean()
    return _is_calibrated(column, label) or bool(
        has_pd_level and score is not None and compute_rank_agreement(column, score) >= MIN_PD_AGREEMENT
    )


def is_rescaled_score(name: str, column: pd.Series, score_name: str, score: pd.Series) -> bool:
    """Return whether the feature `name` with values `column` restates `score`, the column `score_name`."""
    key, score_key = normalize_role_name(name), normalize_role_name(score_name)
    if re.search(BUREAU_NAME_PATTERN, key) and not re.search(BUREAU_NAME_PATTERN, score_key):
        return False
    if not is_category(score) and score.nunique() > MIN_PD_LEVEL_COUNT:
        # A code for "not scored" is one of the extremes.
        score = score.where(score.between(score.min(), score.max(), inclusive="neither"))
    is_pricing = re.fullmatch(PRICING_NAME_PATTERN, key) and re.fullmatch(PRICING_NAME_PATTERN, score_key)
    return (
        compute_rank_agreement(column, score)
        >= (MIN_PRICING_AGREEMENT if is_pricing else MIN_SCALE_AGREEMENT)
        and column.nunique() >= MIN_SCALE_LEVEL_COUNT
        and max(compute_modal_share(column), compute_modal_share(score)) <= MAX_MODAL_SHARE
    )


def _is_calibrated(probability: pd.Series, label: pd.Series) -> bool:
    frame = pd.DataFrame({"expected": probability, "actual": label}).dropna()
    if frame["actual"].sum() < MIN_DEFAULT_COUNT:
        return False
    totals = frame.groupby(pd.qcut(frame["expected"].rank(method="first"), CALIBRATION_BIN_COUNT)).sum()
    expected, actual = totals["expected"].to_numpy(), totals["actual"].to_numpy()
    is_close = np.abs(actual - expected) <= CALIBRATION_TOLERANCE * expected + 2 * np.sqrt(expected)
    return bool(is_close.all() and actual[-1] >= MIN_PD_SPREAD * actual[0])
