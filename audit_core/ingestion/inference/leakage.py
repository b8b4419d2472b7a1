"""Evidence that a column was written after the loan's outcome was known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit_core.loans.schema import ColumnReason, ReasonCode
from audit_core.metrics.binning import get_level_codes, is_category
from audit_core.metrics.contingency import build_contingency_table, compute_table_auc
from audit_core.metrics.ranking import Ranking

LEAK_AUC, HIGH_AUC = 0.98, 0.80
LEAK_PURITY, LEAK_SHARE_OF_DEFAULTS = 0.99, 0.10
MIN_LOAN_COUNT = 20
MAX_SAMPLE_SIZE = 200_000
POST_ORIGINATION_PATTERN = (
    r"out_prncp.*|total_pymnt.*|total_rec_.*|recoveries|collection_recovery_fee|(last|next)_pymnt_.*"
    r"|last_credit_pull_d|last_fico_.*|pymnt_plan|hardship_.*|(debt_)?settlement_.*|deferral_term"
    r"|payment_plan_start_date|orig_projected_additional_accrued_interest|loan_status"
)


@dataclass(frozen=True)
class LeakageEvidence:
    """The `reason` to suspect a column, and whether it is strong enough to exclude the column."""

    is_leak: bool
    reason: ColumnReason


class LeakageDetector:
    """Tests columns against `label`, alone and divided by the loan `amount`. Both have shape (row_count,)."""

    def __init__(self, label: np.ndarray, amount: np.ndarray | None) -> None:
        labelled = np.flatnonzero(~np.isnan(label))
        self.rows = labelled[:: len(labelled) // MAX_SAMPLE_SIZE + 1]
        self.label = label[self.rows].astype(np.int8)
        self.amount = None if amount is None else np.where(amount > 0, amount, np.nan)[self.rows]

    def find_evidence(self, column: pd.Series) -> LeakageEvidence | None:
        """Return the evidence against `column`, or None if there is none or there are too few labels."""
        if not _has_enough_loans(self.label):
            return None
        column = column.iloc[self.rows]
        if is_category(column):
            table = build_contingency_table(
                get_level_codes(column), self.label, len(column.cat.categories) + 1
            )
            auc, ratio_auc = _compute_category_auc(table), 0.5
        else:
            values = column.to_numpy()
            table = Ranking.from_scores(self.label, values).table
            auc = self._compute_numeric_auc(values, table)
            ratio_auc = 0.5 if self.amount is None else self._compute_numeric_auc(values / self.amount)
            present_counts = np.bincount(self.label[~np.isnan(values)], minlength=2)
            nonzero_counts = np.bincount(self.label[np.abs(values) > 0], minlength=2)
            table = np.vstack([table, present_counts, nonzero_counts])
        for code, value in ((ReasonCode.LEAK_BY_AUC, auc), (ReasonCode.LEAK_BY_AMOUNT_RATIO, ratio_auc)):
            if value >= LEAK_AUC:
                return LeakageEvidence(is_leak=True, reason=ColumnReason(code=code, auc=round(value, 3)))
        isolated_default_count = table[table[:, 1] >= LEAK_PURITY * table.sum(axis=1), 1].max(initial=0)
        if isolated_default_count >= max(MIN_LOAN_COUNT, LEAK_SHARE_OF_DEFAULTS * self.label.sum()):
            percent = round(float(isolated_default_count / self.label.sum()) * 100)
            reason = ColumnReason(code=ReasonCode.LEAK_BY_PURITY, default_percent=percent)
            return LeakageEvidence(is_leak=True, reason=reason)
        if auc > HIGH_AUC:
            reason = ColumnReason(code=ReasonCode.HIGH_AUC, auc=round(auc, 2))
            return LeakageEvidence(is_leak=False, reason=reason)
        return None

    def _compute_numeric_auc(self, values: np.ndarray, table: np.ndarray | None = None) -> float:
        """AUC in the better direction, with missing values left out or placed at either end."""
        is_missing = np.isnan(values)
        if table is None:
            table = Ranking.from_scores(self.label, values).table
        table = table[:-1] if is_missing.any() else table  # The missing values rank last, together.
        missing_counts = np.bincount(self.label[is_missing], minlength=2)
        tables = [np.vstack([missing_counts, table]), np.vstack([table, missing_counts])]
        if _has_enough_loans(self.label[~is_missing]) and is_missing.mean() < 0.5:
            tables.append(table)
        return 0.5 + max(abs(float(compute_table_auc(table)) - 0.5) for table in tables)


def _has_enough_loans(label: np.ndarray) -> bool:
    return bool(np.bincount(label, minlength=2).min() >= MIN_LOAN_COUNT)


def _compute_category_auc(table: np.ndarray) -> float:
    # Tiny levels would fit their own labels, so they are pooled.
    is_small = table.sum(axis=1) < MIN_LOAN_COUNT
    pooled = np.vstack([table[~is_small], table[is_small].sum(axis=0)])
    return float(compute_table_auc(pooled[np.argsort(pooled[:, 1] / np.maximum(pooled.sum(axis=1), 1))]))


def find_new_leaks(
    features: pd.DataFrame, label: np.ndarray, source: np.ndarray, target: np.ndarray
) -> list[str]:
    """List the features with evidence of leakage in the target and none in the source.

    Parameters
    ----------
    features, label
        Shapes (row_count, feature_count) and (row_count,).
    source, target
        Row indexes.

    Returns
    -------
    list of str
    """
    source_detector, target_detector = (LeakageDetector(label[rows], None) for rows in (source, target))
    return [
        str(name)
        for name, column in features.items()
        if target_detector.find_evidence(column.iloc[target])
        and not source_detector.find_evidence(column.iloc[source])
    ]
