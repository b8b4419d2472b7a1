"""Widgets for each file's kind, the roles of a performance history and its default definition."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import streamlit as st

from audit_core.errors import InputError
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import NO_COLUMN, PerformanceSchema
from audit_core.protocol import Protocol
from audit_core.reporting.formatting import format_plural
from audit_core.reporting.sections.dataset import PERFORMANCE_ROLE_LABELS
from audit_core.storage.schemas import FileKind, Portfolio
from pages import components
from pages.data.editor_state import SchemaEditorState
from pages.data.protocol_form import ProtocolEdits
from pages.data.widget_binding import render_select
from pages.error_hints import PERFORMANCE_FORM_LABEL

KIND_LABELS = {"loans": "Loans", "performance": "Monthly performance"}
DPD_UNIT_LABELS = {"days": "Days past due", "months": "Months in arrears"}
REQUIRED_ROLES = ("performance_id", "period")
MAX_DEFINITION_VALUES = {"default_dpd": 720, "default_horizon": 600}


def select_file_kinds(
    files: Sequence[LoanFile], detected_kinds: Sequence[FileKind], corrected_kinds: dict[str, FileKind]
) -> tuple[list[LoanFile], list[LoanFile]]:
    """Render a control for the kind of each file.

    Parameters
    ----------
    files, detected_kinds
        The uploaded files, and the kind that each one's content suggests.
    corrected_kinds
        The user's corrections by SHA-256, updated in place.

    Returns
    -------
    tuple of list of LoanFile
        The loan files and the performance files.
    """
    kinds = [corrected_kinds.get(file.sha256, kind) for file, kind in zip(files, detected_kinds, strict=True)]
    loan_files = [file for file, kind in zip(files, kinds, strict=True) if kind == "loans"]
    performance_files = [file for file, kind in zip(files, kinds, strict=True) if kind == "performance"]
    counts = [
        format_plural(len(group), noun)
        for group, noun in ((loan_files, "loan file"), (performance_files, "performance file"))
        if group
    ]
    with st.container():
        if files:
            with st.expander(f"Read as {' and '.join(counts)}", icon=":material/description:"):
                for index, (file, kind) in enumerate(zip(files, kinds, strict=True)):
                    with st.container(horizontal=True, vertical_alignment="center", width=620):
                        components.render_text(f"{file.name} holds")
                        render_select(
                            "File kind",
                            KIND_LABELS,
                            kind,
                            partial(corrected_kinds.__setitem__, file.sha256),
                            key=f"{index} {file.sha256}",
                            label_visibility="collapsed",
                        )
    return loan_files, performance_files


def resolve_definition(edits: ProtocolEdits, portfolio: Portfolio | None) -> dict[str, int]:
    """Return the default definition's settings from `edits`, or else from `portfolio` or the defaults."""
    protocol = portfolio.protocol if portfolio else Protocol()
    if edits.file:
        with suppress(InputError):  # The protocol form reports an invalid file.
            protocol = Protocol.from_toml(edits.file.getvalue())
    stored_schema = portfolio.columns.performance if portfolio else None
    return {
        name: edits.values.get(name)
        or getattr(protocol, name)
        or getattr(stored_schema, name, PerformanceSchema.model_fields[name].default)
        for name in MAX_DEFINITION_VALUES
    }


def render_form(
    column_names: Sequence[str],
    schema: PerformanceSchema | None,
    definition: dict[str, int],
    editor_state: SchemaEditorState,
    edits: ProtocolEdits,
) -> None:
    """Render the default definition and the history's column roles.

    Parameters
    ----------
    column_names
        The selectable columns.
    schema
        The inferred or stored roles. None if inference failed.
    definition
        The result of `resolve_definition`.
    editor_state, edits
        Receive the edited roles and the edited definition.
    """
    with st.expander(PERFORMANCE_FORM_LABEL, icon=":material/calendar_month:"):
        with st.container(horizontal=True):
            for name, max_value in MAX_DEFINITION_VALUES.items():
                st.number_input(
                    min_value=1, max_value=max_value, **edits.bind_setting(name, definition[name])
                )
        with st.container(horizontal=True):
            for role, label in PERFORMANCE_ROLE_LABELS.items():
                selected = getattr(editor_state.overrides, role) or (
                    (getattr(schema, role) or NO_COLUMN) if schema else None
                )
                options = {name: name for name in (*column_names, selected) if name and name != NO_COLUMN}
                if role not in REQUIRED_ROLES:
                    options = {NO_COLUMN: "None", **options}
                render_select(label, options, selected, partial(editor_state.assign_role, role), key=role)
            render_select(
                "Unit of delinquency",
                DPD_UNIT_LABELS,
                editor_state.overrides.dpd_unit or (schema.dpd_unit if schema else None),
                lambda unit: editor_state.update_overrides(dpd_unit=unit),
                key="dpd_unit",
            )
