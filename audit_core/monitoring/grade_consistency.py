"""Detection of a score that contradicts the grade it is declared with."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import ALL_LOANS, list_vintages, select_vintage_rows
from audit_core.metrics.binning import is_category

MIN_GRADE_SIZE = 30
# The grades of a related model explain more of the variance of the score's ranks than this.
MIN_EXPLAINED_VARIANCE = 0.1
# Grades are bands of the score if this share of the loans lies in its own band.
MIN_IN_BAND_SHARE = 0.75
# Overrides of more than two bands are tolerated up to this share of the loans.
MAX_DISTANT_SHARE, MAX_BAND_DISTANCE = 0.01, 2
ORDERED_GRADE_PATTERN = r"[A-Ha-h]|[1-9]|[12]\d"


def check_grade_consistency(loans: LoanDataset) -> None:
    """Raise InputError if the score of `loans` contradicts their grade in any vintage.

    Vintages are checked separately, because a master scale may be recalibrated between them.
    """
    if loans.grade is None:
        return
    if loans.score is None:
        raise InputError(
            f"The grade '{loans.schema.grade}' belongs to no score. Name the model's score column too or, "
            "if the model has only grades, name this column as the score.",
            code=ErrorCode.INVALID_SETTING,
            column=loans.schema.grade,
        )
    if is_category(loans.score):
        return
    earlier_medians = pd.Series(dtype=float)
    for vintage in list_vintages(loans) or [ALL_LOANS]:
        rows = select_vintage_rows(loans, vintage)
        score, grade = _select_large_grades(loans.score.iloc[rows], loans.grade.iloc[rows])
        medians = score.groupby(grade).median()
        reasons = chain(_list_contradictions(score, grade), _list_reversals(earlier_medians, medians))
        if reason := next(reasons, None):
            raise InputError(
                f"The score '{loans.schema.score}' contradicts the grade '{loans.schema.grade}' in "
                f"{vintage}: {reason}. Check that both columns come from the same model and the same date.",
                code=ErrorCode.INVALID_SCORE,
                column=loans.schema.score,
                grade=loans.schema.grade,
                vintage=vintage,
            )
        earlier_medians = medians.combine_first(earlier_medians)


def _select_large_grades(score: pd.Series, grade: pd.Series) -> tuple[pd.Series, pd.Series]:
    is_used = grade.isin(grade.value_counts().loc[lambda counts: counts >= MIN_GRADE_SIZE].index)
    return score[is_used], grade[is_used].astype(str)


def _list_reversals(earlier_medians: pd.Series, medians: pd.Series) -> Iterator[str]:
    """A recalibration moves the grades' median scores, but keeps their order."""
    earlier, later = earlier_medians.align(medians, join="inner")
    if min(earlier.nunique(), later.nunique()) > 1 and earlier.corr(later, method="spearman") < 0:
        yield "the grades are in the opposite order of scores to that of earlier vintages"


def _list_contradictions(score: pd.Series, grade: pd.Series) -> Iterator[str]:
    if grade.nunique() < 2 or score.nunique() < 2:
        return
    ranks = score.rank()
    if ranks.groupby(grade).transform("mean").var() < MIN_EXPLAINED_VARIANCE * ranks.var():
        yield "the loans of every grade have much the same scores"
    quartiles = score.groupby(grade).quantile(np.array([0.25, 0.5, 0.75])).unstack()
    quartiles.columns = pd.Index(["low", "median", "high"])
    yield from _list_order_contradictions(quartiles)
    medians = quartiles["median"].sort_values()
    band = grade.map({name: index for index, name in enumerate(medians.index)}).to_numpy()
    # Bands with the grades' own sizes. Tied scores span several of them.
    upper_ranks = np.cumsum(np.bincount(band))
    first, last = (np.searchsorted(upper_ranks, score.rank(method=method)) for method in ("min", "max"))
    distance = np.abs(band - band.clip(first, last))
    is_master_scale = np.mean(distance == 0) >= MIN_IN_BAND_SHARE
    if is_master_scale and np.mean(distance > MAX_BAND_DISTANCE) > MAX_DISTANT_SHARE:
        row = int(distance.argmax())
        yield (
            f"{np.sum(distance > MAX_BAND_DISTANCE):,} loans score more than {MAX_BAND_DISTANCE} grades "
            f"from their own, such as {score.iloc[row]:.4g} in grade {grade.iloc[row]}, whose median is "
            f"{medians[grade.iloc[row]]:.4g}"
        )


def _list_order_contradictions(quartiles: pd.DataFrame) -> Iterator[str]:
    """Letters and numbers imply an order, along which the score cannot both rise and fall."""
    if not quartiles.index.str.fullmatch(ORDERED_GRADE_PATTERN).all():
        return
    ordered = quartiles.loc[sorted(quartiles.index, key=lambda name: (len(name), name.upper()))]
    low, high = ordered["low"].to_numpy(), ordered["high"].to_numpy()
    rises, falls = np.flatnonzero(low[1:] > high[:-1]), np.flatnonzero(high[1:] < low[:-1])
    if len(rises) and len(falls):
        rise, fall = (" to ".join(ordered.index[index : index + 2]) for index in (rises[0], falls[0]))
        yield f"it rises from grade {rise}, but falls from {fall}"
