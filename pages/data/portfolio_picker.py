"""Selecting the portfolio that receives the uploaded files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.readers import RawTable
from audit_core.ingestion.sources import LoanFile
from audit_core.runs.planning import suggest_portfolio_name
from audit_core.runs.portfolio_matching import find_history_portfolios, find_matching_portfolios
from audit_core.storage.schemas import Portfolio
from audit_core.storage.workspace import WorkspaceSnapshot
from pages import components
from pages.data.widget_binding import bind_widget
from pages.names import QueryParameter, SessionKey

NEW_PORTFOLIO = "new"


@dataclass
class PortfolioSelection:
    """The user's input, and the defaults that apply without it.

    The defaults are computed once per set of files, so activity in another browser cannot change them.
    """

    selected_id: str | None = None
    typed_name: str | None = None
    file_hashes: list[str] = field(default_factory=list)
    loan_file_count: int = 0
    matches: list[Portfolio] = field(default_factory=list)
    default_name: str = ""

    def update_defaults(
        self,
        snapshot: WorkspaceSnapshot,
        files: Sequence[LoanFile],
        tables: Sequence[RawTable],
        performance_tables: Sequence[RawTable] = (),
    ) -> None:
        """Recompute the defaults if `files` differ from those of the previous call.

        Parameters
        ----------
        snapshot : WorkspaceSnapshot
            The portfolios to match against.
        files : sequence of LoanFile
            The uploaded files.
        tables, performance_tables : sequence of RawTable
            The content of the loan files, and the first rows of the performance files.
        """
        file_hashes = [file.sha256 for file in files]
        if (file_hashes, len(tables)) != (self.file_hashes, self.loan_file_count):
            portfolios = snapshot.portfolios.values()
            self.matches = (
                find_matching_portfolios(portfolios, tables)
                if tables
                else find_history_portfolios(portfolios, performance_tables)
            )
            self.default_name = suggest_portfolio_name(snapshot, [files[0].name]) if files else ""
            self.file_hashes, self.loan_file_count = file_hashes, len(tables)

    def get_portfolio_id(self) -> str | None:
        """Return a portfolio id, `NEW_PORTFOLIO`, or None if the user has yet to choose."""
        if self.selected_id or not self.file_hashes or len(self.matches) > 1:
            return self.selected_id
        return self.matches[0].id if self.matches else NEW_PORTFOLIO


def select_portfolio(
    snapshot: WorkspaceSnapshot, selection: PortfolioSelection
) -> tuple[Portfolio | None, str] | None:
    """Render the portfolio list and, for a new portfolio, its name field.

    Parameters
    ----------
    snapshot : WorkspaceSnapshot
        The workspace's current contents.
    selection : PortfolioSelection
        This browser's state, updated in place.

    Returns
    -------
    tuple of (Portfolio or None, str), or None
        The existing portfolio (None for a new one) and the name. None if input is still required, in
        which case the page says which.

    Raises
    ------
    InputError
        If the selected portfolio was deleted, or the new name is empty or taken.
    """
    selection.selected_id = st.query_params.get(QueryParameter.PORTFOLIO) or selection.selected_id
    portfolio_id = selection.get_portfolio_id()
    portfolio = snapshot.portfolios.get(portfolio_id or "")
    with st.container(horizontal=True):
        _render_portfolio_list(snapshot, portfolio_id)
        if portfolio:
            return portfolio, portfolio.name
        if portfolio_id == NEW_PORTFOLIO and selection.file_hashes:
            return None, _read_new_name(snapshot, selection)
    if portfolio_id not in (None, NEW_PORTFOLIO):
        raise InputError(
            "The selected portfolio has been deleted. Choose another, or a new portfolio.",
            code=ErrorCode.UNKNOWN_PORTFOLIO,
        )
    if selection.file_hashes:
        names = ", ".join(f"'{match.name}'" for match in selection.matches)
        components.render_message(
            f"Several portfolios have these columns: {names}. Choose one in the list.", "middle"
        )
    else:
        components.render_text(
            "A file needs a row for each loan, an outcome and, to compare vintages, an issue date. "
            "A file of monthly performance can supply the outcomes.",
            "va-muted",
        )
    return None


def _render_portfolio_list(snapshot: WorkspaceSnapshot, portfolio_id: str | None) -> None:
    labels = {
        portfolio.id: portfolio.name
        for portfolio in snapshot.portfolios.values()
        if not portfolio.synthetic or portfolio.id == portfolio_id
    }
    if not labels and portfolio_id in (None, NEW_PORTFOLIO):
        return
    # The browser identifies an option by its label, so this label must differ from every portfolio name.
    new_label = "A new portfolio"
    while new_label in labels.values():
        new_label += " (create)"
    labels = {NEW_PORTFOLIO: new_label, **labels}
    st.selectbox(
        "Portfolio",
        list(labels),
        format_func=labels.__getitem__,
        placeholder="Choose a portfolio",
        help="Files join a portfolio's earlier ones. With no new file, its loans can be run again.",
        width=380,
        **bind_widget(
            SessionKey.PORTFOLIO_PICKER, portfolio_id if portfolio_id in labels else None, _store_selection
        ),
    )


def _store_selection(portfolio_id: str | None) -> None:
    if portfolio_id:
        st.query_params[QueryParameter.PORTFOLIO] = portfolio_id


def _read_new_name(snapshot: WorkspaceSnapshot, selection: PortfolioSelection) -> str:
    name = selection.default_name if selection.typed_name is None else selection.typed_name
    binding = bind_widget(SessionKey.PORTFOLIO_NAME, name, partial(setattr, selection, "typed_name"))
    st.text_input("Name of the new portfolio", width=380, **binding)
    if not (name := name.strip()):
        raise InputError("Give the portfolio a name.", code=ErrorCode.INVALID_SETTING)
    if snapshot.find_portfolio(name):
        raise InputError(
            f"There is a portfolio named '{name}' already. Choose it in the list, or give another name.",
            code=ErrorCode.INVALID_SETTING,
            name=name,
        )
    return name
