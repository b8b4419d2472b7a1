"""Draws a `ChartSpec` as a PNG image with Matplotlib. One Plotly pixel is one Matplotlib point."""

import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import Affine2D, Transform, blended_transform_factory
from PIL import Image

from audit_core.reporting.charts import Trace
from audit_core.reporting.document import ChartSpec
from audit_core.reporting.renderers.band_styles import TEXT_COLOUR
from audit_core.reporting.renderers.chart_axes import (
    format_number,
    lay_out_axes,
    parse_colour,
    parse_label,
)

PIXEL_RATIO = 1.6
# DejaVu Sans, which Matplotlib bundles, is wider than the browser's font that labels are positioned for.
FONT_SCALE = 0.88
FALLBACK_FONTS = ("Microsoft YaHei", "PingFang SC", "Noto Sans CJK JP", "Arial Unicode MS")
MARKERS = {
    "circle": "o",
    "square": "s",
    "diamond": "D",
    "star": "*",
    "triangle-up": "^",
    "triangle-down": "v",
    "x": "X",
    "cross": "P",
}
DASHES: dict[str, Any] = {"solid": "-", "dot": ":", "dash": "--", "dashdot": "-.", "longdash": (0, (7, 2))}
# Matplotlib's settings are global, and the dashboard renders downloads in several threads.
RENDER_LOCK = threading.Lock()


def render_chart_image(chart: ChartSpec, width: int, height: int, font_size: float = 12) -> bytes:
    """Return `chart` as a PNG image.

    Parameters
    ----------
    chart : ChartSpec
        A Plotly figure with one pair of axes.
    width, height, font_size : int
        In CSS pixels. The image has `PIXEL_RATIO` times as many.

    Raises
    ------
    ValueError
        If `chart` has a trace type that is not in `TRACE_RENDERERS`, or a secondary axis.
    """
    for trace in chart["data"]:
        if trace["type"] not in TRACE_RENDERERS or "xaxis" in trace or "yaxis" in trace:
            raise ValueError(
                f"Cannot draw a trace of type {trace['type']!r}: "
                f"the supported types are {list(TRACE_RENDERERS)}, on the primary axes."
            )
    settings: dict[Any, Any] = {
        "font.family": _list_font_families(),
        "font.size": font_size * FONT_SCALE,
        "text.color": f"#{TEXT_COLOUR}",
        "text.parse_math": False,
        "text.usetex": False,
        "text.hinting": "none",
        "hatch.color": "white",
    }
    with RENDER_LOCK, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = FigureCanvasAgg(build_figure(chart, width, height))
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
    content = io.BytesIO()
    image.convert("RGB").save(content, "PNG", compress_level=2)
    return content.getvalue()


def build_figure(chart: ChartSpec, width: int, height: int) -> Figure:
    """Return the Matplotlib figure of `chart`, of `width` by `height` CSS pixels."""
    figure = Figure((width / 72, height / 72), dpi=72 * PIXEL_RATIO, facecolor="white")
    axes, layout, legend_entries = figure.add_axes((0, 0, 1, 1)), chart["layout"], []
    for trace in _position_bars(chart["data"], layout.get("barmode", "group")):
        handle = TRACE_RENDERERS[trace["type"]](axes, trace)
        if handle and layout.get("showlegend") and trace.get("name") and trace.get("showlegend", True):
            legend_entries.append((handle, parse_label(trace["name"])))
    for shape in layout.get("shapes", []):
        _draw_shape(axes, shape)
    for annotation in layout.get("annotations", []):
        _draw_annotation(axes, annotation)
    lay_out_axes(axes, chart, legend_entries)
    return figure


@cache
def _list_font_families() -> list[str]:
    installed_names = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed_names)]


def _to_array(values: Any) -> np.ndarray:
    """Return `values` as floats, with NaN for None."""
    return np.array(values, dtype=float)


def _position_bars(traces: Sequence[Trace], barmode: str) -> list[Trace]:
    """Return `traces` with the `offset`, `width` and `base` that Plotly derives from `barmode`."""
    bar_count = sum(trace["type"] == "bar" for trace in traces)
    width = 0.8 / bar_count if barmode == "group" and bar_count else 0.8
    positioned_traces, offset = [], -0.4
    base: Any = 0.0
    for trace in traces:
        if trace["type"] == "bar":
            trace = {"offset": offset, "width": width, "base": base} | trace
            offset += width if barmode == "group" else 0
            if barmode == "stack":
                base = base + np.nan_to_num(_to_array(trace["x" if trace["orientation"] == "h" else "y"]))
        positioned_traces.append(trace)
    return positioned_traces


def _draw_bars(axes: Axes, trace: Trace) -> Artist:
    is_horizontal = trace["orientation"] == "h"
    positions, lengths = (_to_array(trace[name]) for name in ("yx" if is_horizontal else "xy"))
    centres, bases = positions + trace["offset"] + trace["width"] / 2, _to_array(trace["base"])
    colours = [parse_colour(colour) for colour in np.atleast_1d(trace["marker"]["color"])]
    hatch = "//" if trace["marker"].get("pattern", {}).get("shape") else None
    draw_bars: Any = axes.barh if is_horizontal else axes.bar
    draw_bars(centres, lengths, trace["width"], bases, color=colours, hatch=hatch, linewidth=0)
    x, y = (bases + lengths, centres) if is_horizontal else (centres, bases + lengths)
    _draw_error_bars(axes, trace, x, y)
    for text, length, *point in zip(trace.get("text", []), lengths, x, y, strict=False):
        positions_by_sign = (
            ("middle left", "middle right") if is_horizontal else ("bottom center", "top center")
        )
        _draw_point_label(axes, text, point, positions_by_sign[int(length >= 0)], 3)
    return Patch(facecolor=colours[0] if colours else "none", hatch=hatch, linewidth=0)


def _draw_scatter(axes: Axes, trace: Trace) -> Artist:
    x, y, modes = _to_array(trace["x"]), _to_array(trace["y"]), trace["mode"].split("+")
    if trace.get("fill") == "toself":
        is_finite = np.isfinite(x + y)
        fill_colour = parse_colour(trace["fillcolor"])
        axes.fill(x[is_finite], y[is_finite], color=fill_colour, linewidth=0)
        return Patch(facecolor=fill_colour)
    handle = Line2D([], [], linestyle="none")
    if "lines" in modes:
        line = trace["line"]
        style: dict[str, Any] = {
            "color": parse_colour(line["color"]),
            "linewidth": line.get("width", 2) * 0.75,
            "linestyle": DASHES[line.get("dash", "solid")],
        }
        axes.plot(x, y, **style)
        handle.set(**style)
    _draw_error_bars(axes, trace, x, y)
    if "markers" in modes:
        marker = trace["marker"]
        symbol = MARKERS[marker["symbol"].removesuffix("-open")]
        colours = [parse_colour(colour) for colour in np.atleast_1d(marker["color"])]
        scale = matplotlib.rcParams["font.size"] * (0.055 if symbol == "D" else 0.07)
        is_open = marker["symbol"].endswith("-open")
        axes.scatter(
            x,
            y,
            (_to_array(marker["size"]) * scale) ** 2,
            marker=symbol,
            facecolors="none" if is_open else colours,
            edgecolors=colours,
            zorder=3,
            clip_on=trace.get("cliponaxis", True),
        )
        handle.set(
            marker=symbol, markersize=10 * scale, color=colours[0], fillstyle="none" if is_open else "full"
        )
    if "text" in modes:
        for text, *point in zip(trace["text"], x, y, strict=True):
            _draw_point_label(axes, text, point, trace["textposition"], 8)
    return handle


def _draw_heatmap(axes: Axes, trace: Trace) -> None:
    values, scale = np.ma.masked_invalid(np.atleast_2d(_to_array(trace["z"]))), trace["colorscale"]
    mesh = axes.pcolormesh(
        np.arange(values.shape[1] + 1) - 0.5,
        np.arange(values.shape[0] + 1) - 0.5,
        values,
        cmap=scale.lower()
        if isinstance(scale, str)
        else LinearSegmentedColormap.from_list("scale", [tuple(stop) for stop in scale]),
        vmin=trace.get("zmin"),
        vmax=trace.get("zmax"),
        edgecolors="white",
        linewidth=trace.get("xgap", 0),
    )
    if template := trace.get("texttemplate"):
        number_format = template.removeprefix("%{z:").removesuffix("}")
        for row, column in np.argwhere(~np.ma.getmaskarray(values)).tolist():
            axes.text(
                column, row, format_number(values[row, column], number_format), ha="center", va="center"
            )
    if trace.get("showscale", True):
        colour_bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.015, 0, 0.018, 1)))
        colour_bar.ax.yaxis.set_major_formatter(
            lambda value, _: format_number(value, trace["colorbar"]["tickformat"])
        )


# Each draws a trace, and returns its legend handle if it has one.
TRACE_RENDERERS: dict[str, Callable[[Axes, Trace], Artist | None]] = {
    "bar": _draw_bars,
    "scatter": _draw_scatter,
    "heatmap": _draw_heatmap,
}


def _draw_error_bars(axes: Axes, trace: Trace, x: np.ndarray, y: np.ndarray) -> None:
    for name, draw_lines, positions, values in (
        ("error_x", axes.hlines, y, x),
        ("error_y", axes.vlines, x, y),
    ):
        if error := trace.get(name):
            low, high = values - _to_array(error["arrayminus"]), values + _to_array(error["array"])
            draw_lines(positions, low, high, colors=[parse_colour(error["color"])], linewidth=1.5, zorder=2.5)


def _draw_point_label(axes: Axes, text: str, point: Sequence[float], position: str, distance: float) -> None:
    """Draw `text` at `distance` from `point`, on the side that Plotly's text `position` names."""
    if not text or not np.isfinite(point).all():
        return
    vertical, horizontal = position.split()
    x_sign, x_anchor = {"left": (-1, "right"), "center": (0, "center"), "right": (1, "left")}[horizontal]
    y_sign, y_anchor = {"bottom": (-1, "top"), "middle": (0, "center"), "top": (1, "bottom")}[vertical]
    transform = _offset_transform(axes.transData, x_sign * distance, y_sign * distance)
    axes.text(point[0], point[1], parse_label(text), transform=transform, ha=x_anchor, va=y_anchor)


def _offset_transform(transform: Transform, x: float, y: float) -> Transform:
    return transform + Affine2D().translate(x * PIXEL_RATIO, y * PIXEL_RATIO)


def _get_transform(axes: Axes, element: Mapping[str, Any]) -> Transform:
    x_transform, y_transform = (
        axes.transAxes if element.get(name) == "paper" else axes.transData for name in ("xref", "yref")
    )
    return blended_transform_factory(x_transform, y_transform)


def _draw_shape(axes: Axes, shape: Mapping[str, Any]) -> None:
    x, y, transform = (shape["x0"], shape["x1"]), (shape["y0"], shape["y1"]), _get_transform(axes, shape)
    if shape["type"] == "line":
        line = shape["line"]
        style: dict[str, Any] = {"color": parse_colour(line["color"]), "linestyle": DASHES[line["dash"]]}
        axes.add_artist(Line2D(x, y, linewidth=1.4, transform=transform, zorder=0.9, **style))
    elif shape["type"] == "rect":
        fill_colour = parse_colour(shape["fillcolor"], shape.get("opacity", 1))
        size = x[1] - x[0], y[1] - y[0]
        axes.add_artist(Rectangle((x[0], y[0]), *size, transform=transform, facecolor=fill_colour, zorder=0))
    else:
        raise ValueError(f"Cannot draw a shape of type {shape['type']!r}: expected 'line' or 'rect'.")
    # As in Plotly, the automatic range includes the shapes.
    is_data_x, is_data_y = (shape.get(name) != "paper" for name in ("xref", "yref"))
    axes.update_datalim(list(zip(x, y, strict=True)), updatex=is_data_x, updatey=is_data_y)


def _draw_annotation(axes: Axes, annotation: Mapping[str, Any]) -> None:
    x, y = annotation["x"], annotation["y"]
    if annotation.get("showarrow"):
        leader = (x, annotation["ax"]), (y, annotation["ay"])
        axes.add_artist(Line2D(*leader, color=annotation["arrowcolor"], linewidth=0.6))
        x, y = annotation["ax"], annotation["ay"]
    size = annotation.get("font", {}).get("size")
    x_anchor, y_anchor = annotation.get("xanchor", "center"), annotation.get("yanchor", "middle")
    padding = {"left": 3, "right": -3}.get(x_anchor, 0), {"bottom": 2, "top": -2}.get(y_anchor, 0)
    axes.text(
        x,
        y,
        parse_label(annotation["text"]),
        transform=_offset_transform(_get_transform(axes, annotation), *padding),
        ha=x_anchor,
        va=y_anchor.replace("middle", "center"),
        weight="bold" if annotation["text"].startswith("<b>") else "normal",
        size=size and size * FONT_SCALE,
        bbox={"facecolor": "white", "linewidth": 0, "pad": 0} if annotation.get("showarrow") else None,
    )
