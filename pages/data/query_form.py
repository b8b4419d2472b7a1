"""The Upload page's form for a query on one of the operator's named connections."""

from dataclasses import dataclass, field

import streamlit as st

from audit_core.errors import InputError
from audit_core.ingestion.sources import LoanFile
from audit_core.ingestion.sql.connections import load_connections
from audit_core.ingestion.sql.queries import fetch_snapshot
from pages import auth, components


@dataclass
class QuerySnapshots:
    """The results of this browser's last successful queries."""

    files: list[LoanFile] = field(default_factory=list)
    performance_files: list[LoanFile] = field(default_factory=list)


def render_form(snapshots: QuerySnapshots) -> None:
    """Render the form, if there are named connections, and update `snapshots` in place on submission."""
    try:
        connections = load_connections()
    except InputError as error:
        components.render_error(error)
        return
    if not connections:
        return
    with st.expander("Or query a database"):
        with st.form("query form", border=False):
            name = st.selectbox("Connection", list(connections))
            left, right = st.columns(2)
            loan_sql = left.text_area("Loan query", placeholder="SELECT * FROM loans ORDER BY loan_id")
            performance_sql = right.text_area("Performance query (optional)")
            is_submitted = st.form_submit_button("Run the query")
        if is_submitted:
            auth.require_editor()
            try:
                # Only a key of the operator's file is used, so the browser cannot supply a URL.
                connection = connections[name]
                with st.spinner("Running the query"):
                    has_performance = bool(performance_sql.strip())
                    snapshots.files, snapshots.performance_files = (
                        [fetch_snapshot(connection, loan_sql)]
                        if loan_sql.strip() or not has_performance
                        else [],
                        [fetch_snapshot(connection, performance_sql, is_performance=True)]
                        if has_performance
                        else [],
                    )
            except InputError as error:
                components.render_error(error)
        if files := snapshots.files + snapshots.performance_files:
            components.render_text(
                f"Query results in use: {', '.join(file.name for file in files)}.", "va-muted"
            )
            if st.button("Discard the query results"):
                snapshots.files, snapshots.performance_files = [], []
                st.rerun()
