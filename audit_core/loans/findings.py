"""Data-quality findings: faults in the data, which are reported before and apart from any drift."""

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import Literal

from audit_core.base import FrozenModel


class QualityCheck(StrEnum):
    """The check that made a finding. Each comment lists the keys of the finding's `values`.

    A finding that compares two vintages also has `reference`, the name of the earlier one.
    """

    # A feature that encodes the issue date or the row order; it is excluded.
    TIME_PROXY = auto()
    # Another model's output; it is excluded.
    OTHER_MODEL_OUTPUT = auto()
    # The audited score under another scale; it is excluded.
    RESCALED_SCORE = auto()
    # value, row_count
    SPECIAL_VALUE = auto()
    # reference_share, share
    MISSING_SHARE = auto()
    # reference_share, share, codes
    SPECIAL_SHARE = auto()
    # reference_share, share
    UNSCORED_SHARE = auto()
    # reference_share, share
    EMPTY_COLUMN = auto()
    # value, reference_share
    CONSTANT_COLUMN = auto()
    # value, reference_share, share: a point mass that is new in a continuous score.
    PLACEHOLDER_SCORE = auto()
    # feature, reference_correlation, correlation: the score's absolute rank correlations with the feature.
    MISALIGNED_SCORE = auto()
    # file_name, row_count, loan_count: production scores that the model file does not replicate.
    SCORE_MISMATCH = auto()
    # reference_median, median: of the absolute values other than zero.
    UNIT_CHANGE = auto()
    # reference_share, share: the default rates.
    REVERSED_LABEL = auto()
    # open_share, and the default rates reference_share and share: the loans with no outcome are risky.
    UNRECORDED_DEFAULTS = auto()
    # group, share
    OUTSIDE_SUPPORT = auto()
    # row_count: issue dates far from the rest; the rows are excluded.
    OUTLYING_DATE = auto()
    # row_count, as_of: issue dates after the as-of date; the rows are excluded.
    DATE_AFTER_AS_OF = auto()
    # row_count, horizon, as_of: loans younger than a fixed horizon; they have no outcome yet.
    INCOMPLETE_WINDOW = auto()
    # row_count: one id on rows that differ; they are kept as separate loans.
    REPEATED_ID = auto()
    # row_count: the loans that the weighted rows stand for.
    SAMPLING_WEIGHTS = auto()
    # row_count: ids of the history that no loan has.
    UNMATCHED_HISTORY_ID = auto()
    # row_count: loans with no record in the history.
    LOAN_WITHOUT_HISTORY = auto()
    # row_count, loan_count: loan-months that are absent before a loan's last record.
    HISTORY_GAP = auto()
    # row_count: surplus rows of a loan-month within one file.
    DUPLICATE_LOAN_MONTH = auto()
    # row_count: loan-months that a later file replaced.
    RESTATED_LOAN_MONTH = auto()
    # row_count
    PERIOD_BEFORE_ORIGINATION = auto()
    # row_count, as_of: rows of periods that cover too few of the open loans; they are excluded.
    PERIOD_AFTER_AS_OF = auto()
    # row_count: rows of the history without an id or a period.
    INCOMPLETE_HISTORY_ROW = auto()
    # row_count
    UNKNOWN_DELINQUENCY = auto()
    # row_count, horizon
    CENSORED_LOAN = auto()
    # row_count, first_period
    ORIGINATED_BEFORE_HISTORY = auto()


class DataQualityFinding(FrozenModel):
    """One result of `check`. A warning rules out an all-clear; an info finding was handled or is harmless."""

    check: QualityCheck
    column: str | None = None
    vintage: str | None = None
    severity: Literal["warning", "info"] = "info"
    values: dict[str, int | float | str] = {}


def select_warnings(findings: Iterable[DataQualityFinding]) -> list[DataQualityFinding]:
    """Return the `findings` whose severity is warning."""
    return [finding for finding in findings if finding.severity == "warning"]
