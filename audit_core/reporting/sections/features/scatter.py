"""The quadrant scatter, with non-overlapping point labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from audit_core.audit.result import Band
from audit_core.reporting import charts, labels
from audit_core.reporting.charts import Line
from audit_core.reporting.document import ChartSpec
from audit_core.reporting.sections.features.status import STATUS_DISPLAY, group_by_status
from audit_core.stability.result import FeatureStatus, ShapAnalysis, Stability

MAX_POINT_LABEL_LENGTH = 28
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Canvas:
    """The smallest plot area, in pixels, that the labels must fit. A larger one only spreads them."""

    width: int = 780
    height: int = 560
    font_size: int = 12
    max_label_count: int = 80
    label_trusted: bool = True


PROJECTOR_CANVAS = Canvas(width=1020, height=250, font_size=18, max_label_count=8, label_trusted=False)
PHONE_CANVAS = Canvas(width=270, height=480, font_size=11, label_trusted=False)


def _transform_complexity(complexity: float) -> float:
    """Linear near the cut and logarithmic beyond, so one extreme feature does not crowd the rest."""
    return math.asinh(2 * (0.0 if math.isnan(complexity) else complexity))


def build_quadrant_scatter(
    stability: Stability,
    shap: ShapAnalysis,
    canvas: Canvas = Canvas(),
    input_importances: Mapping[str, float] | None = None,
) -> ChartSpec:
    """Plot SHAP complexity against marginal complexity.

    Parameters
    ----------
    stability : Stability
        The analysis result.
    shap : ShapAnalysis
        The full or the core model's analysis.
    canvas : Canvas
        The plot area for label layout.
    input_importances : mapping, optional
        By feature, its share of the importance in the lender's model. Each gets a ring of that area.

    Returns
    -------
    ChartSpec
        The scatter, coloured by status. Features with no signal are in a strip on the left.
    """
    selected, cut = set(stability.recommended), shap.cut
    no_signal_names = [name for name in shap.usage if stability.statuses[name] == FeatureStatus.NO_SIGNAL]
    points = {
        name: (_transform_complexity(stability.marginal[name].complexity), usage.complexity)
        for name, usage in shap.usage.items()
        if name not in no_signal_names
    }
    left = min([-0.5, *(x for x, _ in points.values())]) - 0.45
    right = max([2.4, *(x for x, _ in points.values())]) + 0.5
    strip_width = 0.13 * (right - left) if no_signal_names else 0.0
    top = max([cut * 1.5, *(usage.complexity for usage in shap.usage.values())]) * 1.18
    bottom = -0.12 * top
    points |= {
        name: (left - strip_width * (0.2 + 0.15 * (i % 5)), shap.usage[name].complexity)
        for i, name in enumerate(no_signal_names)
    }

    corners_by_status = {
        FeatureStatus.TRUSTED: (left, bottom, "left", "bottom"),
        FeatureStatus.FALSE_ALARM: (right, bottom, "right", "bottom"),
        FeatureStatus.MISSED_RISK: (left, top, "left", "top"),
        FeatureStatus.CONFIRMED_RISK: (right, top, "right", "top"),
    }

    def build_trace(names: list[str], style: charts.Style) -> charts.Trace:
        trace = charts.build_series(
            style,
            [points[n][0] for n in names],
            [points[n][1] for n in names],
            mode="markers",
            customdata=[list(stability.marginal).index(n) for n in names],
        )
        trace["marker"] |= {
            "opacity": 1,
            "size": [17 if n in selected else 10 for n in names],
            "line": {"width": [2.5 if n in selected else 1 for n in names], "color": charts.GREY},
        }
        return trace | {
            "hovertext": [
                f"{charts.escape_label(labels.format_feature(n), 80)}: {style.name}" for n in names
            ],
            "hoverinfo": "text",
            "unselected": {"marker": {"opacity": 1}},
            # The chart itself labels the quadrants and the strip.
            "showlegend": stability.statuses[names[0]] not in (*corners_by_status, FeatureStatus.NO_SIGNAL),
        }

    traces = [build_trace(names, style) for style, names in group_by_status(stability, list(points))]
    if input_importances:
        traces.insert(0, _build_input_rings(points, input_importances))
    corners = [
        _build_annotation(f"<b>{STATUS_DISPLAY[status][0]}</b>", x, y, xanchor=x_anchor, yanchor=y_anchor)
        for status, (x, y, x_anchor, y_anchor) in corners_by_status.items()
    ]
    strip_angle = -90 if canvas == PHONE_CANVAS else 0
    corners += (
        [_build_annotation("No signal", left - strip_width / 2, top, yanchor="top", textangle=strip_angle)]
        if no_signal_names
        else []
    )
    unlabelled = {FeatureStatus.NO_SIGNAL, *([] if canvas.label_trusted else [FeatureStatus.TRUSTED])}
    priority = sorted(
        (name for name in points if stability.statuses[name] not in unlabelled),
        key=lambda n: (
            stability.statuses[n].is_eligible and not stability.marginal[n].structural,
            n not in selected,
            -np.mean(shap.usage[n].importance),
        ),
    )
    ticks = [tick for tick in (0, 0.5, 1, 2, 5, 10, 20, 50) if _transform_complexity(tick) < right]
    return charts.build_chart(
        traces,
        x=charts.build_axis(
            "Marginal complexity: differences between cohorts ÷ their threshold",
            tickvals=[_transform_complexity(t) for t in ticks],
            ticktext=[f"{t:g}" for t in ticks],
            range=[left - strip_width, right],
            showgrid=False,
        ),
        y=charts.build_axis("SHAP complexity", ".2~f", range=[bottom, top], showgrid=False),
        x_lines=[Line(_transform_complexity(1), "Structural", Band.ADVERSE)],
        y_lines=[Line(cut, "", Band.ADVERSE)],
        height=canvas.height + 100,
        annotations=corners
        + _position_labels(
            priority[: canvas.max_label_count],
            points,
            selected,
            (left - strip_width, bottom, right, top),
            left,
            cut,
            canvas,
        ),
        shapes=[
            {
                "type": "rect",
                "x0": left - strip_width,
                "x1": left,
                "y0": bottom,
                "y1": top,
                "fillcolor": charts.GRID,
                "opacity": 0.5,
                "line": {"width": 0},
                "layer": "below",
            }
        ],
        showlegend=any(trace["showlegend"] for trace in traces),
        clickmode="event+select",
        hovermode="closest",
    )


def _build_input_rings(
    points: Mapping[str, tuple[float, float]], importances: Mapping[str, float]
) -> charts.Trace:
    # The smallest ring clears the largest point.
    diameters = [math.sqrt(22**2 + 70**2 * importance) for importance in importances.values()]
    return {
        "type": "scatter",
        "name": "Input of your model, sized by its importance",
        "x": [points[name][0] for name in importances],
        "y": [points[name][1] for name in importances],
        "mode": "markers",
        "marker": {"symbol": "circle-open", "size": diameters, "color": charts.GREY, "line": {"width": 2}},
        "hoverinfo": "skip",
        "showlegend": True,
    }


def _build_annotation(text: str, x: float, y: float, **options: Any) -> dict[str, Any]:
    return {"text": text, "x": x, "y": y, "showarrow": False, **options}


def _position_labels(
    names: list[str],
    points: dict[str, tuple[float, float]],
    selected: set[str],
    area: Box,
    left: float,
    cut: float,
    canvas: Canvas,
) -> list[dict[str, Any]]:
    """Return an annotation with a leader line per name, at the nearest free position to its point."""
    scale = np.array([canvas.width / (area[2] - area[0]), canvas.height / (area[3] - area[1])])
    pixel = {name: (np.array(point) - area[:2]) * scale for name, point in points.items()}
    left_pixel, line_height = (left - area[0]) * scale[0], canvas.font_size * 1.35
    corner_width = 9 * canvas.font_size
    occupied_boxes = [(*(position - 8), *(position + 8)) for position in pixel.values()]
    occupied_boxes += [
        (x, y, x + corner_width, y + line_height * 1.2)
        for x in (left_pixel, canvas.width - corner_width)
        for y in (0, canvas.height - line_height * 1.2)
    ]
    cut_x, cut_y = (np.array([_transform_complexity(1), cut]) - area[:2]) * scale
    occupied_boxes += [(cut_x - 1, 0, cut_x + 1, canvas.height), (0, cut_y - 1, canvas.width, cut_y + 1)]
    radius, angle = np.meshgrid(
        np.arange(11, 330, 7),
        np.radians([0, 180, *(a for step in range(15, 180, 15) for a in (step, -step))]),
        indexing="ij",
    )
    directions = np.column_stack([np.cos(angle).ravel(), np.sin(angle).ravel()])
    annotations = []
    for name in names:
        display_name = labels.format_feature(name)
        half_size = np.array(
            [
                min(len(display_name), MAX_POINT_LABEL_LENGTH)
                * canvas.font_size
                * (0.28 if name in selected else 0.26)
                + 3,
                line_height / 2,
            ]
        )
        centres = (
            pixel[name]
            + directions * radius.reshape(-1, 1)
            + np.sign(directions.round(6)) * half_size * [1, 0.5]
        )
        low, high, boxes = centres - half_size, centres + half_size, np.array(occupied_boxes)
        is_free = ~((low[:, None] < boxes[:, 2:]) & (high[:, None] > boxes[:, :2])).all(axis=-1).any(axis=-1)
        is_free &= (low >= [left_pixel, 0]).all(axis=1) & (high <= [canvas.width, canvas.height]).all(axis=1)
        if is_free.any():
            nearest = is_free.argmax()
            occupied_boxes.append((*low[nearest], *high[nearest]))
            x, y = centres[nearest] / scale + area[:2]
            text = charts.escape_label(display_name, MAX_POINT_LABEL_LENGTH)
            leader = {
                "showarrow": True,
                "ax": x,
                "ay": y,
                "axref": "x",
                "ayref": "y",
                "arrowcolor": charts.GREY,
                "arrowwidth": 0.7,
                "arrowhead": 0,
                "standoff": 6,
            }
            annotations.append(
                _build_annotation(
                    f"<b>{text}</b>" if name in selected else text,
                    *points[name],
                    font={"size": canvas.font_size},
                    borderpad=0,
                    **leader,
                )
            )
    return annotations
