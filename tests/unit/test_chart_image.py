"""The translation of Plotly chart specifications to static images."""

import io
import re

import pytest
from PIL import Image

from audit_core.base import Estimate
from audit_core.reporting import charts
from audit_core.reporting.renderers.chart_axes import format_number
from audit_core.reporting.renderers.chart_image import TRACE_RENDERERS, build_figure, render_chart_image
from tests.support import ROOT

STYLES = charts.Style("Repaid", charts.BLUE), charts.Style("_Defaulted", charts.GREY)


def build_bar_chart(names=("A", "B"), **layout):
    traces = [charts.build_bars(STYLES[0], [3, 5], None), charts.build_bars(STYLES[1], [1, 2], None)]
    return charts.build_chart(traces, x=charts.build_category_axis(names), y=charts.build_axis(), **layout)


@pytest.mark.parametrize(
    ("barmode", "expected_bounds"),
    [
        ("group", [(-0.4, 0, 0.4, 3), (0.6, 0, 0.4, 5), (0, 0, 0.4, 1), (1, 0, 0.4, 2)]),
        ("stack", [(-0.4, 0, 0.8, 3), (0.6, 0, 0.8, 5), (-0.4, 3, 0.8, 1), (0.6, 5, 0.8, 2)]),
    ],
)
def test_bars_are_grouped_or_stacked(barmode, expected_bounds):
    figure = build_figure(build_bar_chart(barmode=barmode), 700, 300)
    bounds = [patch.get_bbox().bounds for patch in figure.axes[0].patches]
    assert bounds == [pytest.approx(expected) for expected in expected_bounds]
    assert [text.get_text() for text in figure.legends[0].texts] == ["Repaid", "_Defaulted"]


def test_a_dot_plot_keeps_its_estimates_intervals_and_row_order():
    estimates = {STYLES[0]: [Estimate(value=1.2, low=1.1, high=1.5), Estimate()]}
    chart = charts.build_dot_plot(["First", "Second"], estimates, "Ratio", [charts.Line(1.0, "Ideal")])
    axes = build_figure(chart, 700, 300).axes[0]
    intervals, points = axes.collections
    assert intervals.get_segments()[0].ravel().tolist() == pytest.approx([1.1, 0, 1.5, 0])
    assert points.get_offsets()[0].tolist() == [1.2, 0]
    assert axes.yaxis_inverted()
    assert list(axes.lines[0].get_xdata()) == [1.0, 1.0]


def test_user_text_in_a_label_is_literal():
    chart = build_bar_chart([r"$\unknown$ <b>x</b>", "東京\x01"])
    labels = build_figure(chart, 700, 300).axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == [r"$\unknown$ <b>x</b>", "東京\ufffd"]
    assert Image.open(io.BytesIO(render_chart_image(chart, 700, 300))).size == (1120, 480)


def test_an_unknown_trace_type_raises():
    chart = build_bar_chart() | {"data": [{"type": "pie"}]}
    with pytest.raises(ValueError, match="trace of type 'pie'"):
        render_chart_image(chart, 700, 300)


def test_every_trace_type_in_the_source_has_a_renderer():
    source = "".join(path.read_text() for path in (ROOT / "audit_core/reporting").rglob("*.py"))
    shape_types = {"line", "rect"}
    assert set(re.findall(r'"type": "(\w+)"', source)) - shape_types == set(TRACE_RENDERERS)


@pytest.mark.parametrize(
    ("value", "number_format", "step", "expected"),
    [
        (0.15, ".0%", 0.05, "15%"),
        (0.005, ".0%", 0.005, "0.5%"),
        (-0.2, ".2~f", 0.2, "−0.2"),
        (-1e-17, ".2f", 0.1, "0.00"),
        (25000, ",", 5000, "25,000"),
        (0.05, "+.2f", 0.05, "+0.05"),
        (2000, "~s", 1000, "2k"),
    ],
)
def test_tick_labels_follow_the_d3_format_and_resolve_the_step(value, number_format, step, expected):
    assert format_number(value, number_format, step) == expected
