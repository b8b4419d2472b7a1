"""The sidebar: the menu, and the pickers of the portfolio, the model and the review."""

from collections.abc import Callable, Mapping

import streamlit as st

from audit_core.loans.vintages import ALL_LOANS
from audit_core.reporting.labels import format_vintage
from audit_core.storage.schemas import Run
from audit_core.storage.snapshot import WorkspaceSnapshot
from pages import auth, components, navigation, resources, state
from pages.menu import MENU, MenuEntry, find_menu_entry
from pages.names import PageName, QueryParameter, SessionKey

WIDTH_PIXELS = 264
# These pages choose their own portfolio.
PAGES_WITHOUT_PICKERS = (PageName.UPLOAD, PageName.PORTFOLIOS)


def render_sidebar(current_page: PageName) -> None:
    """Render the sidebar, with the entry of `current_page` highlighted."""
    with st.sidebar:
        components.render_macro("brand")
        _render_entries(find_menu_entry(current_page))
        if current_page not in PAGES_WITHOUT_PICKERS:
            with st.container(key="pickers", gap="xsmall"):
                _render_pickers()
        auth.render_account()


def format_review_label(run: Run) -> str:
    """Return the label of `run` within its portfolio: review vintage, lock date and id prefix."""
    vintage = format_vintage(run.manifest.protocol.target or ALL_LOANS)
    prefix = "Features: " if run.manifest.kind == "stability" else ""
    locked_at = run.manifest.locked_at
    return f"{prefix}{vintage} · {locked_at.day} {locked_at:%b} · {run.id[:6]}"


def list_portfolio_labels(snapshot: WorkspaceSnapshot, selected_run: Run | None) -> dict[str, str]:
    """Return the sorted labels of the portfolios in `snapshot` that have runs, by id.

    A demo that the inventory hides is included only if it is the portfolio of `selected_run`.
    """
    visible_ids = {portfolio.id for portfolio in snapshot.list_visible_portfolios()}
    if selected_run:
        visible_ids.add(selected_run.manifest.portfolio)
    # A deleted portfolio's name can be used again, so its label has its id.
    labels = {
        run.manifest.portfolio: run.manifest.portfolio_name
        + (f" (deleted, {run.manifest.portfolio})" if run.portfolio_deleted else "")
        for run in snapshot.runs.values()
        if run.manifest.portfolio in visible_ids or not run.manifest.synthetic
    }
    return dict(sorted(labels.items(), key=lambda item: item[1].casefold()))


def _render_entries(current_entry: MenuEntry) -> None:
    with st.container(key="menu", gap=None):
        for entry in MENU:
            with st.container(key="current-entry" if entry is current_entry else None):
                navigation.render_link(
                    entry.tabs[0].name, entry.title, icon=f":material/{entry.icon}:", width="stretch"
                )


def _render_pickers() -> None:
    snapshot = resources.get_workspace().load_snapshot()
    if not snapshot.runs:
        return
    run = snapshot.runs.get(st.session_state.get(SessionKey.RUN_ID, ""))
    _render_picker(
        "Portfolio",
        list_portfolio_labels(snapshot, run),
        run.manifest.portfolio if run else None,
        _select_portfolio,
    )
    if st.session_state[SessionKey.IS_MODEL_PAGE]:
        _render_model_picker()
    reviews = state.list_reviews(run.manifest.portfolio, selected_id=run.id) if run else []
    _render_picker(
        "Review",
        {review.id: format_review_label(review) for review in reviews},
        run.id if run else None,
        _select_review,
    )


def _render_model_picker() -> None:
    names = state.list_model_names()
    if len(names) < 2:
        st.selectbox("Model", names or ["Benchmark model"], key=f"only model {names}")
        return
    selected_name = st.session_state[SessionKey.MODEL_NAME]
    _render_picker(
        "Model",
        {name: name for name in names} | {names[0]: f"{names[0]} (champion)"},
        selected_name if selected_name in names else names[0],
        lambda name: st.query_params.update({QueryParameter.MODEL: name}),
    )


def _render_picker(
    label: str, options: Mapping[str, str], selected: str | None, on_select: Callable[[str], None]
) -> None:
    # With the selection in the key, the widget follows a change of URL.
    key = f"{SessionKey.PICKER} {label} {st.session_state.get(SessionKey.RUN_ID)} {selected}"

    def store_selection() -> None:
        if value := st.session_state[key]:
            on_select(value)

    index = list(options).index(selected) if selected and selected in options else None
    st.selectbox(
        label,
        list(options),
        index,
        options.__getitem__,
        key=key,
        on_change=store_selection,
        disabled=not options,
    )


def _select_portfolio(portfolio_id: str) -> None:
    st.query_params.from_dict({QueryParameter.RUN: state.list_reviews(portfolio_id)[0].id})


def _select_review(run_id: str) -> None:
    model_name = st.query_params.get(QueryParameter.MODEL)
    st.query_params.from_dict(
        {QueryParameter.RUN: run_id} | ({QueryParameter.MODEL: model_name} if model_name else {})
    )
