"""The report's download buttons, and the session's Word template."""

import re
from functools import partial

import streamlit as st

from audit_core.errors import InputError
from audit_core.reporting.renderers import render_report
from audit_core.reporting.report import build_report
from audit_core.runs.run_details import RunDetails
from pages import auth, components, resources
lazy from audit_core.reporting.renderers.docx_template import open_template

BUTTON_LABELS = {
    ".docx": "Word report",
    ".pptx": "PowerPoint slides",
    ".html": "Pack for the minutes",
    ".xlsx": "All tables (xlsx)",
}
# Session keys. The template is stored apart from its uploader, whose state is lost on another page.
TEMPLATE_KEY, UPLOAD_COUNT_KEY, ERROR_KEY = "word_template", "word_template_uploads", "word_template_error"
MAX_PORTFOLIO_NAME_LENGTH = 40


def render_download_buttons(run_details: RunDetails) -> None:
    """Render a button for each format of the report of `run_details`. A file is built on the click."""
    _, template = st.session_state.get(TEMPLATE_KEY, ("", None))
    run = run_details.run
    portfolio_name = re.sub(r"[\W_]+", "-", run.manifest.portfolio_name.lower())[:MAX_PORTFOLIO_NAME_LENGTH]
    for suffix, label in BUTTON_LABELS.items():
        components.render_download_button(
            label,
            partial(_render_download, run.id, suffix, template if suffix == ".docx" else None),
            f"review_{portfolio_name.strip('-')}_{run.id}{suffix}",
            type="primary" if suffix == ".docx" else "secondary",
        )


def render_template_selector() -> None:
    """Render the uploader of a Word template or, once one is stored, its name and a button to remove it."""
    if not auth.can_edit():
        return
    if TEMPLATE_KEY in st.session_state:
        with st.container(horizontal=True, vertical_alignment="center"):
            components.render_text(
                f"The Word report takes the styles of {st.session_state[TEMPLATE_KEY][0]}."
            )
            st.button("Remove the template", on_click=st.session_state.pop, args=(TEMPLATE_KEY, None))
        return
    # A new key empties the uploader after each upload, so that a refused file does not stay on display.
    uploader_key = f"{UPLOAD_COUNT_KEY} {st.session_state.setdefault(UPLOAD_COUNT_KEY, 0)}"
    with st.expander("Use your own Word template"):
        st.file_uploader(
            "A Word document with your styles, header and footer. Its text is not used.",
            type="docx",
            key=uploader_key,
            on_change=partial(_store_template, uploader_key),
        )
        if error := st.session_state.pop(ERROR_KEY, None):
            components.render_message(str(error), "adverse")


def _store_template(uploader_key: str) -> None:
    if (file := st.session_state[uploader_key]) is None:
        return
    st.session_state[UPLOAD_COUNT_KEY] += 1
    try:
        open_template(file.getvalue())
    except InputError as error:
        st.session_state[ERROR_KEY] = error
    else:
        st.session_state[TEMPLATE_KEY] = file.name, file.getvalue()


def _render_download(run_id: str, suffix: str, template: bytes | None) -> bytes:
    # Read on the click, so that it holds a decision recorded in another browser meanwhile.
    report = build_report(RunDetails.from_workspace(resources.get_workspace(), run_id))
    return render_report(report, suffix, template=template)
