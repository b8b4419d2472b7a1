"""Widgets that resolve an ambiguity in the uploaded files."""

import streamlit as st

from audit_core.errors import AmbiguityError, ErrorCode
from audit_core.loans.schema import (
    Outcome,
)
from audit_core.reporting import labels
from pages import components
from pages.data.editor_state import SchemaEditorState
from pages.data.widget_binding import render_select

# By error code: the field of `SchemaOverrides`, the widget's label, and each option's value.
QUESTIONS: dict[ErrorCode, tuple[str, str, dict[str, object]]] = {
    ErrorCode.AMBIGUOUS_DATE_ORDER: (
        "day_first",
        "How are the dates written?",
        {"Day first": True, "Month first": False},
    ),
    ErrorCode.AMBIGUOUS_DATE_FORMAT: (
        "date_format",
        "Which format do the dates have?",
        {
            "Year first, as in YY-MM-DD": "year-first",
            "Year last, as in DD-MM-YY or MM-DD-YY": "year-last",
            "Month and year, as in MMYYYY": "month-year",
            "Spreadsheet serial numbers": "spreadsheet",
            "SAS or Stata: counted from 1960": "sas",
            "Unix: counted from 1970": "unix",
        },
    ),
    ErrorCode.AMBIGUOUS_DPD_UNIT: (
        "dpd_unit",
        "What does the delinquency column count?",
        {"Days past due": "days", "Months in arrears": "months"},
    ),
    ErrorCode.AMBIGUOUS_DECIMAL: (
        "decimal",
        "Which is the decimal sign?",
        {"A point, as in 1,200.50": ".", "A comma, as in 1.200,50": ","},
    ),
}


def render_question(error: AmbiguityError, editor_state: SchemaEditorState) -> None:
    """Render the control that resolves `error`. The selection is stored in `editor_state`."""
    if error.code == ErrorCode.AMBIGUOUS_LABEL:
        render_outcome_mapping(dict.fromkeys(error.parameters["values"]), editor_state, key="question")
        return
    if error.code not in QUESTIONS:  # The fallback editor has the control for a column's role.
        return
    field_name, label, options = QUESTIONS[error.code]
    if formats := error.parameters.get("formats"):
        options = {option: value for option, value in options.items() if value in formats}
    render_select(
        label,
        {option: option for option in options},
        None,
        lambda option: editor_state.update_overrides(**{field_name: options[option]}),
        key=field_name,
    )


def render_outcome_mapping(
    selected: dict[str, Outcome | None], editor_state: SchemaEditorState, *, key: str
) -> None:
    """Render the meanings in `selected`, with the key prefix `key`. Edits are stored in `editor_state`."""
    for value, outcome in selected.items():
        with st.container(horizontal=True, vertical_alignment="center", width=620):
            components.render_text(f"'{value}' means")
            render_select(
                "Meaning",
                labels.OUTCOMES,
                outcome,
                lambda outcome, value=value: editor_state.map_outcome(value, outcome),
                key=f"{key} {value}",
                label_visibility="collapsed",
            )
