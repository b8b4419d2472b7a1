"""The shared layout of a chart: axes, labels and reference lines."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from audit_core.audit.result import Band
from audit_core.reporting.charts.styles import BAND_COLOURS, GREY, GRID
from audit_core.reporting.document import ChartSpec

Trace = dict[str, Any]
MAX_LABEL_LENGTH = 36


@dataclass(frozen=True)
class Line:
    """A threshold or reference line at `value`, labelled `name` and coloured by `band`."""

    value: float
    name: str = ""
    band: Band | None = None
    # Whether the label is on the side of the lower values, so that adjacent labels do not overlap.
    is_label_before: bool = False


def escape_label(text: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return `text` truncated to `max_length` and HTML-escaped, because Plotly parses tags in labels."""
    return html.escape(text if len(text) <= max_length else text[: max_length - 1] + "…", quote=False)


def build_chart(
    traces: Sequence[Trace],
    *,
    x: Mapping[str, Any],
    y: Mapping[str, Any],
    x_lines: Sequence[Line] = (),
    y_lines: Sequence[Line] = (),
    height: int = 400,
    **layout: Any,
) -> ChartSpec:
    """Return a chart with the shared layout.

    Parameters
    ----------
    traces : sequence of Trace
        The Plotly traces.
    x, y : mapping
        Axis settings, from `build_axis` or `build_category_axis`.
    x_lines, y_lines : sequence of Line
        Reference lines at values of each axis.
    height : int
        In pixels.
    **layout
        Plotly layout overrides; `shapes` and `annotations` are extended.
    """
    shapes, annotations = list(layout.pop("shapes", [])), list(layout.pop("annotations", []))
    for axis, other_axis, lines in (("x", "y", x_lines), ("y", "x", y_lines)):
        for line in lines:
            colour = BAND_COLOURS[line.band] if line.band else GREY
            endpoints = {
                f"{axis}0": line.value,
                f"{axis}1": line.value,
                f"{other_axis}0": 0,
                f"{other_axis}1": 1,
                f"{other_axis}ref": "paper",
            }
            shapes.append(
                {
                    "type": "line",
                    **endpoints,
                    "line": {"color": colour, "width": 2, "dash": "dash" if line.band else "solid"},
                    "layer": "below",
                }
            )
            anchors = {"xanchor": "right" if line.is_label_before else "left", "yanchor": "bottom"}
            if axis == "y":
                anchors = {"xanchor": "left", "yanchor": "top" if line.is_label_before else "bottom"}
            position = {axis: line.value, other_axis: 1 if axis == "x" else 0, f"{other_axis}ref": "paper"}
            annotations += (
                [{"text": line.name, "showarrow": False, **position, **anchors}] if line.name else []
            )
    axis_defaults = {
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        "fixedrange": True,
        "ticklabelstandoff": 6,
    }
    legend_entry_count = sum(1 for trace in traces if trace.get("name") and trace.get("showlegend", True))
    return {
        "data": list(traces),
        "layout": {
            "template": {},
            "height": height,
            "margin": {
                "l": 10,
                "r": 20,
                "t": 72 if legend_entry_count > 1 and any(line.name for line in x_lines) else 36,
                "b": 10,
            },
            "font": {"size": 14},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "xaxis": axis_defaults | dict(x),
            "yaxis": axis_defaults | dict(y),
            "showlegend": legend_entry_count > 1,
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1,
                "yref": "container",
                "yanchor": "top",
                "traceorder": "normal",
            },
            "shapes": shapes,
            "annotations": annotations,
            **layout,
        },
    }


def build_axis(title: str = "", tickformat: str = "", **options: Any) -> dict[str, Any]:
    """Return a Plotly axis with `title`, the d3 `tickformat` and any further Plotly `options`."""
    return {"title": {"text": title, "standoff": 12}, "tickformat": tickformat, **options}


def build_category_axis(names: Sequence[str], *, downward: bool = False, title: str = "") -> dict[str, Any]:
    """Return an axis of integer positions, so that Plotly neither parses names as dates nor merges them.

    Parameters
    ----------
    names : sequence of str
        Tick labels.
    downward : bool
        Whether the first name is at the top.
    title : str
        The axis title.
    """
    axis_range = [-0.6, len(names) - 0.4]
    return build_axis(
        title,
        tickvals=list(range(len(names))),
        ticktext=["<br>".join(map(escape_label, name.split("\n", 1))) for name in names],
        range=axis_range[::-1] if downward else axis_range,
        showgrid=False,
    )
