"""Widgets that override the inferred schema."""

import math
import re
from functools import partial

import streamlit as st

from audit_core.loans.schema import (
    NO_COLUMN,
    Outcome,
    Schema,
    SchemaOverrides,
)
from pages import components
from pages.data.editor_state import EXCLUSIVE_ROLES, OVERRIDE_LABELS, SchemaEditorState
from pages.data.questions import render_outcome_mapping
from pages.data.widget_binding import bind_widget, render_select
from pages.error_hints import SCHEMA_EDITOR_LABEL

SPECIAL_ROLE_LABELS = {
    "label": "Outcome",
    "date": "Issue date",
    "score": "Your own score",
    "segment": "Segment",
    "end_date": "Last payment date",
    "exposure": "Exposure",
    "id": "Loan id",
    "weight": "Sampling weight",
}


def render_editor(schema: Schema, editor_state: SchemaEditorState) -> None:
    """Render the controls for the inferred `schema`. Edits are stored in `editor_state`."""
    _render_editor(list(schema.columns), schema, dict(schema.outcomes), editor_state)


def render_fallback_editor(
    names: list[str], stored_schema: Schema | None, editor_state: SchemaEditorState
) -> None:
    """Render the editor after an input error, so the override that caused it can be changed.

    Parameters
    ----------
    names : list of str
        The selectable columns.
    stored_schema : Schema or None
        The portfolio's schema, if there is one.
    editor_state : SchemaEditorState
        Receives the edits.
    """
    schema = stored_schema or Schema(columns={})
    roles = {role: name for role in SPECIAL_ROLE_LABELS if (name := getattr(editor_state.overrides, role))}
    _render_editor(names, schema.copy_with(**roles), dict(editor_state.overrides.outcomes), editor_state)


def _render_editor(
    names: list[str], schema: Schema, outcomes: dict[str, Outcome | None], editor_state: SchemaEditorState
) -> None:
    with st.expander(SCHEMA_EDITOR_LABEL, icon=":material/edit:"):
        default_column = NO_COLUMN if schema.columns else None
        _render_special_roles(
            names,
            {role: getattr(schema, role) or default_column for role in SPECIAL_ROLE_LABELS},
            editor_state,
        )
        if schema.score not in (None, NO_COLUMN):
            _render_model_columns(names, schema, editor_state)
        _render_role_control(names, schema, editor_state)
        _render_special_values(schema, editor_state)
        if outcomes:
            components.render_macro("label", "What each outcome means")
            render_outcome_mapping(outcomes, editor_state, key="meaning")
        st.button(
            "Undo my corrections",
            on_click=partial(setattr, editor_state, "overrides", SchemaOverrides()),
            disabled=editor_state.overrides == SchemaOverrides(),
        )


def _render_model_columns(names: list[str], schema: Schema, editor_state: SchemaEditorState) -> None:
    overrides = editor_state.overrides
    reserved_names = {getattr(schema, role) for role in EXCLUSIVE_ROLES}
    challengers = schema.challengers if overrides.challengers is None else overrides.challengers
    selected_names = [model.score for model in challengers if model.score in names]
    options = [name for name in names if name not in reserved_names or name in selected_names]
    with st.container(horizontal=True):
        render_select(
            "Your score's grade",
            {NO_COLUMN: "None", **{name: name for name in options}},
            overrides.score_grade or schema.grade or NO_COLUMN,
            partial(editor_state.assign_role, "score_grade"),
            key="score_grade",
        )
        st.multiselect(
            "Challengers",
            options,
            placeholder="The scores of your other models",
            width=536,
            **bind_widget("challengers", selected_names, editor_state.set_challengers),
        )


def _render_special_values(schema: Schema, editor_state: SchemaEditorState) -> None:
    def store_values(text: str) -> None:
        try:
            values = tuple(float(item) for item in re.findall(r"[^,;\s]+", text.replace("−", "-")))
            editor_state.update_overrides(special_values=tuple(filter(math.isfinite, values)))
            editor_state.invalid_special_values = None
        except ValueError:
            editor_state.invalid_special_values = text

    values = editor_state.overrides.special_values or schema.special_values
    st.text_input(
        "Special values",
        placeholder="9999, -1",
        help="Codes that stand for no quantity, in any numeric feature or in the score.",
        **bind_widget("special values", ", ".join(f"{value:.12g}" for value in values), store_values),
    )
    if text := editor_state.invalid_special_values:
        components.render_message(f"'{text}' was not applied: special values must be numbers.", "middle")


def _render_role_control(names: list[str], schema: Schema, editor_state: SchemaEditorState) -> None:
    reserved_names = {getattr(schema, role) for role in (*EXCLUSIVE_ROLES, "grade")}
    reserved_names |= {name for model in schema.challengers for name in (model.score, model.grade)}
    options = {name: name for name in names if name not in reserved_names}
    name = editor_state.selected_column
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_select(
            "Another column", options, name, partial(setattr, editor_state, "selected_column"), key="column"
        )
        if name not in options:
            return
        role = schema.columns[name].role.replace("excluded", "exclude") if name in schema.columns else None
        role = next(
            (override for override in OVERRIDE_LABELS if name in getattr(editor_state.overrides, override)),
            role,
        )
        render_select(
            "Its role", OVERRIDE_LABELS, role, partial(editor_state.override_column, name), key=name
        )
        if name == schema.segment and role == "numeric":
            components.render_text(
                "The segment column is read as a category. Choose another segment first.", "va-muted"
            )


def _render_special_roles(
    names: list[str], selected: dict[str, str | None], editor_state: SchemaEditorState
) -> None:
    options = {NO_COLUMN: "None", **{name: name for name in names}}
    with st.container(horizontal=True):
        for role, label in SPECIAL_ROLE_LABELS.items():
            render_select(label, options, selected[role], partial(editor_state.assign_role, role), key=role)
