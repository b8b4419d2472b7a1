"""Labels by the default definition, and the data-quality findings on a history."""

from dataclasses import replace

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.performance.states import MAX_AGE, ParsedHistory
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.loans.history import StateCode
from audit_core.loans.months import format_month

# Up to this share, the earlier loans of a reused id are only counted as loans without a history.
MAX_REUSED_ID_SHARE = 0.01


def compute_labels(parsed: ParsedHistory, issued: np.ndarray) -> np.ndarray:
    """Return the labels of the rows of `parsed`, whose origination months are `issued`."""
    return parsed.history.compute_labels(issued, parsed.schema.default_dpd, parsed.schema.default_horizon)


def check_reused_ids(loans: LoanDataset, ids: pd.Categorical) -> None:
    """Raise InputError if many `loans` share an id across origination months, which mixes their histories.

    `ids` has a value for each row of the loan tables, including the excluded ones.
    """
    codes = ids.codes[loans.get_table_rows()]
    is_repeated = (codes >= 0) & (np.bincount(codes + np.int64(1)).take(codes + np.int64(1)) > 1)
    pairs = pd.DataFrame({"code": codes, "issued": loans.issued})[is_repeated].drop_duplicates()
    reused_codes = pairs.loc[pairs["code"].duplicated(), "code"]
    if len(reused_codes) > MAX_REUSED_ID_SHARE * len(loans):
        raise InputError(
            f"{len(reused_codes):,} loans have the '{loans.schema.id}' of a loan of another origination "
            f"month, such as '{ids.categories[reused_codes.iloc[0]]}', so their monthly performance cannot "
            "be told apart. Each loan needs its own id.",
            code=ErrorCode.NO_COMMON_ID,
            column=loans.schema.id,
        )


def add_history_findings(loans: LoanDataset, parsed: ParsedHistory) -> LoanDataset:
    """Return `loans` with the findings on their history and the row counts of `parsed`."""
    history, issued, horizon = loans.history, loans.issued, parsed.schema.default_horizon
    assert history is not None
    assert issued is not None
    last_ages = history.find_last_ages().astype(np.int16)
    has_record = last_ages >= 0
    is_incomplete, is_truncated = issued + horizon > history.as_of, issued + 1 < history.first_period
    first_ages = np.clip(history.first_period - issued, 1, MAX_AGE + 1).astype(np.int16)
    gap_counts, is_closed = np.zeros(len(loans), dtype=np.int16), np.zeros(len(loans), dtype=bool)
    unknown_count = 0
    for age, states in enumerate(np.ascontiguousarray(history.states.T)):
        is_missing = (states == StateCode.UNOBSERVED.value) & ~is_closed
        gap_counts += is_missing & (age >= first_ages) & (age < last_ages)
        is_closed |= states <= StateCode.REPAID.value
        unknown_count += int(np.count_nonzero(states == StateCode.UNKNOWN.value))
    is_censored = np.isnan(loans.label) & has_record & ~is_incomplete & ~is_truncated
    row_counts = {
        **parsed.row_counts,
        # A loan of the as-of month needs no record yet.
        QualityCheck.LOAN_WITHOUT_HISTORY: np.sum(~has_record & (issued < history.as_of)),
        QualityCheck.HISTORY_GAP: gap_counts.sum(),
        QualityCheck.UNKNOWN_DELINQUENCY: unknown_count,
        QualityCheck.CENSORED_LOAN: is_censored.sum(),
        QualityCheck.ORIGINATED_BEFORE_HISTORY: is_truncated.sum(),
        QualityCheck.INCOMPLETE_WINDOW: is_incomplete.sum(),
    }
    details: dict[QualityCheck, dict[str, int | str]] = {
        QualityCheck.HISTORY_GAP: {"loan_count": int(np.count_nonzero(gap_counts))},
        QualityCheck.PERIOD_AFTER_AS_OF: {"as_of": format_month(history.as_of)},
        QualityCheck.CENSORED_LOAN: {"horizon": horizon},
        QualityCheck.ORIGINATED_BEFORE_HISTORY: {"first_period": format_month(history.first_period)},
        QualityCheck.INCOMPLETE_WINDOW: {"horizon": horizon, "as_of": format_month(history.as_of)},
    }
    findings = [
        DataQualityFinding(check=check, values={"row_count": int(count), **details.get(check, {})})
        for check, count in row_counts.items()
        if count
    ]
    return replace(loans, findings=(*loans.findings, *findings))
