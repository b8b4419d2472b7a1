"""The Portfolios page: file lists, file withdrawal and portfolio deletion."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from audit_core.errors import ErrorCode, InputError
from audit_core.reporting import formatting
from audit_core.reporting.document import Section
from audit_core.runs.jobs import delete_portfolio
from audit_core.runs.portfolios import SHA256_PREFIX_LENGTH, withdraw_file
from audit_core.storage.schemas import Portfolio, StoredFile
from pages import auth, components, navigation, resources
from pages.home import refresh
from pages.names import PageName, QueryParameter


def render_page() -> None:
    """Render each portfolio with its files."""
    portfolios = resources.get_workspace().load_snapshot().portfolios.values()
    components.render_macro("heading", "Portfolios", "", [])
    meaning = (
        "A portfolio remembers its files, its columns and its protocol, so next month's file takes one "
        "drop and one click."
    )
    components.render_finding(
        Section(
            "Portfolios",
            f"This workspace holds the loans of {formatting.format_plural(len(portfolios), 'portfolio')}.",
            meaning,
        )
    )
    refresh.render_refresh_messages()
    for portfolio in portfolios:
        with st.container(border=True, key=f"portfolio-{portfolio.id}"):
            _render_header(portfolio)
            for file in portfolio.files:
                _render_file(portfolio, file)


def _render_header(portfolio: Portfolio) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            components.render_macro(
                "card",
                "Synthetic data" if portfolio.synthetic else "Portfolio",
                _format_file_count(portfolio),
                portfolio.name,
            )
        refresh.render_refresh_button([portfolio], f"refresh {portfolio.id}")
        if auth.can_edit():
            navigation.render_link(
                PageName.UPLOAD, "Add a file, or run again", query={QueryParameter.PORTFOLIO: portfolio.id}
            )
            if st.button("Delete", key=f"delete {portfolio.id}", icon=":material/delete:"):
                _confirm_deletion(portfolio)


def _render_file(portfolio: Portfolio, file: StoredFile) -> None:
    key = f"file-{portfolio.id}-{file.sha256}"
    with st.container(horizontal=True, vertical_alignment="center", key=key):
        components.render_text(_describe_file(file), "va-muted")
        can_withdraw = auth.can_edit() and any(
            other.kind == "loans" for other in portfolio.files if other != file
        )
        if can_withdraw and st.button(
            "Withdraw", key=f"withdraw {key}", type="tertiary", icon=":material/undo:"
        ):
            _confirm_withdrawal(portfolio, file)


def _format_file_count(portfolio: Portfolio) -> str:
    return formatting.format_plural(len(portfolio.files), "file")


def _describe_file(file: StoredFile) -> str:
    """The hash prefix distinguishes two extracts with the same name."""
    kind = {"loans": "", "performance": "monthly performance, ", "model": "model file, "}[file.kind]
    return f"{file.name} ({kind}SHA-256 {file.sha256[:SHA256_PREFIX_LENGTH]})"


@st.dialog("Delete this portfolio?")
def _confirm_deletion(portfolio: Portfolio) -> None:
    components.render_text(
        f"The loans of '{portfolio.name}' ({_format_file_count(portfolio)}) and their predictions "
        "will be removed from disk for good. Its results, manifests and decisions stay, "
        "but can no longer be verified."
    )
    action = partial(delete_portfolio, resources.get_workspace(), portfolio.id)
    _render_confirmation(portfolio, action, confirm_label="Delete the loans", cancel_label="Keep them")


@st.dialog("Withdraw this file?")
def _confirm_withdrawal(portfolio: Portfolio, file: StoredFile) -> None:
    components.render_text(
        f"Later runs of '{portfolio.name}' will not read {_describe_file(file)}. "
        "Earlier runs keep it, and can still be verified."
    )
    action = partial(withdraw_file, resources.get_workspace(), portfolio.id, file.sha256)
    _render_confirmation(portfolio, action, confirm_label="Withdraw the file", cancel_label="Keep it")


def _render_confirmation(
    portfolio: Portfolio, action: Callable[[], object], *, confirm_label: str, cancel_label: str
) -> None:
    """Render a dialog's buttons. `action` runs only if the stored files are still those of `portfolio`."""
    with st.container(horizontal=True):
        is_confirmed = st.button(confirm_label, type="primary")
        if st.button(cancel_label):
            st.rerun()
    if not is_confirmed:
        return
    # A dialog reruns as a fragment, outside the application's InputError handler.
    try:
        auth.require_editor()
        stored_portfolio = resources.get_workspace().load_snapshot().portfolios.get(portfolio.id)
        if stored_portfolio is None or stored_portfolio.files != portfolio.files:
            raise InputError(
                f"Nothing was done: '{portfolio.name}' was changed or deleted after this dialog opened. "
                "Close the dialog and check its files.",
                code=ErrorCode.CONCURRENT_CHANGE,
                name=portfolio.name,
            )
        with st.spinner("Updating the portfolio"):
            action()
    except InputError as error:
        components.render_error(error)
    else:
        st.rerun()
