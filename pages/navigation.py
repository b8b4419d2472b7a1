"""Links between pages. Each URL includes the selected run and model, so it can be shared."""

from typing import Any, NoReturn

import streamlit as st

from pages.menu import find_menu_entry
from pages.names import PageName, QueryParameter, SessionKey


def register_pages(pages: dict[PageName, Any], current_page: PageName) -> None:
    """Store the `st.Page` of each name in `pages`, and start the description of `current_page`'s view."""
    st.session_state[SessionKey.PAGES] = pages
    st.session_state[SessionKey.VIEW_DESCRIPTION] = [current_page.value]


def render_tabs(current_page: PageName) -> None:
    """Render a link to each page that shares a sidebar entry with `current_page`."""
    tabs = find_menu_entry(current_page).tabs
    if len(tabs) == 1:
        return
    with st.container(key="tabs", horizontal=True, gap=None):
        for tab in tabs:
            with st.container(key="current-tab" if tab.name == current_page else None, width="content"):
                render_link(tab.name)


def render_link(
    page: str, label: str | None = None, *, query: dict[str, str] | None = None, **options: Any
) -> None:
    """Render a link to a page.

    Parameters
    ----------
    page : str
        A `PageName` value.
    label : str, optional
        By default, the page's title. Parsed as Markdown, so it must not contain users' text.
    query : dict, optional
        Query parameters, in addition to the run id and the model's name.
    **options
        Passed to `st.page_link`.
    """
    st.page_link(
        st.session_state[SessionKey.PAGES][page],
        label=label,
        query_params=query if page == PageName.INVENTORY else _add_selection(query),
        **options,
    )


def switch_page(page: str, **query: str) -> NoReturn:
    """Stop the script and open `page`, a `PageName` value, with the parameters in `query`."""
    st.switch_page(st.session_state[SessionKey.PAGES][page], query_params=_add_selection(query))


def _add_selection(query: dict[str, str] | None) -> dict[str, str]:
    run_id = st.session_state.get(SessionKey.RUN_ID)
    query = query or {}
    is_same_run = query.get(QueryParameter.RUN, run_id) == run_id
    selection = {
        QueryParameter.RUN: run_id,
        QueryParameter.MODEL: st.session_state.get(SessionKey.MODEL_NAME) if is_same_run else None,
    }
    return {**{name: value for name, value in selection.items() if value}, **query}
