"""Special values: codes such as 9999 or -1 that stand for no quantity."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.metrics.binning import is_category
from audit_core.metrics.unseen_groups import MAX_DISCRETE_VALUE_COUNT

# 99, 997, 9999.99, 8888 and the like.
CODE_PATTERN = r"99|9{2,}\d|9{2,}\.9+|9[678]|([78])\1{2,}"
MIN_POINT_MASS_COUNT = 5
MAX_CODE_COUNT = 6
# The gap to the regular values, in multiples of their central range: for a code, and for any other value.
MIN_CODE_GAP, MIN_OTHER_GAP = 0.15, 10.0
# Zero and the codes 96 to 99 are often quantities, so they need a wider gap than other codes.
MIN_ZERO_GAP, MIN_TWO_DIGIT_GAP = 0.75, 0.25
# For each this many rows of a code, one regular value may lie near or beyond it.
ROWS_PER_OUTLIER = 50


def detect_special_values(values: np.ndarray) -> list[float]:
    """Return the point masses of `values` that are detached from the rest, in ascending order.

    A zero or a cap that adjoins the rest is not one, nor is any value of a discrete column.
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) <= MAX_DISCRETE_VALUE_COUNT:
        return []
    is_special = np.zeros(len(distinct), dtype=bool)
    is_negative = distinct < 0
    negatives = distinct[is_negative]
    # A signed quantity has many negative values, or fractional ones.
    if len(negatives) <= MAX_CODE_COUNT and all(value.is_integer() or _is_code(value) for value in negatives):
        is_special = is_negative & (counts >= MIN_POINT_MASS_COUNT)
        if _is_lower_tail(distinct, counts):
            is_special[is_negative] &= np.array([_is_code(value) for value in negatives], dtype=bool)
    for sign in (1, -1):
        indexes = np.flatnonzero(~is_special)[::sign]
        is_special[indexes[_find_upper_masses(sign * distinct[indexes], counts[indexes])]] = True
    return distinct[is_special].tolist()


def _is_code(value: float) -> bool:
    return re.fullmatch(CODE_PATTERN, f"{abs(value):.12g}") is not None


def _get_min_gap(value: float) -> float:
    if value == 0:
        return MIN_ZERO_GAP
    if not _is_code(value):
        return MIN_OTHER_GAP
    return MIN_TWO_DIGIT_GAP if abs(value) < 100 else MIN_CODE_GAP


def _is_lower_tail(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the counts rise from the negative values through zero, as in the tail of a signed integer."""
    tail = counts[(distinct > -MAX_CODE_COUNT - 1) & (distinct <= 1)]
    return len(tail) > 3 and bool(np.all(np.diff(tail) > 0))


def _find_upper_masses(distinct: np.ndarray, counts: np.ndarray) -> list[int]:
    """Return the indexes of the detached point masses at the upper end of the ascending `distinct`."""
    rows_above = counts.sum() - np.cumsum(counts)
    masses = np.flatnonzero(counts >= MIN_POINT_MASS_COUNT)[-MAX_CODE_COUNT:]
    # Adjacent codes, such as 997 to 999, are detached only as a set, so the largest set is tried first.
    for start in range(len(masses)):
        candidates = masses[start:]
        first, mass_count = candidates[0], counts[candidates].sum()
        outlier_count = mass_count // ROWS_PER_OUTLIER
        if first < MAX_DISCRETE_VALUE_COUNT or rows_above[first] + counts[first] - mass_count > outlier_count:
            continue
        cumulative = np.cumsum(counts[:first])
        total = cumulative[-1]
        positions = [0.005 * total, 0.995 * total, total - min(outlier_count, total // 200)]
        low, high, edge = distinct[np.searchsorted(cumulative, positions)]
        min_gap = max(map(_get_min_gap, distinct[candidates]))
        if high > low and distinct[first] - edge > min_gap * (high - low):
            return candidates.tolist()
    return []


def find_special_values(values: np.ndarray, declared: Sequence[float]) -> list[float]:
    """Return the `declared` codes that occur in `values`, and the detected ones, in ascending order."""
    is_declared = np.isin(values, declared)
    return sorted([*np.unique(values[is_declared]).tolist(), *detect_special_values(values[~is_declared])])


def mask_special_values(loans: LoanDataset) -> LoanDataset:
    """Return `loans` with each special value of a feature moved to `special_codes`, and a finding for it."""
    features, special_codes, findings = loans.features.copy(deep=False), {}, list(loans.findings)
    for name, column in loans.features.items():
        if is_category(column):
            continue
        values = column.to_numpy()
        if codes := find_special_values(values, loans.schema.special_values):
            is_special = np.isin(values, codes)
            features[name] = column.mask(is_special)
            special_codes[str(name)] = np.where(is_special, values, np.nan)
            findings += [
                DataQualityFinding(
                    check=QualityCheck.SPECIAL_VALUE,
                    column=str(name),
                    values={"value": code, "row_count": int((values == code).sum())},
                )
                for code in codes
            ]
    return replace(loans, features=features, special_codes=special_codes, findings=tuple(findings))


def restore_detected_values(loans: LoanDataset) -> LoanDataset:
    """Return `loans` with the special values that were not declared as quantities again."""
    features, special_codes = loans.features.copy(deep=False), {}
    for name, codes in loans.special_codes.items():
        is_declared = np.isin(codes, loans.schema.special_values)
        if name in features:
            features[name] = features[name].where(np.isnan(codes) | is_declared, codes)
        if is_declared.any():
            special_codes[name] = np.where(is_declared, codes, np.nan)
    findings = tuple(
        finding
        for finding in loans.findings
        if finding.check != QualityCheck.SPECIAL_VALUE
        or finding.column not in features
        or finding.values["value"] in loans.schema.special_values
    )
    return replace(loans, features=features, special_codes=special_codes, findings=findings)
