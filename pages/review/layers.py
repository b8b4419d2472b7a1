"""One layer's page."""

import streamlit as st

from audit_core.audit.names import Layer
from audit_core.reporting import labels
from audit_core.reporting.sections.layers import build_layer_section
from audit_core.reporting.view_model import AuditViewModel
from pages import components, state
from pages.names import QueryParameter

ALL_MODELS = "all"


def render_page(layer: Layer) -> None:
    """Render the finding and evidence of `layer` for the selected comparison and model."""
    view = state.require_audit_view(labels.LAYER_TITLES[layer])
    header = st.container()
    with st.container(horizontal=True):
        if view.context and layer != Layer.CONTROL:
            view = _select_comparison(view)
        if layer == Layer.CALIBRATION and not view.explain_not_assessable(Layer.TRANSFER):
            view = _select_model(view)
    components.render_section_below_selectors(build_layer_section(view, layer), header, layer)


def _select_comparison(view: AuditViewModel) -> AuditViewModel:
    options = {
        other.context: f"{labels.CONTEXTS[other.context]}: {other.comparison_label}"
        for other in sorted(view.contexts, key=lambda other: other.context != view.context)
    }
    return view.restrict_to_context(
        components.render_view_selector("Comparison", list(options), options.__getitem__, key="comparison")
    )


def _select_model(view: AuditViewModel) -> AuditViewModel:
    if len(view.model_ids) == 1:
        return view
    model_id = components.render_view_selector(
        "Score or benchmark model",
        [ALL_MODELS, *view.model_ids],
        lambda model_id: labels.MODELS.get(model_id, "All"),
        key=QueryParameter.FAMILY,
    )
    return view if model_id == ALL_MODELS else view.restrict_to_model(model_id)
