"""The Plotly traces of series, bars and ranges."""

import math
from collections.abc import Sequence
from typing import Any

from audit_core.base import Estimate
from audit_core.reporting.charts.layout import Trace, escape_label
from audit_core.reporting.charts.styles import GREY, GRID, Style
from audit_core.reporting.formatting import Formatter


def build_series(
    style: Style, x: Sequence[float], y: Sequence[float], *, mode: str = "lines+markers", **options: Any
) -> Trace:
    """Return a scatter trace.

    Parameters
    ----------
    style : Style
        Its name and appearance.
    x, y : sequence of float
        Coordinates; non-finite values become gaps.
    mode : str
        Plotly's drawing mode.
    **options
        Further trace attributes.
    """
    return {
        "type": "scatter",
        "name": escape_label(style.name),
        "mode": mode,
        "x": replace_non_finite(x),
        "y": replace_non_finite(y),
        "line": {"color": style.colour, "width": 3, "dash": style.dash},
        "marker": {
            "color": style.colour,
            "symbol": style.symbol,
            "size": 15 if style.symbol == "star" else 11,
        },
        "cliponaxis": False,
        **options,
    }


def build_error_bars(estimates: Sequence[Estimate], colour: str) -> dict[str, Any]:
    """Return Plotly error bars in `colour` for the intervals of `estimates`."""
    return {
        "array": replace_non_finite([estimate.high - estimate.value for estimate in estimates]),
        "arrayminus": replace_non_finite([estimate.value - estimate.low for estimate in estimates]),
        "color": colour,
        "thickness": 2,
        "width": 0,
    }


def build_bars(
    style: Style,
    values: Sequence[float],
    formatter: Formatter | None,
    *,
    horizontal: bool = False,
    **options: Any,
) -> Trace:
    """Return a bar trace.

    Parameters
    ----------
    style : Style
        Its name and colour; any dash pattern hatches the bars.
    values : sequence of float
        Bar lengths.
    formatter : Formatter or None
        Formats the bar labels; None omits them.
    horizontal : bool
        The orientation.
    **options
        Further trace attributes.
    """
    category_axis, value_axis = ("y", "x") if horizontal else ("x", "y")
    return {
        "type": "bar",
        "name": escape_label(style.name),
        "orientation": "h" if horizontal else "v",
        category_axis: list(range(len(values))),
        value_axis: replace_non_finite(values),
        "marker": {"color": style.colour, "pattern": {"shape": "" if style.dash == "solid" else "/"}},
        "text": [formatter(value) if formatter and math.isfinite(value) else "" for value in values],
        "textposition": "outside",
        "constraintext": "none",
        "cliponaxis": False,
        "hovertemplate": f"%{{{value_axis}:,.4~r}}",
        **options,
    }


def build_range_trace(name: str, low: Sequence[float], high: Sequence[float]) -> Trace:
    """Return a shaded area labelled `name` between `low` and `high`, which start at x = 0."""
    x = list(range(len(low)))
    return build_series(
        Style(name, GREY),
        [*x, *x[::-1]],
        [*high, *low[::-1]],
        mode="none",
        fill="toself",
        fillcolor=GRID,
        hoverinfo="skip",
    )


def replace_non_finite(values: Sequence[float]) -> list[float | None]:
    """Return `values` with None for NaN and infinity, which JSON cannot represent."""
    return [float(value) if math.isfinite(value) else None for value in values]
