"""Reasons for excluding rows from a dataset."""

from enum import StrEnum, auto

from audit_core.base import FrozenModel


class ExclusionCode(StrEnum):
    """The kind of an excluded row."""

    TITLE = auto()
    BLANK = auto()
    REPEATED_HEADER = auto()
    TOTAL_OR_NOTE = auto()
    MISSING_ISSUE_DATE = auto()
    OUTLYING_DATE = auto()
    DATE_AFTER_AS_OF = auto()
    MISSING_SCORE = auto()
    SENTINEL_SCORE = auto()
    SUPERSEDED = auto()
    DUPLICATE = auto()


class ExclusionReason(FrozenModel):
    """Why a row is excluded. `sentinel` is the score value of a SENTINEL_SCORE row."""

    code: ExclusionCode
    sentinel: float | None = None


class ExcludedRows(ExclusionReason):
    """The number of rows that are excluded for one reason."""

    row_count: int
