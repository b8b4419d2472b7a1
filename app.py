"""The dashboard's entry point: authorization, routing and the frame around each page."""

import gc
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from audit_core.errors import VintageAuditError
from pages import auth, components, navigation, resources, sidebar, state, viewport
from pages.menu import TABS
from pages.names import PageName, QueryParameter, SessionKey


def main() -> None:
    """Authorize the visitor, then render the sidebar, the tabs and the requested page."""
    # With a Material icon here, or none, the browser would fetch one from Google.
    st.set_page_config(
        page_icon=components.load_asset("icon.svg"), layout="wide", initial_sidebar_state=sidebar.WIDTH_PIXELS
    )
    pages: dict[PageName, st.Page] = {
        name: st.Page(tab.render_page, title=tab.title, url_path=name.value)
        for name, tab in TABS.items()
        if name != PageName.INVENTORY
    }
    # The root URL shows the inventory or, if it names a run, that run's overview.
    root_tab = TABS[PageName.OVERVIEW if st.query_params.get(QueryParameter.RUN) else PageName.INVENTORY]
    pages[PageName.INVENTORY] = st.Page(root_tab.render_page, title="Vintage Audit", default=True)
    page = st.navigation(list(pages.values()), position="hidden")
    tab = TABS[PageName(page.url_path)] if page.url_path else root_tab
    navigation.register_pages(pages, tab.name)
    components.inject_stylesheet("style.css")
    try:
        if not auth.admit_visitor():
            return
        # Until `demo_planned` is set, the demo's runs appear interrupted and would start concurrently.
        if resources.demo_planned.is_set():
            resources.get_supervisor().resume_interrupted()
        state.resolve_selected_run(store_in_url=tab.name != PageName.INVENTORY)
        state.resolve_selected_model(is_model_page=tab.is_model_page)
        # The upload form's cached tables can occupy gigabytes.
        if tab.name != PageName.UPLOAD and st.session_state.pop(SessionKey.UPLOAD_CACHE, None):
            gc.collect()
        viewport.track_width()
        if tab.name != PageName.WALKTHROUGH:
            sidebar.render_sidebar(tab.name)
            navigation.render_tabs(tab.name)
        page.run()
    except VintageAuditError as error:
        components.render_error(error)
    finally:
        resources.first_page_rendered.set()


# Not in `lifespan`: Streamlit builds its routes from the options before that runs.
resources.configure_security(Path(__file__).absolute().parent)
app = st.App(
    main,
    lifespan=resources.manage_lifespan,
    middleware=[Middleware(auth.FileGuard)],
    on_script_error=components.render_unexpected_error,
)
