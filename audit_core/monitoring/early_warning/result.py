"""The stored result of an early warning. Counts and rates are weighted."""

import math
from typing import Literal

from audit_core.base import Estimate, FrozenModel

WarningStatus = Literal["red", "amber", "green", "not_assessable"]
# With "wide_interval" there is a projection, whose interval holds both the expected rate and the red limit.
NotAssessableReason = Literal["small_reference", "too_few_events", "open_loans_missing", "wide_interval"]
# What sets the lower bound: noise alone, a change in timing alone, or a change in roll rates.
BoundBasis = Literal["sampling", "timing", "roll_rates"]
GroupDimension = Literal["origination_month", "score_band", "segment"]


class EventRatio(FrozenModel):
    """Observed ÷ expected events. `is_significant` is two-sided, and allows for monthly looks."""

    observed: float
    expected: float
    ratio: Estimate
    is_significant: bool


class CumulativeEvents(FrozenModel):
    """First delinquencies up to the calendar `month`. Above `boundary`, their excess is significant."""

    month: str
    observed: float
    expected: float
    boundary: float


class GroupExcess(FrozenModel):
    """The first delinquencies of one group. Score bands are named "1" (lowest PD) to "5"."""

    dimension: GroupDimension
    name: str
    loan_count: int
    observed: float
    expected: float
    ratio: Estimate
    # The ratio exceeds 1 and that of the other loans, after correcting for the number of groups.
    is_significant: bool


class BacktestPoint(FrozenModel):
    """The default rate `projected` for a mature `vintage` at `age` months, and its `actual` rate."""

    vintage: str
    age: int
    loan_count: int
    projected: Estimate
    actual: float

    @property
    def is_covered(self) -> bool:
        """Whether the interval contains the actual rate."""
        return not self.projected.excludes_value(self.actual)


class TrailingWindow(FrozenModel):
    """The latest origination months of a review vintage, and the rates of that whole vintage."""

    first_month: str
    last_month: str
    vintage_projected: Estimate
    vintage_expected_rate: float


class EarlyWarning(FrozenModel):
    """The `projected` default rate within `horizon` months, against the expected rate.

    The counts, rates, ratios and `monthly` describe `window` if it is set, and else the whole review vintage.
    `groups` always covers the whole review vintage.
    """

    status: WarningStatus
    # Set if and only if `status` is "not_assessable".
    reason: NotAssessableReason | None = None
    # With "last_payment", the event is the last payment of a charged-off loan, and there are no rolls.
    basis: Literal["history", "last_payment"] = "history"
    horizon: int
    # None if `basis` is "last_payment".
    default_dpd: int | None = None
    # The last month whose events are counted.
    as_of: str
    # Set if the status is red for these origination months, and not for the whole review vintage.
    window: TrailingWindow | None = None
    loan_count: int = 0
    projected: Estimate = Estimate()
    low_basis: BoundBasis = "sampling"
    # The defaults so far, as a share of all loans.
    observed_default_rate: float = math.nan
    expected_default_rate: float = math.nan
    # "rescaled_score" is the lender's score, calibrated on the reference at `horizon`.
    expected_from: Literal["pd", "rescaled_score", "benchmark"] = "pd"
    # The red limit for actual ÷ expected.
    red_limit: float
    # Whether the projection's excess over the expected rate is significant, allowing for looks and windows.
    is_excess_significant: bool = False
    entry: EventRatio | None = None
    # The projection applies this ratio only if it is significant.
    roll: EventRatio | None = None
    monthly: list[CumulativeEvents] = []
    groups: list[GroupExcess] = []
    backtest: list[BacktestPoint] = []

    @property
    def is_raised(self) -> bool:
        """Whether the status is red or amber."""
        return self.status in ("red", "amber")

    @property
    def significant_groups(self) -> list[GroupExcess]:
        """The groups in which the excess is concentrated, by descending excess."""
        groups = [group for group in self.groups if group.is_significant]
        return sorted(groups, key=lambda group: group.expected - group.observed)
