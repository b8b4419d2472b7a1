"""The layout of a chart on a phone."""

import html
import textwrap
from typing import Any

from audit_core.reporting.document import ChartSpec

FONT_SIZE = 11
LINE_HEIGHT_PIXELS = 15
# In characters.
MAX_TICK_WIDTH, MAX_TITLE_WIDTH, MAX_LEGEND_WIDTH = 15, 36, 52
MAX_TICK_LINE_COUNT = 3


def fit_narrow_screen(chart: ChartSpec) -> ChartSpec:
    """Return a copy of `chart` whose labels leave most of a 390-pixel screen to the plot."""
    layout = chart["layout"]
    x_axis, y_axis = (_wrap_title(layout[name]) for name in ("xaxis", "yaxis"))
    height = layout["height"]
    if tick_labels := y_axis.get("ticktext"):
        y_axis["ticktext"] = [_wrap_label(label, MAX_TICK_WIDTH) for label in tick_labels]
        line_count = 1 + max(label.count("<br>") for label in y_axis["ticktext"])
        height = max(height, 130 + len(tick_labels) * line_count * LINE_HEIGHT_PIXELS)
    if tick_labels := x_axis.get("ticktext"):
        tick_width = max(MAX_TITLE_WIDTH // len(tick_labels), MAX_TICK_WIDTH // 2)
        is_wrappable = len(tick_labels) <= MAX_TITLE_WIDTH // tick_width
        x_axis["ticktext"] = [
            _wrap_label(label, tick_width) if is_wrappable else label for label in tick_labels
        ]
    annotations, annotation_row_count = _stack_top_annotations(layout["annotations"])
    top_margin = 12 + (LINE_HEIGHT_PIXELS + 4) * (annotation_row_count + _count_legend_rows(chart))
    return chart | {
        "layout": layout
        | {
            "font": {"size": FONT_SIZE},
            "height": height + max(top_margin - layout["margin"]["t"], 0),
            "margin": {"l": 10, "r": 12, "t": top_margin, "b": 10},
            "xaxis": x_axis,
            "yaxis": y_axis,
            "annotations": annotations,
        }
    }


def _wrap_label(label: str, width: int) -> str:
    """Wrap the escaped `label` at `width` characters, without splitting an HTML entity."""
    lines = [
        line
        for part in label.split("<br>")
        for line in textwrap.wrap(html.unescape(part), width, max_lines=MAX_TICK_LINE_COUNT, placeholder="…")
    ]
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def _wrap_title(axis: dict[str, Any]) -> dict[str, Any]:
    title = _wrap_label(axis.get("title", {}).get("text", ""), MAX_TITLE_WIDTH)
    return axis | {"title": {"text": title, "standoff": 10}}


def _stack_top_annotations(annotations: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], int]:
    """Give the label of each vertical line its own row. Return the annotations and the row count."""
    stacked_annotations, row_count = [], 0
    for annotation in annotations:
        is_above_plot = (annotation.get("yref"), annotation.get("y"), annotation.get("yanchor")) == (
            "paper",
            1,
            "bottom",
        )
        shift = {"yshift": LINE_HEIGHT_PIXELS * row_count, "xanchor": "center"} if is_above_plot else {}
        stacked_annotations.append(annotation | shift)
        row_count += is_above_plot
    return stacked_annotations, row_count


def _count_legend_rows(chart: ChartSpec) -> int:
    if not chart["layout"]["showlegend"]:
        return 0
    names = [trace["name"] for trace in chart["data"] if trace.get("name") and trace.get("showlegend", True)]
    # Plotly gives every entry the width of the longest. A symbol takes about eight characters.
    column_count = max(MAX_LEGEND_WIDTH // (max(map(len, names), default=0) + 8), 1)
    return -(-len(names) // column_count)
