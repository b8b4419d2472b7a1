"""Assertions on a report's charts, first page and slides, for the tests of several kinds of run."""

import io
from itertools import combinations, takewhile

import pptx

from audit_core.reporting.renderers.blocks import CONTENT_HEIGHT, Heading, estimate_height
from audit_core.reporting.renderers.chart_image import build_figure
from audit_core.reporting.renderers.print_layout import build_print_layout


def assert_charts_translate(sections):
    """Assert that every chart of `sections` becomes a figure with at least one artist for each trace."""
    charts = [chart for section in sections for chart in (section.chart, *section.more_charts.values())]
    assert any(charts)
    for chart in filter(None, charts):
        axes = build_figure(chart, 700, 400).axes[0]
        assert len([*axes.lines, *axes.collections, *axes.patches]) >= len(chart["data"])


def assert_first_page_fits(report):
    blocks = build_print_layout(report)
    first_page = takewhile(lambda block: not (isinstance(block, Heading) and block.starts_page), blocks)
    assert estimate_height(first_page) <= CONTENT_HEIGHT


def load_slides(content):
    """Return the slides of the .pptx `content`, asserting that shapes stay on their slide and are apart."""
    presentation = pptx.Presentation(io.BytesIO(content))
    for slide in presentation.slides:
        for shape in slide.shapes:
            assert shape.left + shape.width <= presentation.slide_width
            assert shape.top + shape.height <= presentation.slide_height
        for first, second in combinations(sorted(slide.shapes, key=lambda shape: shape.top), 2):
            assert first.top + first.height <= second.top
    return list(presentation.slides)
