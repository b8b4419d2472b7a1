"""Widgets that settle the columns in which a new file differs from its portfolio."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from audit_core.hashing import hash_values
from audit_core.ingestion.schema_changes import SchemaChange
from audit_core.reporting.sections.dataset import (
    format_schema_change,
)
from pages import components
from pages.data.editor_state import SchemaEditorState


def render_schema_changes(changes: Sequence[SchemaChange], editor_state: SchemaEditorState) -> None:
    """Render `changes`, each with buttons that store a rename or an exclusion in `editor_state`."""
    for index, change in enumerate(changes):
        key, column = hash_values(change, changes[:index].count(change)), change.column
        # Independent of the candidates, so a selection survives the confirmation of another rename.
        picker_key = f"new name {column} {sum(other.column == column for other in changes[:index])}"
        components.render_message(format_schema_change(change), "middle")
        with st.container(horizontal=True, vertical_alignment="bottom", key=f"difference-{key}"):
            if candidates := change.candidates:
                new_name = st.selectbox(
                    "Its name in the new file",
                    candidates,
                    candidates.index(change.new_name) if change.new_name in candidates else None,
                    key=picker_key,
                    placeholder="Choose a column",
                    width=260,
                )
                st.button(
                    "It is the same column",
                    key=f"same {key}",
                    on_click=partial(_confirm_rename, editor_state, column, picker_key),
                    disabled=new_name is None,
                )
            st.button(
                "Exclude it",
                key=f"aside {key}",
                on_click=editor_state.override_column,
                args=(column, "exclude"),
            )


def _confirm_rename(editor_state: SchemaEditorState, known_name: str, picker_key: str) -> None:
    if new_name := st.session_state.get(picker_key):
        editor_state.add_rename(known_name, new_name)
