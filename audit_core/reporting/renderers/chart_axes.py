"""The ranges, ticks, legend and margins of a chart image.

Margins come from estimated text widths: Matplotlib's layout engines would draw each figure twice.
"""

import html
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from audit_core.reporting.document import ChartSpec
from audit_core.reporting.renderers.text_metrics import measure_text, sanitize_text, wrap_text

# The width of DejaVu Sans relative to `measure_text`.
FONT_WIDTH_FACTOR = 1.12
LINE_SPACING, MARGIN, COLOUR_BAR_WIDTH, LABEL_ROTATION = 1.25, 8, 62, 40
NUMBER_FORMAT_PATTERN = re.compile(r"(?P<flags>\+?,?)(?:\.(?P<precision>\d+))?(?P<trim>~?)(?P<type>[f%sd]?)")


def parse_label(label: str) -> str:
    """Return the plain text of the Plotly `label`, in which users' text is HTML-escaped."""
    return sanitize_text(html.unescape(re.sub("</?b>", "", label).replace("<br>", "\n")))


def parse_colour(colour: str, opacity: float = 1.0) -> tuple[float, float, float, float]:
    """Return the CSS `colour` as RGBA fractions, with its alpha multiplied by `opacity`."""
    if colour.startswith("rgba("):
        red, green, blue, alpha = map(float, colour[5:-1].split(","))
        return red / 255, green / 255, blue / 255, alpha * opacity
    return to_rgba(colour, opacity)


def format_number(value: float, number_format: str, step: float = math.inf) -> str:
    """Return `value` in the d3 `number_format`, with enough decimals to resolve `step`.

    Raises ValueError if `number_format` does not match `NUMBER_FORMAT_PATTERN`.
    """
    if (match := NUMBER_FORMAT_PATTERN.fullmatch(number_format)) is None:
        raise ValueError(f"Unsupported number format {number_format!r}.")
    if match["type"] == "s":
        return EngFormatter(sep="")(value)
    scale, unit = (100, "%") if match["type"] == "%" else (1, "")
    step_precision = -math.floor(math.log10(step * scale) + 1e-9) if math.isfinite(step) else 0
    precision = max(int(match["precision"] or 0), step_precision)
    sign, grouping = match["flags"].removesuffix(","), match["flags"].removeprefix("+")
    text = format(value * scale, f"{sign}z{grouping}.{precision}f")
    return (text.rstrip("0").rstrip(".") if match["trim"] and precision else text).replace("-", "−") + unit


def lay_out_axes(axes: Axes, chart: ChartSpec, legend_entries: Sequence[tuple[Artist, str]]) -> None:
    """Apply the axis settings of `chart` to `axes`, draw `legend_entries`, and leave room for each label."""
    layout, font_size = chart["layout"], matplotlib.rcParams["font.size"]
    width, height = (length * 72 / axes.figure.dpi for length in axes.figure.bbox.size)
    line_height = font_size * LINE_SPACING
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, pad=5, labelcolor=matplotlib.rcParams["text.color"])
    axes.margins(0.05, 0.1)
    axes.autoscale_view()
    x_ticks, x_labels = _configure_axis(axes, "x", layout["xaxis"], 8)
    y_ticks, y_labels = _configure_axis(axes, "y", layout["yaxis"], 6)
    top = _draw_legend(axes, legend_entries, width) + line_height + MARGIN
    y_title = _wrap_label(parse_label(layout["yaxis"]["title"]["text"]), height - top - 2 * line_height)
    left = _measure_width(y_labels) + _count_lines([y_title]) * line_height + 2 * MARGIN
    has_colour_bar = any(
        trace["type"] == "heatmap" and trace.get("showscale", True) for trace in chart["data"]
    )
    right = COLOUR_BAR_WIDTH if has_colour_bar else 3 * MARGIN
    x_title = _wrap_label(parse_label(layout["xaxis"]["title"]["text"]), width - left - right)

    x_spacing = _measure_spacing(x_ticks, axes.get_xlim(), width - left - right)
    words = [word for label in x_labels for word in label.split()]
    if "ticktext" in layout["xaxis"] and _measure_width(words) > x_spacing - 2:
        x_labels = [label.replace("\n", " ") for label in x_labels]
        angle = math.radians(LABEL_ROTATION)
        label_height = _measure_width(x_labels) * math.sin(angle) + line_height
        left = max(left, _measure_width(x_labels[:2]) * math.cos(angle))
        stride = math.ceil(line_height / math.sin(angle) / x_spacing)
        rotation: dict[str, Any] = {"rotation": LABEL_ROTATION, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(x_ticks[::stride], x_labels[::stride], **rotation)
    else:
        if "ticktext" in layout["xaxis"]:
            x_labels = [_wrap_label(label, x_spacing - 2) for label in x_labels]
        label_height = _count_lines(x_labels) * line_height
        axes.set_xticks(x_ticks, x_labels)
    bottom = label_height + _count_lines([x_title]) * line_height + 2 * MARGIN
    plot_width, plot_height = width - left - right, max(height - top - bottom, line_height)
    # Rows shrink their labels instead of omitting some, because each label identifies its row.
    y_spacing = _measure_spacing(y_ticks, axes.get_ylim(), plot_height) / max(_count_lines(y_labels), 1)
    axes.set_yticks(y_ticks, y_labels, size=min(font_size, y_spacing * 0.9))
    axes.set_position((left / width, bottom / height, plot_width / width, plot_height / height))
    axes.set_xlabel(x_title, va="bottom", color=matplotlib.rcParams["text.color"])
    axes.set_ylabel(y_title, va="top", color=matplotlib.rcParams["text.color"])
    # Explicit positions spare Matplotlib from measuring every tick label again.
    axes.xaxis.set_label_coords(0.5, (3 - bottom) / plot_height)
    axes.yaxis.set_label_coords((3 - left) / plot_width, 0.5)
    axes.set_title("", y=1)


def _configure_axis(
    axes: Axes, name: Literal["x", "y"], settings: Mapping[str, Any], max_tick_count: int
) -> tuple[list[float], list[str]]:
    """Set the scale, range and grid of the axis `name`, and return its tick positions and labels."""
    is_logarithmic = settings.get("type") == "log"
    if is_logarithmic:
        axes.set(**{f"{name}scale": "log"})
        axes.minorticks_off()
    start, end = getattr(axes, f"get_{name}lim")()
    if "range" in settings:
        start, end = (10**bound if is_logarithmic else bound for bound in settings["range"])
    elif settings.get("rangemode") == "tozero":
        start, end = min(start, 0), max(end, 0)
    if start != end and math.isfinite(start + end):
        axes.set(**{f"{name}lim": (start, end)})
    if settings.get("showgrid", True):
        axes.grid(axis=name, color=parse_colour(settings["gridcolor"]), linewidth=0.8)
    axes.set_axisbelow(True)
    low, high = sorted(getattr(axes, f"get_{name}lim")())
    if "ticktext" in settings:
        ticks, labels = settings["tickvals"], list(map(parse_label, settings["ticktext"]))
    else:
        number_format = settings["tickformat"]
        locator = MaxNLocator(
            max_tick_count, steps=[1, 2, 5, 10], integer=number_format in (",", ",.0f", "d")
        )
        ticks = (LogLocator(subs=(1, 2, 5)) if is_logarithmic else locator).tick_values(low, high)
        labels = [format_number(tick, number_format, ticks[1] - ticks[0]) for tick in ticks]
    indices = [index for index, tick in enumerate(ticks) if low <= tick <= high]
    return [ticks[index] for index in indices], [labels[index] for index in indices]


def _draw_legend(axes: Axes, entries: Sequence[tuple[Artist, str]], width: float) -> float:
    """Draw `entries` across the top of the figure, and return their height."""
    if not entries:
        return 0.0
    handles, labels = zip(*entries, strict=True)
    font_size = matplotlib.rcParams["font.size"]
    entry_widths = [_measure_width([label]) + 4.2 * font_size for label in labels]
    column_count = len(entries) if sum(entry_widths) < width else max(int(width // max(entry_widths)), 1)
    axes.figure.legend(
        handles,
        labels,
        loc="upper left",
        ncols=column_count,
        frameon=False,
        borderaxespad=0,
        columnspacing=1.4,
    )
    return math.ceil(len(entries) / column_count) * font_size * 1.55


def _measure_spacing(ticks: Sequence[float], limits: tuple[float, float], length: float) -> float:
    """Return the smallest distance between `ticks` on an axis of `length` that spans `limits`."""
    return float(np.diff(ticks).min() / abs(limits[1] - limits[0]) * length) if len(ticks) > 1 else length


def _measure_width(labels: Sequence[str]) -> float:
    font_size = matplotlib.rcParams["font.size"] * FONT_WIDTH_FACTOR
    return max((measure_text(line, font_size) for label in labels for line in label.splitlines()), default=0)


def _count_lines(labels: Sequence[str]) -> int:
    return max((len(label.splitlines()) for label in labels), default=0)


def _wrap_label(label: str, width: float) -> str:
    lines = wrap_text(label, width, matplotlib.rcParams["font.size"] * FONT_WIDTH_FACTOR)
    return "\n".join(line.strip() for line in lines)
