"""What the projection would have been for mature vintages, from the data that existed at the time."""

import numpy as np

from audit_core.loans.vintages import QUARTER, format_period
from audit_core.monitoring.early_warning.paths import LoanPaths
from audit_core.monitoring.early_warning.projection import Projection, project_default_rate
from audit_core.monitoring.early_warning.result import BacktestPoint

BACKTEST_AGES = (3, 6, 9)
MAX_VINTAGE_COUNT = 8
# The reference is the loans of this many months, plus the horizon, before the vintage.
MATURE_REFERENCE_MONTHS = 12


def backtest_projection(paths: LoanPaths, period_months: int = QUARTER) -> list[BacktestPoint]:
    """Project the latest mature vintages of `paths`, each `period_months` long, from `BACKTEST_AGES`.

    Every loan of a vintage is censored at the age, and its reference at the month in which the last loan
    reached that age. A vintage with too few events, or with too few before it, is omitted.
    """
    starts = np.unique(paths.issued // period_months) * period_months
    mature_starts = starts[starts + period_months - 1 + paths.horizon <= paths.as_of]
    labels, points = paths.labels, []
    for start in mature_starts[-MAX_VINTAGE_COUNT:].tolist():
        offsets = paths.issued - start
        rows = (offsets >= 0) & (offsets < period_months) & ~np.isnan(labels)
        vintage = paths.select_rows(rows)
        reference = paths.select_rows((offsets < 0) & (offsets >= -paths.horizon - MATURE_REFERENCE_MONTHS))
        for age in (age for age in BACKTEST_AGES if age < paths.horizon):
            as_of = start + period_months - 1 + age
            projection = project_default_rate(
                reference.censor_states(as_of), vintage.censor_states(as_of, age)
            )
            if isinstance(projection, Projection):
                points.append(
                    BacktestPoint(
                        vintage=format_period(start, period_months),
                        age=age,
                        loan_count=len(vintage.issued),
                        projected=projection.rate,
                        actual=np.average(labels[rows], weights=vintage.weights),
                    )
                )
    return points
