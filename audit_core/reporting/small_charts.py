"""The geometry of the small charts that are drawn in HTML, so that a page needs no chart library."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.reporting.formatting import Formatter, format_two_decimals

# The space on each side of a gauge's values, as a fraction of their span.
GAUGE_PADDING = 0.25
# As a fraction of the scale. Closer labels would overlap.
MIN_TICK_DISTANCE = 0.17


@dataclass(frozen=True)
class Bar:
    """A bar from zero. `length` is a fraction of the longest bar, and `text` is the value."""

    label: str
    text: str
    length: float


@dataclass(frozen=True)
class Gauge:
    """An estimate on a scale of policy limits. Positions are fractions of the scale's width."""

    position: float
    interval: tuple[float, float]
    # The start, end and band of each zone.
    zones: tuple[tuple[float, float, Band], ...]
    # The position and text of each labelled limit.
    ticks: tuple[tuple[float, str], ...]


def build_bars(values: Mapping[str, float], formatter: Formatter) -> tuple[Bar, ...]:
    """Return a bar for each finite value in `values`, by label, with its text from `formatter`."""
    known_values = {label: value for label, value in values.items() if math.isfinite(value)}
    max_value = max([*known_values.values(), 0.0]) or 1.0
    return tuple(
        Bar(label, formatter(value), max(value, 0) / max_value) for label, value in known_values.items()
    )


def build_gauge(
    estimate: Estimate, amber_range: tuple[float, float] | None, red_range: tuple[float, float] | None
) -> Gauge | None:
    """Return the gauge of `estimate`, or None if it is unknown or has no limit.

    Parameters
    ----------
    estimate : Estimate
        The value and, if known, its interval.
    amber_range, red_range : tuple of float or None
        The values within each limit; None if that limit is not set.
    """
    ranges = {
        band: bounds for band, bounds in ((Band.ADVERSE, red_range), (Band.MIDDLE, amber_range)) if bounds
    }
    limits = sorted({limit for bounds in ranges.values() for limit in bounds if math.isfinite(limit)})
    if not estimate.is_known or not limits:
        return None
    low, high = (bound if math.isfinite(bound) else estimate.value for bound in (estimate.low, estimate.high))
    values = [*limits, low, high, estimate.value]
    padding = GAUGE_PADDING * (max(values) - min(values)) or GAUGE_PADDING
    start, end = min(values) - padding, max(values) + padding

    def compute_position(value: float) -> float:
        return (value - start) / (end - start)

    def find_band(value: float) -> Band:
        return next(
            (band for band, bounds in ranges.items() if not bounds[0] <= value <= bounds[1]), Band.BENIGN
        )

    ticks: list[tuple[float, str]] = []
    for limit in limits:
        if not ticks or compute_position(limit) - ticks[-1][0] >= MIN_TICK_DISTANCE:
            ticks.append((compute_position(limit), format_two_decimals(limit)))
    return Gauge(
        compute_position(estimate.value),
        (compute_position(low), compute_position(high)),
        tuple(
            (compute_position(left), compute_position(right), find_band((left + right) / 2))
            for left, right in pairwise([start, *limits, end])
        ),
        tuple(ticks),
    )
