"""Classify a CSI above its threshold: sampling noise, a known fragile feature, or a new shift."""

import numpy as np

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import select_vintage_rows
from audit_core.metrics.contingency import resample_table
from audit_core.metrics.psi import compute_psi_terms
from audit_core.monitoring.population_result import DistributionShift, ShiftClass
from audit_core.protocol import Protocol
from audit_core.stability.marginal import find_structural_features

POOL_COUNT = 1000


def classify_shifts(
    shifts: list[DistributionShift], loans: LoanDataset, source: np.ndarray, protocol: Protocol
) -> list[DistributionShift]:
    """Set `triage` on each shift whose index reaches the moderate threshold.

    Parameters
    ----------
    shifts : list[DistributionShift]
        The shift of each feature.
    loans : LoanDataset
        All loans.
    source : ndarray of shape (n_source,)
        The row indexes of the source vintage.
    protocol : Protocol
        The locked protocol.

    Returns
    -------
    list[DistributionShift]
        Copies of `shifts`, in the same order.
    """
    flagged = [shift for shift in shifts if shift.index >= protocol.thresholds.psi_moderate]
    significant_names = [shift.name for shift in flagged if not _is_within_sampling_noise(shift)]
    # A column with a fault is no feature of `loans`.
    testable_names = [name for name in significant_names if name in loans.features]
    structural_names = (
        find_structural_features(
            loans, _select_development_rows(loans, source, protocol), testable_names, protocol
        )
        if testable_names
        else set()
    )
    classes: dict[str, ShiftClass] = {
        shift.name: "volume"
        if shift.name not in significant_names
        else "known_fragile"
        if shift.name in structural_names
        else "new_shift"
        for shift in flagged
    }
    return [shift.copy_with(triage=classes.get(shift.name)) for shift in shifts]


def _is_within_sampling_noise(shift: DistributionShift) -> bool:
    """Whether the index is within the 99th percentile for same-sized samples drawn from the source."""
    source, target = np.array([counts for _, *counts, _ in shift.bins]).T
    if shift.effective_sizes:
        source, target = (
            np.round(counts * size / counts.sum()).astype(int)
            for counts, size in zip((source, target), shift.effective_sizes, strict=True)
        )
    rng = np.random.default_rng(0)
    pools = [resample_table(source, int(size), POOL_COUNT, rng) for size in (source.sum(), target.sum())]
    return bool(shift.index <= np.quantile(compute_psi_terms(*pools).sum(axis=-1), 0.99))


def _select_development_rows(loans: LoanDataset, source: np.ndarray, protocol: Protocol) -> np.ndarray:
    """The source and all other loans before the target, as in the feature analysis."""
    target = select_vintage_rows(loans, str(protocol.target))
    earlier = source if loans.issued is None else np.flatnonzero(loans.issued < loans.issued[target].min())
    return loans.select_labelled(np.union1d(source, earlier))
