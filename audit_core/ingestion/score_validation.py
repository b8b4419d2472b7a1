"""Score faults that would be mistaken for drift: sentinels, a change of unit and overwritten values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.quality.special_values import find_special_values
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.months import format_month
from audit_core.metrics.binning import is_category
from audit_core.metrics.calibration import estimate_default_rate

# Sentinels that systems write for "not scored", or for a PD once the loan has defaulted.
SENTINEL_PATTERN = r"-\d+|0|1|100|9+[0-9]"
MIN_DISTINCT_COUNT, MIN_LOAN_COUNT = 4, 20
# A median this many times larger or smaller is a change of unit, not of borrowers.
UNIT_CHANGE_RATIO = 30
# Unscored borrowers are often riskier, but their odds of default are not this many times the others'.
MAX_UNSCORED_ODDS_RATIO = 6
MATERIAL_SHARE = 0.02


def find_unscored_rows(score: pd.Series, declared: Sequence[float] = ()) -> dict[ExclusionReason, np.ndarray]:
    """Return a row mask for missing values of `score`, and one for each detected or `declared` code."""
    masks = {ExclusionReason(code=ExclusionCode.MISSING_SCORE): score.isna().to_numpy()}
    if is_category(score):
        levels = score.cat.categories
        codes = np.append(pd.to_numeric(levels, errors="coerce").to_numpy(dtype=float), np.nan)
        values = codes[score.cat.codes.to_numpy()]
        sentinels = {code for code in declared if code in codes}
    else:
        values = score.to_numpy()
        sentinels = {
            *find_special_values(values, declared),
            *_find_outlying_sentinels(np.unique(values[~np.isnan(values)])),
        }
    return masks | {
        ExclusionReason(code=ExclusionCode.SENTINEL_SCORE, sentinel=float(sentinel)): values == sentinel
        for sentinel in sorted(sentinels)
    }


def _find_outlying_sentinels(distinct: np.ndarray) -> list[float]:
    """A score has a bounded scale, so a sentinel far outside it needs no point mass."""
    integers = pd.Series(distinct[distinct == np.round(distinct)])
    candidates = integers[
        integers.map("{:.0f}".format).astype("str").str.fullmatch(SENTINEL_PATTERN)
    ].to_numpy()
    regular_scores = distinct[~np.isin(distinct, candidates)]
    if len(regular_scores) < MIN_DISTINCT_COUNT:
        return []
    distances = np.abs(candidates - candidates.clip(regular_scores.min(), regular_scores.max()))
    sentinels = candidates[distances > np.ptp(regular_scores) / 2]
    # Many outlying integers are a scale, such as −50 to 50, not sentinels.
    return sentinels.tolist() if len(sentinels) < MIN_DISTINCT_COUNT + 2 else []


def check_score_not_overwritten(name: str, is_unscored: np.ndarray, label: np.ndarray) -> None:
    """Check that a missing score does not depend on the outcome, which would bias every metric.

    Parameters
    ----------
    name
        The score column.
    is_unscored, label
        Shape (row_count,): whether the score is missing or a sentinel, and the label.

    Raises
    ------
    InputError
        If the default odds of unscored and scored loans differ implausibly.
    """
    unscored_labels, scored_labels = (label[rows & ~np.isnan(label)] for rows in (is_unscored, ~is_unscored))
    if len(unscored_labels) < MIN_LOAN_COUNT or not 0 < scored_labels.sum() < len(scored_labels):
        return
    rate, odds = (
        estimate_default_rate(unscored_labels.sum(), len(unscored_labels)),
        scored_labels.mean() / (1 - scored_labels.mean()),
    )
    low, high = (
        odds_bound / (1 + odds_bound)
        for odds_bound in (odds / MAX_UNSCORED_ODDS_RATIO, odds * MAX_UNSCORED_ODDS_RATIO)
    )
    is_material = (
        abs(np.r_[unscored_labels, scored_labels].mean() / scored_labels.mean() - 1) > MATERIAL_SHARE
    )
    if is_material and (rate.low > high or rate.high < low):
        raise InputError(
            f"The score '{name}' is blank or a code on {len(unscored_labels):,} closed loans, of which "
            f"{rate.value:.0%} defaulted against {scored_labels.mean():.0%} of the others. It seems to have "
            "been overwritten once the outcome was known. Export the score as it was at application or, if "
            "these loans never had one, take them out of the file.",
            code=ErrorCode.INVALID_SCORE,
            column=name,
            loan_count=len(unscored_labels),
            default_rates=(rate.value, float(scored_labels.mean())),
        )


def check_single_unit(name: str, score: pd.Series, issued: np.ndarray, file: np.ndarray) -> None:
    """Check the score's unit within each file. A change between files is a schema change.

    Parameters
    ----------
    name
        The score column.
    score, issued, file
        Shape (row_count,): the score, the issue month index and the file index.

    Raises
    ------
    InputError
        If monthly medians differ by more than `UNIT_CHANGE_RATIO`.
    """
    if is_category(score):
        return
    by_month = score.abs().where(score != 0).groupby([file, issued]).agg(["median", "count"])
    for _, monthly_medians in by_month["median"][by_month["count"] >= MIN_LOAN_COUNT].groupby(level=0):
        if monthly_medians.max() > UNIT_CHANGE_RATIO * monthly_medians.min():
            low, high = (
                format_month(int(month)) for _, month in (monthly_medians.idxmin(), monthly_medians.idxmax())
            )
            raise InputError(
                f"The score '{name}' is typically {monthly_medians.min():.4g} in {low}, but "
                f"{monthly_medians.max():.4g} in {high}. Write it in one unit throughout: all fractions, or "
                "all percentages.",
                code=ErrorCode.INVALID_SCORE,
                column=name,
                medians={low: monthly_medians.min(), high: monthly_medians.max()},
            )
