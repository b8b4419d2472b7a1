"""Whole charts that several sections share."""

import math
from collections.abc import Mapping, Sequence

from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.reporting.charts.layout import Line, build_axis, build_category_axis, build_chart
from audit_core.reporting.charts.styles import BAND_COLOURS, GREY, Style
from audit_core.reporting.charts.traces import build_bars, build_error_bars, build_series, replace_non_finite
from audit_core.reporting.document import ChartSpec
from audit_core.reporting.formatting import Formatter


def build_dot_plot(
    rows: Sequence[str],
    estimates: Mapping[Style, Sequence[Estimate]],
    title: str,
    lines: Sequence[Line],
    *,
    tickformat: str = ".2f",
    dodge: bool = True,
) -> ChartSpec:
    """Return a chart with one marker and 95% interval for each row and series.

    Parameters
    ----------
    rows : sequence of str
        Row labels.
    estimates : mapping of Style to sequence of Estimate
        One estimate per row for each series.
    title, tickformat : str
        The value axis's title and d3 format.
    lines : sequence of Line
        Vertical reference lines.
    dodge : bool
        Whether series are offset within a row.
    """
    traces, step = [], 0.7 / len(estimates) if dodge and estimates else 0.0
    for index, (style, series_estimates) in enumerate(estimates.items()):
        y = [row + step * (index - (len(estimates) - 1) / 2) for row in range(len(rows))]
        hover_template = f"%{{x:{tickformat.replace('2f', '3f')}}}"
        traces.append(
            build_series(
                style,
                [estimate.value for estimate in series_estimates],
                y,
                mode="markers",
                error_x=build_error_bars(series_estimates, style.colour),
                hovertemplate=hover_template,
            )
        )
    height = int(min(max(130 + len(rows) * (22 * len(estimates) + 14 if dodge else 34), 280), 620))
    return build_chart(
        traces,
        x=build_axis(title, tickformat, range=_compute_axis_range(estimates, lines)),
        y=build_category_axis(rows, downward=True),
        x_lines=lines,
        height=height,
    )


def build_ranked_bar_chart(
    names: Sequence[str],
    values: Sequence[float],
    bands: Sequence[Band],
    formatter: Formatter,
    title: str,
    lines: Sequence[Line],
) -> ChartSpec:
    """Return a horizontal bar chart, in the given order.

    Parameters
    ----------
    names, values, bands : sequence
        Each bar's label, length and colour band.
    formatter : Formatter
        Formats the bar labels.
    title : str
        The value axis's title.
    lines : sequence of Line
        Vertical reference lines.
    """
    trace = build_bars(Style("", GREY), values, formatter, horizontal=True)
    trace["marker"]["color"] = [BAND_COLOURS[band] for band in bands]
    max_value = max(
        [*(value for value in values if math.isfinite(value)), *(line.value for line in lines), 1e-9]
    )
    return build_chart(
        [trace],
        x=build_axis(title, range=[0, max_value * 1.25]),
        y=build_category_axis(names, downward=True),
        x_lines=lines,
        height=max(130 + 32 * len(names), 260),
    )


def build_heat_map(names: Sequence[str], rates: Sequence[Sequence[float]], x_title: str) -> ChartSpec:
    """Return a heat map with one row of `rates` for each of `names`. `x_title` labels the columns."""
    column_count = max(map(len, rates), default=0)
    trace = {
        "type": "heatmap",
        "z": [replace_non_finite([*row, *[math.nan] * (column_count - len(row))]) for row in rates],
        "colorscale": "Cividis",
        "colorbar": {"tickformat": ".1%", "thickness": 12},
        "hoverongaps": False,
        "hovertemplate": "%{y}, %{x}: %{z:.2%}<extra></extra>",
    }
    return build_chart(
        [trace],
        x=build_axis(x_title, showgrid=False),
        y=build_category_axis(names, downward=True),
        height=max(130 + 20 * len(names), 300),
    )


def _compute_axis_range(estimates: Mapping[Style, Sequence[Estimate]], lines: Sequence[Line]) -> list[float]:
    """Return a range that covers `estimates` and `lines`, with padding for the lines' labels."""
    bounds = [
        bound
        for series_estimates in estimates.values()
        for estimate in series_estimates
        for bound in (estimate.value, estimate.low, estimate.high)
        if math.isfinite(bound)
    ]
    line_values = [line.value for line in lines]
    low, high = min([*bounds, *line_values, math.inf]), max([*bounds, *line_values, -math.inf])
    span = (high - low) or 1.0
    return [
        min(
            [
                low - 0.05 * span,
                *(line.value - 0.25 * span for line in lines if line.is_label_before and line.name),
            ]
        ),
        max(
            [
                high + 0.05 * span,
                *(line.value + 0.25 * span for line in lines if line.name and not line.is_label_before),
            ]
        ),
    ]
