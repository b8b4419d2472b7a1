"""Computes the curves and matrices of a review."""

import numpy as np

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.months import format_month
from audit_core.loans.vintages import ALL_LOANS, select_vintage_rows
from audit_core.monitoring.performance.curves import compute_curve_sets
from audit_core.monitoring.performance.result import CohortRole, CurveBasis, PerformanceAnalysis
from audit_core.monitoring.performance.transitions import (
    MIGRATION_AGE,
    compute_grade_migration,
    compute_roll_rates,
)
from audit_core.protocol import Protocol


def analyze_performance(loans: LoanDataset, protocol: Protocol) -> PerformanceAnalysis | None:
    """Return the analysis of the history of `loans` for the vintages of `protocol`; None without one."""
    history = loans.history
    if history is None or loans.issued is None:
        return None
    issued = loans.issued.astype(int)
    is_reference, is_review = np.zeros((2, len(loans)), dtype=bool)
    is_reference[select_vintage_rows(loans, protocol.source or ALL_LOANS)] = True
    if protocol.target:
        is_review[select_vintage_rows(loans, protocol.target)] = True
    weights = np.ones(len(loans)) if loans.weights is None else loans.weights
    weights_by_basis: dict[CurveBasis, np.ndarray] = {"count": weights}
    if loans.exposure is not None:
        weights_by_basis["balance"] = weights * np.nan_to_num(loans.exposure).clip(min=0)
    is_complete = (issued + MIGRATION_AGE <= history.as_of) & (issued + 1 >= history.first_period)
    masks: dict[CohortRole, np.ndarray] = {
        "reference": is_reference & is_complete,
        "review": is_review & is_complete,
    }
    migrations = [
        compute_grade_migration(history.select_rows(mask), weights[mask], role, protocol.default_dpd or 90)
        for role, mask in masks.items()
    ]
    return PerformanceAnalysis(
        as_of=format_month(history.as_of),
        curve_sets=compute_curve_sets(history, issued, (is_reference, is_review), weights_by_basis),
        roll_rates=compute_roll_rates(history.states, (is_reference, is_review), weights),
        migrations=list(filter(None, migrations)),
    )
