"""The HTML renderer of the report, and the macros that the pages share. Every value is escaped."""

from functools import cache
from importlib.resources import files
from typing import Any

lazy import jinja2
lazy from plotly.offline import get_plotlyjs

from audit_core.reporting.document import Report
from audit_core.reporting.renderers.band_styles import BAND_SYMBOLS
from audit_core.reporting.renderers.print_layout import build_print_layout


@cache
def get_template_environment() -> jinja2.Environment:
    """Return the cached Jinja environment, with autoescaping enabled."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("audit_core.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"BAND_SYMBOLS": BAND_SYMBOLS}
    return environment


@cache
def load_stylesheet() -> str:
    """Return the CSS of the shared macros."""
    return (files("audit_core.reporting") / "templates" / "parts.css").read_text()


def render_macro(macro: str, *arguments: Any) -> str:
    """Return the HTML of the `macro` in parts.html, called with `arguments`."""
    return str(getattr(get_template_environment().get_template("parts.html").module, macro)(*arguments))


def render_html(report: Report) -> bytes:
    """Return `report` as one UTF-8 HTML file that embeds its scripts and needs no network."""
    template = get_template_environment().get_template("report.html")
    return template.render(
        report=report,
        blocks=build_print_layout(report),
        stylesheet=load_stylesheet(),
        plotly_script=get_plotlyjs(),
    ).encode()
