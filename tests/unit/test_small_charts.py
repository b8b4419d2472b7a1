"""The geometry of the overview's small charts, and the layout of a chart on a phone."""

import math

import pytest

from audit_core.base import Estimate
from audit_core.reporting import charts
from audit_core.reporting.charts.narrow import fit_narrow_screen
from audit_core.reporting.small_charts import Bar, build_bars, build_gauge


def test_bars_start_at_zero_and_omit_unknown_values():
    bars = build_bars({"a": 1.0, "b": 4.0, "c": math.nan, "d": -2.0}, str)
    assert bars == (Bar("a", "1.0", 0.25), Bar("b", "4.0", 1.0), Bar("d", "-2.0", 0.0))


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.7, "adverse"), (0.85, "middle"), (1.0, "benign"), (1.2, "middle"), (3.0, "adverse")],
)
def test_gauge_draws_a_value_in_the_zone_of_its_limits(value, expected):
    gauge = build_gauge(Estimate(value=value), (0.9, 1.1), (0.8, 1.25))
    assert [band for start, end, band in gauge.zones if start <= gauge.position < end] == [expected]


def test_gauge_with_one_limit_has_two_zones():
    gauge = build_gauge(Estimate(value=0.3, low=0.2, high=0.4), None, (0.25, math.inf))
    assert [band for *_, band in gauge.zones] == ["adverse", "benign"]
    assert gauge.interval == pytest.approx((1 / 6, 5 / 6))


def test_gauge_needs_a_value_and_a_limit():
    assert build_gauge(Estimate(), (0.9, 1.1), None) is None
    assert build_gauge(Estimate(value=1.0), None, None) is None


def test_narrow_chart_wraps_labels_and_keeps_them_escaped():
    estimates = {charts.Style("Score", charts.BLUE): [Estimate(value=1.0)]}
    lines = [charts.Line(1.0, "Moderate"), charts.Line(1.1, "Large")]
    chart = charts.build_dot_plot(["<b>R&D</b> small business"], estimates, "Ratio", lines)
    original_text = repr(chart)
    layout = fit_narrow_screen(chart)["layout"]
    assert layout["yaxis"]["ticktext"] == ["&lt;b&gt;R&amp;D&lt;/b&gt;<br>small business"]
    assert len({annotation["yshift"] for annotation in layout["annotations"]}) == 2
    assert repr(chart) == original_text
