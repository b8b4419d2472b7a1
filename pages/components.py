"""Shared page components. Users' text is rendered only as escaped HTML or as plain-text options."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from audit_core.errors import AmbiguityError, VintageAuditError
from audit_core.reporting.charts.narrow import fit_narrow_screen
from audit_core.reporting.document import ChartSpec, ReportTable, Section
from audit_core.reporting.renderers import html
from audit_core.reporting.renderers.csv import render_csv
from pages import navigation, viewport
from pages.error_hints import ERROR_HINTS
from pages.names import PageName, SessionKey

CHART_CONFIG = {"displayModeBar": False}
# In bytes, as file systems limit a name to 255.
MAX_FILE_NAME_PART_LENGTH, MAX_FILE_STEM_LENGTH = 40, 240


def render_macro(macro: str, *arguments: Any) -> None:
    """Render the HTML template macro named `macro`, called with `arguments`."""
    st.html(html.render_macro(macro, *arguments))


def render_text(body: str, css_class: str = "") -> None:
    """Render `body` as an escaped paragraph with the classes in `css_class`."""
    render_macro("text", body, css_class)


def render_message(body: str, band: str = "info") -> None:
    """Render `body` as an escaped message, coloured by `band`."""
    render_macro("message", body, band)


def render_error(error: VintageAuditError) -> None:
    """Render the message of `error`, followed by the dashboard's remedy for its code, if there is one."""
    message = " ".join(filter(None, [str(error), ERROR_HINTS.get(error.code)]))
    render_message(message, "middle" if isinstance(error, AmbiguityError) else "adverse")


def inject_stylesheet(name: str) -> None:
    """Add the CSS asset `name` to the page. style.css also includes the report stylesheet."""
    st.html(f"<style>{html.load_stylesheet() if name == 'style.css' else ''}{load_asset(name)}</style>")


@cache
def load_asset(name: str) -> str:
    """Return the text of the file `name` in this package."""
    return Path(__file__).with_name(name).read_text()


def render_unexpected_error(error: Exception) -> bool:
    """Render an uncaught `error`, and return True to suppress Streamlit's traceback."""
    if isinstance(error, VintageAuditError):  # Raised in a dialog or a callback, outside the page script.
        render_error(error)
        return True
    render_message(
        "Something went wrong on this page. Nothing stored was changed; the server's log has the details.",
        "adverse",
    )
    return True


def render_chart(figure: ChartSpec, key: str, **options: Any) -> Any:
    """Render `figure` with the widget `key`. Return the result of `st.plotly_chart` with `options`."""
    if viewport.is_narrow():
        figure = fit_narrow_screen(figure)
    return st.plotly_chart(figure, key=key, theme=None, config=CHART_CONFIG, **options)


def render_chart_grid(figures: dict[str, ChartSpec], key: str) -> None:
    """Render `figures`, keyed by title, two per row. `key` prefixes their widget keys."""
    titled_figures = list(figures.items())
    for start_index in range(0, len(titled_figures), 2):
        row_figures = titled_figures[start_index : start_index + 2]
        for column, (title, figure) in zip(
            st.columns(len(row_figures), gap="large"), row_figures, strict=True
        ):
            with column:
                render_macro("subheading", title)
                render_chart(figure, f"{key} {title}")


def describe_view(*parts: str) -> None:
    """Add `parts`, such as the run's id or a selected option, to the file names of the page's downloads."""
    st.session_state[SessionKey.VIEW_DESCRIPTION] += parts


def format_file_name(title: str, suffix: str) -> str:
    """Return a file name with the page, the parts given to `describe_view`, `title` and `suffix`."""

    def truncate_text(text: str, byte_count: int) -> str:
        return text.encode()[:byte_count].decode(errors="ignore")

    parts = (
        truncate_text(re.sub(r"[\W_]+", "-", part.lower()), MAX_FILE_NAME_PART_LENGTH).strip("-")
        for part in (*st.session_state[SessionKey.VIEW_DESCRIPTION], title)
    )
    return truncate_text("_".join(dict.fromkeys(filter(None, parts))), MAX_FILE_STEM_LENGTH) + suffix


def render_download_button(label: str, build: Callable[[], bytes], file_name: str, **options: Any) -> None:
    """Render a button that generates its file on click.

    Parameters
    ----------
    label, file_name : str
        The button's text and the downloaded file's name.
    build : callable
        Returns the file's content.
    **options
        Passed to `st.download_button`.
    """
    st.download_button(label, build, file_name, icon=":material/download:", on_click="ignore", **options)


def render_table(table: ReportTable, key: str, *, collapsed: bool = False, file_stem: str = "") -> None:
    """Render a table with its CSV button, unless it has no rows.

    Parameters
    ----------
    table : ReportTable
        The title, columns and rows.
    key : str
        The prefix of the button's widget key.
    collapsed : bool
        Use an expander. Its title is parsed as Markdown, so it must not contain users' text.
    file_stem : str
        Precedes the table's title in the name of its file.
    """
    if not table.rows:
        return
    render_csv_button = partial(
        render_download_button,
        "CSV",
        partial(render_csv, table),
        format_file_name(f"{file_stem} {table.title}", ".csv"),
        key=f"{key} {table.title}",
        type="tertiary",
    )
    if collapsed:
        with st.expander(table.title):
            render_macro("table", table)
            render_csv_button()
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_macro("subheading", table.title)
        render_csv_button()
    render_macro("table", table)


def render_finding(section: Section) -> None:
    """Render the finding of `section` and its explanation."""
    render_macro("finding", section)
    if section.meaning:
        render_text(section.meaning, "va-muted")


def render_evidence(section: Section) -> None:
    """Render the notes, secondary charts and tables of `section`. Only the first table is expanded."""
    if section.notes:
        render_macro("notes", section.notes)
    render_chart_grid(dict(section.more_charts), section.title)
    for index, table in enumerate(section.tables):
        render_table(table, section.title, collapsed=index > 0)


def render_section(section: Section) -> None:
    """Render the finding, main chart and evidence of `section`."""
    render_finding(section)
    if section.chart:
        render_chart(section.chart, section.title)
    render_evidence(section)


def render_section_below_selectors(section: Section, header: DeltaGenerator, key: str) -> None:
    """Render the finding of `section` in `header`, and here its chart, keyed `key`, and evidence."""
    with header:
        render_finding(section)
    if section.chart:
        render_chart(section.chart, key)
    render_evidence(section)


def render_section_or_message(section: Section | None, message: str) -> None:
    """Render `section` or, if it is None, `message` and a link to the Upload page."""
    if section:
        render_section(section)
    else:
        render_message(message)
        navigation.render_link(PageName.UPLOAD, "Upload more loans")


def render_view_selector[Option](
    label: str, options: Sequence[Option], format_option: Callable[[Option], str], *, key: str
) -> Option:
    """Render a select box whose selection is stored in the URL. A single option needs no widget.

    Parameters
    ----------
    label : str
        The widget's label.
    options : sequence
        The first is the default.
    format_option : callable
        Returns an option's display text.
    key : str
        The query parameter.

    Returns
    -------
    Option
        The selected option.
    """
    names = [str(option) for option in options]
    if len(options) == 1:
        return options[0]
    selected_index = names.index(st.query_params[key]) if st.query_params.get(key) in names else 0
    describe_view(format_option(options[selected_index]))
    widget_key = f"{key} {names[selected_index]} {len(names)}"

    def store_selection() -> None:
        st.query_params[key] = str(st.session_state[widget_key])

    st.selectbox(
        label, options, selected_index, format_option, key=widget_key, on_change=store_selection, width=380
    )
    return options[selected_index]
