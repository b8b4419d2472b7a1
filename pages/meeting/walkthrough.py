"""The review on a projector: one finding a step, by button, arrow key or clicker."""

import math
from pathlib import Path

import streamlit as st

from audit_core.reporting.document import ChartSpec, Section
from audit_core.reporting.sections.layers import build_layer_tiles
from audit_core.reporting.sections.walkthrough import STEPS, build_walkthrough
from audit_core.reporting.summary import build_summary
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import RunDetails
from pages import components, navigation, state, viewport
from pages.meeting import decision_form

# A chart's labels are laid out for one font size; `projector.css` scales the slide to the screen.
CHART_FONT_SIZE, SLIDE_HEIGHT = 19, 535
HEADLINE_CHARS_PER_LINE, MEANING_CHARS_PER_LINE = 78, 125


def render_page() -> None:
    """Render the slide named by the `step` query parameter, and the navigation controls."""
    components.inject_stylesheet("projector.css")
    st.html(Path(__file__).with_suffix(".css"))
    with st.container(key="top", horizontal=True, vertical_alignment="center"):
        heading, exit_container = st.container(), st.container(width="content")
    with exit_container:
        navigation.render_link("overview", "Leave", icon=":material/close:")
    with heading:
        run_details = state.require_run_details("Model review")
    steps = build_walkthrough(run_details)
    names = list(steps)
    name = st.query_params["step"] if st.query_params.get("step") in names else names[0]
    section = steps[name]()
    assert section is not None
    with st.container(key="slide", gap="xsmall"):
        components.render_macro("slide", section, f"{names.index(name) + 1} of {len(names)}")
        _render_slide(name, section, run_details)
    _render_controls(names, name)


def _render_slide(name: str, section: Section, run_details: RunDetails) -> None:
    assert run_details.audit_run is not None
    if name == "decision":
        is_correcting = decision_form.is_correcting(run_details)
        components.render_text("" if is_correcting else section.meaning, "va-meaning")
        if section.main_table and section.main_table.rows and not is_correcting:
            with st.container(key="rows"):
                components.render_macro("table", section.main_table)
        decision_form.render_form(run_details, compact=True)
        return
    if name == "verdict":
        view = AuditViewModel(run_details.audit_run.review, run_details.audit_run.protocol)
        summary = build_summary(view)
        components.render_macro("tiles", list(build_layer_tiles(view).values()))
        left, right = st.columns(2, gap="large")
        with left:
            components.render_macro("card", "What to do", summary.advice, summary.action_label)
        with right:
            components.render_macro("card", "How sure", summary.certainty)
        return
    if section.chart:
        components.render_chart(_resize_for_slide(section.chart, section), f"step {name}")
    elif section.main_table:
        with st.container(key="rows"):
            components.render_macro("table", section.main_table)
    elif section.notes:
        components.render_macro("notes", section.notes)
    if section.meaning:
        components.render_text(section.meaning, "va-meaning")


def _resize_for_slide(chart: ChartSpec, section: Section) -> ChartSpec:
    """Return `chart` with the height that the text of `section` leaves on the slide."""
    if viewport.is_narrow():
        return chart
    lines = (
        math.ceil(len(section.finding) / HEADLINE_CHARS_PER_LINE),
        math.ceil(len(section.meaning) / MEANING_CHARS_PER_LINE),
    )
    height = SLIDE_HEIGHT - 30 * max(lines[0], 1) - 25 * lines[1]
    return {**chart, "layout": chart["layout"] | {"height": height, "font": {"size": CHART_FONT_SIZE}}}


def _render_controls(names: list[str], name: str) -> None:
    step_index = names.index(name)

    def move_step(offset: int) -> None:
        # Read the query parameter, not `name`: a second key press may arrive before the rerun.
        current_index = names.index(st.query_params["step"]) if st.query_params.get("step") in names else 0
        st.query_params["step"] = names[min(max(current_index + offset, 0), len(names) - 1)]

    with st.container(
        key="controls", horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"
    ):
        st.button(
            "Back", shortcut="Left", disabled=step_index == 0, on_click=move_step, args=(-1,), key="back"
        )
        with st.container(horizontal=True, horizontal_alignment="center", gap=None):
            for step_name in names:
                label = f"**{STEPS[step_name]}**" if step_name == name else STEPS[step_name]
                navigation.render_link("walkthrough", label, query={"step": step_name}, icon="")
        is_last = step_index == len(names) - 1
        st.button(
            "Next",
            shortcut="Right",
            disabled=is_last,
            on_click=move_step,
            args=(1,),
            key="next",
            type="primary",
        )
    # A button has one shortcut, so the keys that clickers send have hidden buttons of their own.
    with st.container(key="clicker"):
        for shortcut, offset in (("PageUp", -1), ("PageDown", 1)):
            st.button(shortcut, shortcut=shortcut, on_click=move_step, args=(offset,))
