"""The button that runs portfolios' saved queries again."""

import re
from collections.abc import Iterable

import streamlit as st

from audit_core.errors import ErrorCode, VintageAuditError
from audit_core.ingestion.sql.connections import NAME_PATTERN
from audit_core.runs.refresh import plan_refresh
from audit_core.storage.schemas import Portfolio, Run
from pages import auth, components, resources
from pages.error_hints import ERROR_HINTS

MESSAGES_KEY = "refresh messages"


def render_refresh_button(portfolios: Iterable[Portfolio], key: str) -> None:
    """Render a button with `key` that refreshes those `portfolios` whose connections are all named.

    A URL is excluded, so that the server connects only to what its operator has configured.
    """
    names = [
        portfolio.name
        for portfolio in portfolios
        if portfolio.queries
        and all(re.fullmatch(NAME_PATTERN, query.connection) for query in portfolio.queries)
    ]
    if names and auth.can_edit() and st.button("Refresh", key=key, icon=":material/refresh:"):
        _confirm_refresh(names)


def render_refresh_messages() -> None:
    """Render the outcome of this session's last refresh, until it is dismissed."""
    for message, band in st.session_state.get(MESSAGES_KEY, ()):
        components.render_message(message, band)
    if MESSAGES_KEY in st.session_state:
        st.button("Dismiss", type="tertiary", on_click=lambda: st.session_state.pop(MESSAGES_KEY, None))


@st.dialog("Refresh the data?")
def _confirm_refresh(names: list[str]) -> None:
    components.render_text(f"This runs the saved queries of {', '.join(names)}, and audits what has changed.")
    with st.form("refresh form", border=False):
        as_of = st.text_input("As-of date (optional)", placeholder="YYYY-MM")
        is_submitted = st.form_submit_button("Run the queries", type="primary")
    if is_submitted:
        auth.require_editor()
        with st.spinner("Running the queries"):
            _refresh_portfolios(names, as_of.strip() or None)
        st.rerun()


def _refresh_portfolios(names: Iterable[str], as_of: str | None) -> None:
    runs: list[Run] = []
    messages, unchanged_names = [], []
    for name in names:
        try:
            plan = plan_refresh(resources.get_workspace(), name, command="The dashboard", as_of=as_of)
        except VintageAuditError as error:
            hint = ERROR_HINTS.get(error.code) and "Run its query on the Upload page to resolve this."
            if error.code == ErrorCode.MISSING_AS_OF:
                hint = "Enter it under Refresh."
            messages.append((f"{name} was not refreshed. {error} {hint or ''}", "adverse"))
            continue
        if plan:
            runs.append(plan[0])
        else:
            unchanged_names.append(name)
    resources.get_supervisor().start_runs(runs)
    for label, listed_names in (
        ("Audit started", [run.manifest.portfolio_name for run in runs]),
        ("Unchanged", unchanged_names),
    ):
        if listed_names:
            messages.append((f"{label}: {', '.join(listed_names)}.", "info"))
    st.session_state[MESSAGES_KEY] = messages
