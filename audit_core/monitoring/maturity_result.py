"""The stored maturity of two vintages, and the decomposition of their default rates."""

from typing import Literal

from audit_core.base import Estimate, FrozenModel
from audit_core.loans.counts import OutcomeCounts


class Maturity(FrozenModel):
    """How the maturity of the two vintages compares. Each pair of counts is (source, target)."""

    state: Literal[
        "comparable",  # Both vintages are mature.
        "matched",  # Relabelled: default within the horizon.
        "fixed_horizon",  # The label as filed counts defaults within the horizon.
        "truncated",  # No end dates, but the terms or the loan counts show that open loans were removed.
        "ended_only",  # The target is young and its open loans are not in the file.
        "unmatched",  # Open shares differ, and no common horizon is available.
        "unknown",  # No end dates and no sign of a difference.
        "no_outcomes",
    ]
    ended: tuple[OutcomeCounts, OutcomeCounts]
    at_horizon: tuple[OutcomeCounts, OutcomeCounts] | None = None
    horizon: int | None = None
    as_of: str | None = None
    lag: int = 0
    # Cumulative default rate by months on book, for each year.
    curves: dict[str, list[float]] = {}

    @property
    def level_assessable(self) -> bool:
        """Whether the two default rates are comparable."""
        return self.state in ("comparable", "matched", "fixed_horizon", "unknown")


class RateDecomposition(FrozenModel):
    """The effects that sum to `target_rate` minus `source_rate`."""

    source_rate: float
    mix: Estimate
    # Unknown where it cannot be separated from `rest`.
    maturity: Estimate
    rest: Estimate
    target_rate: float
    # The model whose mean PD measures `mix`, and the features whose calendar trend widens its interval.
    mix_basis: Literal["score", "benchmark"] = "benchmark"
    trending_features: list[str] = []
