"""Builders of Plotly charts, as plain data."""

from audit_core.reporting.charts.layout import (
    Line,
    Trace,
    build_axis,
    build_category_axis,
    build_chart,
    escape_label,
)
from audit_core.reporting.charts.plots import build_dot_plot, build_heat_map, build_ranked_bar_chart
from audit_core.reporting.charts.styles import (
    BAND_COLOURS,
    BLUE,
    GREY,
    GRID,
    MODEL_STYLES,
    SKY,
    Style,
    get_band_style,
)
from audit_core.reporting.charts.traces import (
    build_bars,
    build_error_bars,
    build_range_trace,
    build_series,
    replace_non_finite,
)

__all__ = [
    "BAND_COLOURS",
    "BLUE",
    "GREY",
    "GRID",
    "MODEL_STYLES",
    "SKY",
    "Line",
    "Style",
    "Trace",
    "build_axis",
    "build_bars",
    "build_category_axis",
    "build_chart",
    "build_dot_plot",
    "build_error_bars",
    "build_heat_map",
    "build_range_trace",
    "build_ranked_bar_chart",
    "build_series",
    "escape_label",
    "get_band_style",
    "replace_non_finite",
]
