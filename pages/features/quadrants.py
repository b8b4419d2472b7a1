"""The quadrant scatter. A click opens a feature."""

import streamlit as st

from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections.data_quality import format_warnings
from audit_core.reporting.sections.features.detail import build_feature_section
from audit_core.reporting.sections.features.quadrants import build_quadrant_section
from audit_core.reporting.sections.features.scatter import PHONE_CANVAS
from audit_core.reporting.sections.features.status import ShapView
from audit_core.stability.result import Stability
from pages import components, state, viewport


def render_page() -> None:
    """Render the scatter plot, and the dialog of the feature in the `feature` query parameter."""
    run_details = state.require_run_details("Quadrants of feature stability", "stability")
    assert run_details.stability_run is not None
    stability, audit_run = run_details.stability_run.stability, run_details.audit_run
    names = list(stability.marginal)
    if warnings := format_warnings(stability.data_quality):
        components.render_message(f"Data-quality warning: {warnings}", "middle")
    header = st.container()
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        st.selectbox(
            "Open a feature",
            sorted(names, key=format_feature),
            None,
            format_feature,
            key="opened",
            placeholder="Click a point, or choose a feature",
            label_visibility="collapsed",
            on_change=_open_selected_feature,
            width=340,
        )
        is_core_only = st.toggle(
            "Core set alone",
            key="core",
            bind="query-params",
            disabled=stability.core is None,
            help="From a model on the selected features only.",
        )
        is_median_cut = st.toggle(
            "Median cut",
            key="median",
            bind="query-params",
            help="A cut at the median, which always flags half the features.",
        )
    view = ShapView(core=is_core_only and stability.core is not None, median_cut=is_median_cut)
    components.describe_view("core set" if view.core else "", "median cut" if view.median_cut else "")
    section = build_quadrant_section(
        stability,
        view=view,
        canvas=PHONE_CANVAS if viewport.is_narrow() else None,
        review=audit_run.review if audit_run else None,
    )
    with header:
        components.render_finding(section)
    assert section.chart is not None
    # A new key after each click clears the selection, so the same point can be opened again.
    key = f"quadrants {st.session_state.get('clicks', 0)}"
    components.render_chart(
        section.chart, key, on_select=lambda: _open_clicked_feature(key, names), selection_mode="points"
    )
    components.render_evidence(section)
    if (name := st.query_params.get("feature")) in names:
        _render_feature_dialog(stability, name, view)


def _open_selected_feature() -> None:
    if name := st.session_state["opened"]:
        st.query_params["feature"] = name
    st.session_state["opened"] = None


def _open_clicked_feature(key: str, names: list[str]) -> None:
    if points := st.session_state[key]["selection"]["points"]:
        st.query_params["feature"] = names[int(points[0]["customdata"])]
        st.session_state["clicks"] = st.session_state.get("clicks", 0) + 1


def _close_feature() -> None:
    st.query_params.pop("feature", None)


@st.dialog("One feature", width="large", on_dismiss=_close_feature)
def _render_feature_dialog(stability: Stability, name: str, view: ShapView) -> None:
    section = build_feature_section(stability, name, view)
    components.render_macro("heading", section.title, "" if section.title == name else name, [])
    components.render_section(section)
