"""The stored population check: distribution shifts and new groups of loans."""

from typing import Literal

from audit_core.base import Estimate, FrozenModel

ShiftClass = Literal["volume", "known_fragile", "new_shift"]


class DistributionShift(FrozenModel):
    """The stability `index` (PSI or CSI) of one variable, and its `critical` value."""

    name: str
    index: float
    critical: float
    separability: float
    # Each bin's name, source count, target count and term of the index.
    bins: list[tuple[str, int | float, int | float, float]]
    # The effective source and target sizes, where the counts are sums of sampling weights.
    effective_sizes: tuple[float, float] | None = None
    triage: ShiftClass | None = None
    # The special value of each bin that holds one, by bin name.
    special_bins: dict[str, float] = {}


class Population(FrozenModel):
    """The distribution shifts, and the default rate and AUROC that they imply for the target."""

    score: DistributionShift
    features: list[DistributionShift]
    separability: Estimate
    source_rate: float
    expected_rate: float
    source_auroc: float
    expected_auroc: float
    # The vintage on which `expected_rate` is calibrated, if that is not the source.
    forecast_vintage: str | None = None


class NewGroup(FrozenModel):
    """Target loans whose value of `column` is outside the source's support, and their actual ÷ expected."""

    column: str
    name: str
    share: float
    level: Estimate
    other_level: Estimate
    # `level` is outside the protocol's tolerance, and differs significantly from 1.
    is_mispriced: bool
    # It is mispriced, and significantly more so than the other loans.
    is_cause: bool
