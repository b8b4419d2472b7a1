"""The settings of each of the lender's models on the Upload page."""

from functools import partial
from typing import Any

import streamlit as st

from audit_core.protocol import ModelDefinition
from audit_core.reporting.sections.backtests import SCORE_KIND_LABELS
from pages import components
from pages.data.widget_binding import bind_widget

# By model name: the fields of `ModelDefinition` that the user has edited.
ModelEdits = dict[str, dict[str, Any]]


def render_model_settings(
    model: ModelDefinition, model_edits: ModelEdits, *, is_champion: bool
) -> dict[str, Any]:
    """Render one model's settings.

    Parameters
    ----------
    model : ModelDefinition
        Supplies the defaults.
    model_edits : ModelEdits
        The session's input, updated in place.
    is_champion : bool
        If True, only the owner and the tier are rendered: the protocol form has the other settings.

    Returns
    -------
    dict
        The fields of `model` with the edits applied, not yet validated.
    """
    edits = model_edits.setdefault(model.name, {})

    def bind_field(name: str, placeholder: str) -> dict[str, Any]:
        value = edits.get(name, getattr(model, name))
        binding = bind_widget(f"model {name} {model.name}", value, partial(edits.__setitem__, name))
        return {"placeholder": placeholder, "width": 180, **binding}

    def render_text_field(name: str, label: str, placeholder: str) -> str | None:
        return (st.text_input(label, None, **bind_field(name, placeholder)) or "").strip() or None

    components.render_text(f"{'Champion' if is_champion else 'Challenger'}: {model.name}")
    with st.container(horizontal=True):
        values: dict[str, Any] = {
            "owner": render_text_field("owner", "Owner", "A person or a team"),
            "tier": render_text_field("tier", "Tier", "Such as 1"),
        }
        if not is_champion:
            kind_binding = bind_field("kind", "From its values")
            values["kind"] = st.selectbox(
                "Kind of score", list(SCORE_KIND_LABELS), None, SCORE_KIND_LABELS.__getitem__, **kind_binding
            )
            values["horizon"] = st.number_input(
                "PD horizon, in months", 1, 600, None, **bind_field("horizon", "Such as 12")
            )
            values["development"] = render_text_field("development", "Developed on", "Such as 2008..2009")
            values["approved_gini"] = st.number_input(
                "Gini at approval",
                0.0,
                1.0,
                None,
                step=0.01,
                format="%g",
                **bind_field("approved_gini", "Such as 0.45"),
            )
    return model.model_dump() | values
