"""Where the excess of first delinquencies sits: origination month, score band and segment."""

import math
from statistics import NormalDist

import numpy as np

from audit_core.loans.months import format_month
from audit_core.monitoring.early_warning.counts import TransitionCounts, assign_bands
from audit_core.monitoring.early_warning.hazards import HazardModel
from audit_core.monitoring.early_warning.paths import CURRENT, REPAID, UNOBSERVED, LoanPaths
from audit_core.monitoring.early_warning.projection import (
    ALPHA,
    MIN_EVENT_COUNT,
    Projection,
    build_log_interval,
)
from audit_core.monitoring.early_warning.result import GroupDimension, GroupExcess

SCORE_BAND_COUNT = 5


def locate_excess(
    projection: Projection,
    reference: LoanPaths,
    review: LoanPaths,
    segments: tuple[np.ndarray, np.ndarray] | None,
) -> list[GroupExcess]:
    """Compare each group's observed ÷ expected first delinquencies with those of the other loans.

    Parameters
    ----------
    projection : Projection
        The projection of `review` from `reference`.
    reference, review : LoanPaths
        The two vintages.
    segments : tuple of two ndarrays of str, optional
        Each loan's segment in `reference` and in `review`.

    Returns
    -------
    list of GroupExcess
        The groups with at least `MIN_EVENT_COUNT` observed or expected events. A segment's expected events
        include its own ratio in the reference, so that only a change is reported.
    """
    model, unit = projection.fit.model, projection.fit.counts.weight_unit
    observed, expected = _count_entries_by_loan(model, projection.fit.counts, review)
    # Each candidate has a dimension, a name, a row mask, a baseline ratio and an additional variance.
    candidates: list[tuple[GroupDimension, str, np.ndarray, float, float]] = []
    for month in projection.fit.counts.cohorts.tolist():
        variance = model.variation.cohort.variance + model.variation.period.variance
        candidates.append(("origination_month", format_month(month), review.issued == month, 1, variance))
    bands = assign_bands(review.probability, SCORE_BAND_COUNT)
    reference_counts = projection.fit.reference_counts
    band_variance = SCORE_BAND_COUNT / reference_counts.events[CURRENT].sum()
    for number, band in enumerate(np.unique(bands), 1):
        candidates.append(("score_band", str(number), bands == band, 1, band_variance))
    if segments:
        reference_events = _count_entries_by_loan(model, reference_counts, reference)
        for name in np.unique(segments[1]).tolist():
            # One prior event gives a segment that is new in the review a baseline of 1.
            event_count, expected_count = reference_events[:, segments[0] == name].sum(axis=1) + 1
            variance = 1 / event_count if expected_count > 1 else 0
            candidates.append(("segment", name, segments[1] == name, event_count / expected_count, variance))

    candidates = [
        (dimension, name, mask, baseline, variance)
        for dimension, name, mask, baseline, variance in candidates
        if expected[mask].sum() > 0
        and max(observed[mask].sum(), baseline * expected[mask].sum()) >= MIN_EVENT_COUNT
    ]
    critical_value = -NormalDist().inv_cdf(ALPHA / max(len(candidates), 1))
    groups = []
    for dimension, name, mask, baseline, variance in candidates:
        event_count, expected_count = max(observed[mask].sum(), 0.5), baseline * expected[mask].sum()
        other_count, other_expected = max(observed[~mask].sum(), 0.5), expected[~mask].sum()
        ratio, log_variance = event_count / expected_count, 1 / event_count + variance
        is_significant = other_expected > 0 and math.log(
            ratio / max(other_count / other_expected, 1)
        ) > critical_value * math.sqrt(log_variance + 1 / other_count)
        groups.append(
            GroupExcess(
                dimension=dimension,
                name=name,
                loan_count=int(mask.sum()),
                observed=observed[mask].sum() * unit,
                expected=expected_count * unit,
                ratio=build_log_interval(ratio, log_variance),
                is_significant=bool(is_significant),
            )
        )
    return groups


def _count_entries_by_loan(model: HazardModel, counts: TransitionCounts, paths: LoanPaths) -> np.ndarray:
    """Return the observed and the expected first delinquencies, of shape (2, n_loans)."""
    next_states = paths.states[:, 1:]
    is_at_risk = (paths.states[:, :-1] == CURRENT) & (next_states != UNOBSERVED)
    hazards = model.predict_hazards(counts)[CURRENT][:, counts.cohort_indexes, counts.bands].T
    has_entered = (is_at_risk & (next_states != CURRENT) & (next_states != REPAID)).any(axis=1)
    return np.array([has_entered, (hazards * is_at_risk).sum(axis=1)]) * paths.weights / counts.weight_unit
